/* Finds a script's source map and has it parsed: a small one at once, a large one on another thread.
 * One user's processes that run the same file share the result. */
#pragma once

#include "daemon/process/target.h"
#include "daemon/runtimes/v8/source_map.h"

/* Longer URLs, which is to say inline maps, are not read. */
#define MAP_LOADER_MAX_URL (64 << 20)

typedef struct MapLoader MapLoader;
typedef struct MapLoad MapLoad;

MapLoader *map_loader_new(void);
/* After every load has been released. */
void map_loader_free(MapLoader *loader);

/* A checksum of the ASCII characters of a text, which are the same in a file and in the heap. */
static inline uint64_t map_checksum_add(uint64_t sum, unsigned character)
{
    return character < 0x80 ? sum * 33 + character : sum;
}

typedef struct {
    Target *target;
    const char *path; /* the script's name */
    char *url;        /* from its sourceMappingURL comment, or NULL; the loader takes it */
    /* The checksum of the source that is running. A map in a file counts only if the script's file still
     * holds that source: a deploy may have replaced both. */
    uint64_t (*checksum)(void *context);
    void *context;
} MapRequest;

/* NULL if the script has no map. */
MapLoad *map_loader_start(MapLoader *loader, const MapRequest *request);
void map_load_release(MapLoad *load);

bool map_load_done(const MapLoad *load);
/* Once done: the map, or NULL if it was unusable. */
const SourceMap *map_load_result(const MapLoad *load);
