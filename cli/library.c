#include "cli/library.h"

#include "proto/error.h"

#include <dlfcn.h>

bool library_load(const char *soname, const LibraryFunction *functions, void *pointers, GError **error)
{
    void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    for (; library && functions->name; functions++)
        if (!(G_STRUCT_MEMBER(void *, pointers, functions->offset) = dlsym(library, functions->name)))
            break;
    return (library && !functions->name) ||
           error_set(error, "this needs %s: %s; install the package that holds it", soname, dlerror());
}
