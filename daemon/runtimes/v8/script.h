/* A script: its file, where its lines begin, and its source map. */
#pragma once

#include "daemon/runtimes/v8/heap.h"
#include "daemon/runtimes/v8/map_loader.h"

/* The file of code that came from eval or new Function, and has no sourceURL. */
#define V8_EVAL_FILE "<eval>"

typedef struct {
    char *file;
    int32_t line_offset;
    uint32_t *line_starts; /* NULL if the source could not be read */
    uint32_t line_count;
    MapLoad *load;
    const SourceMap *map; /* set by v8_script_adopt_map */
    bool map_pending;
    uint32_t references; /* its functions' to count */
} V8Script;

/* Reads the Script of a SharedFunctionInfo into `script`, and returns its id; -1 if it has none. */
int32_t v8_script_of(V8Heap *heap, const V8Object *shared, V8Object *script);

/* NULL if the object did not hold still. Without a target, it looks for no source map. */
V8Script *v8_script_new(V8Heap *heap, const V8Object *object, MapLoader *maps, Target *target);
void v8_script_free(V8Script *script);
size_t v8_script_size(const V8Script *script);

/* Takes up the source map if it has finished loading. True if that changed what the script answers. */
bool v8_script_adopt_map(V8Script *script);

/* The line, from 1, of an offset in the code that runs; 0 if unknown. */
uint32_t v8_script_line(const V8Script *script, int32_t offset);
/* Where that code came from; false if no source map says. */
bool v8_script_original(const V8Script *script, int32_t offset, SourceMapPlace *place);
