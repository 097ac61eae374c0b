#include "daemon/runtimes/runtime.h"

#include "daemon/runtimes/cpython/cpython.h"
#include "daemon/runtimes/hotspot/hotspot.h"
#include "daemon/runtimes/published/published.h"
#include "daemon/runtimes/v8/v8.h"

/* The first that recognises a file has it, so Bun, which imitates Node, precedes it. */
static const RuntimeClass *const classes[] = {
    &bun_class,    &v8_class,     &cpython_class, &hotspot_class, &deno_class,
    &dotnet_class, &erlang_class, &php_class,     &ruby_class,    NULL,
};

static G_DEFINE_QUARK(runtime_class, runtime_class)

    const RuntimeClass *runtime_class_of(Binary *binary)
{
    const RuntimeClass *const *row = binary_get_data(binary, runtime_class_quark());
    if (!row) {
        for (row = classes; *row && !(*row)->recognise(binary);)
            row++;
        binary_set_data(binary, runtime_class_quark(), (void *)row, NULL);
    }
    return *row;
}
