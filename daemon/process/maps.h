/* A process's executable mappings. The kernel reports no unmapping, so one stays until another covers it. */
#pragma once

#include "daemon/symbols/binary.h"

typedef enum {
    MAPPING_UNOPENED,  /* a file that no sample has called for yet */
    MAPPING_BINARY,    /* an ELF file */
    MAPPING_GENERATED, /* anonymous memory, or a file that is not ELF */
    MAPPING_GONE,      /* a file that could not, or may not, be opened */
} MappingKind;

typedef struct {
    MappedFile file; /* its path is a GRefString */
    MappingKind kind;
    Binary *binary;
    uint64_t bias;
    bool needed;         /* a walk has passed through it */
    uint32_t valid_from; /* kernel walks under an older description took it for other code */
} Mapping;

#define MAPS_LIMIT 16384

typedef struct {
    GArray *mappings;    /* sorted and disjoint */
    Mapping *recent[3];  /* stacks go back and forth between few, such as a runtime and its JIT code */
    bool needs_changed;  /* the set of needed mappings */
    uint32_t valid_from; /* the highest of its mappings' */
    size_t bytes;
    size_t *pool; /* the bytes of all processes' mappings; may be NULL. Set it while there are none. */
} Maps;

void maps_init(Maps *maps);
void maps_clear(Maps *maps);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Maps, maps_clear)
/* Copies nothing, and returns false, if that would take too much of the pool. */
bool maps_copy(Maps *maps, const Maps *source);

/* Returns the new mapping, valid until the next change; NULL if it is known already, or past the limit. */
Mapping *maps_add(Maps *maps, const MappedFile *file);
Mapping *maps_search(Maps *maps, uint64_t address);

/* The mapping that holds `address`, or NULL. Runs for every frame. */
static inline Mapping *maps_find(Maps *maps, uint64_t address)
{
    for (size_t i = 0; i < G_N_ELEMENTS(maps->recent) && maps->recent[i]; i++)
        if (maps->recent[i]->file.start <= address && address < maps->recent[i]->file.end)
            return maps->recent[i];
    return maps_search(maps, address);
}

static inline Mapping *maps_at(const Maps *maps, guint index)
{
    return &g_array_index(maps->mappings, Mapping, index);
}

/* Calls `visit` for each executable mapping in the text of /proc/PID/maps, which it changes. */
void maps_parse(char *text, void (*visit)(void *context, const MappedFile *file), void *context);

/* Settles the kind of a mapping that is MAPPING_UNOPENED. */
void mapping_open(Mapping *mapping, BinaryCache *binaries, Target *target);
