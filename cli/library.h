/* Loads a library when a verb first needs it. Linking libcurl or Capstone would make every verb pay for
 * their relocations and their own dependencies at each start. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    const char *name;
    size_t offset; /* of its pointer in the caller's struct */
} LibraryFunction;

/* A struct member for a function that a header declares, and its row in the list. */
#define LIBRARY_POINTER(function) __typeof__(function) *function
#define LIBRARY_FUNCTION(type, function) ((LibraryFunction){#function, offsetof(type, function)})

/* Fills in the struct at `pointers`. The list ends in a row without a name; the library stays loaded. */
bool library_load(const char *soname, const LibraryFunction *functions, void *pointers, GError **error);
