/* One row of the table of names, as names.c writes it and name_reader.c reads it. */
#pragma once

#include "daemon/store/names.h"

/* The first byte of a body. */
typedef enum {
    NAME_TEXT = 'T',     /* string */
    NAME_FUNCTION = 'F', /* varints: file and module (ids of texts), kind, flags, first line; string: name */
    NAME_PROGRAM = 'P',  /* strings: comm, program, service, unit, container, and each label */
} NameKind;

typedef struct {
    NameId id;
    uint32_t hash;
    uint32_t size;
    bool used; /* since the cache was last trimmed */
    uint8_t body[];
} Name;

/* Name */
const GPtrArray *names_unsaved(const Names *names);
