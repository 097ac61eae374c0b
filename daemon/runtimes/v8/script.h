/* A script: its file, where its lines begin, and its source map. */
#pragma once

#include "daemon/runtimes/v8/heap.h"
#include "daemon/runtimes/v8/lines.h"
#include "daemon/runtimes/v8/map_loader.h"

/* The file of code that came from eval or new Function, and has no sourceURL. */
#define V8_EVAL_FILE "<eval>"

typedef struct {
    int32_t id;
    uint64_t object; /* where it was read */
    char *file;
    int32_t line_offset;
    V8Lines *lines;         /* NULL if the source could not be read */
    uint32_t attempts_left; /* at reading it */
    MapLoad *load;
    const SourceMap *map;
    bool pending;        /* the source or the map may yet come: see v8_script_settle */
    uint32_t references; /* its functions' to count */
} V8Script;

/* Where source maps come from. Without a target, there are none. */
typedef struct {
    MapLoader *loader;
    Target *target;
} V8MapSource;

/* Reads the Script of a SharedFunctionInfo into `script`, and returns its id; -1 if it has none. */
int32_t v8_script_of(V8Heap *heap, const V8Object *shared, V8Object *script);

/* NULL if its name cannot be read just now. */
V8Script *v8_script_new(V8Heap *heap, const V8Object *object, V8MapSource maps);
void v8_script_free(V8Script *script);
size_t v8_script_size(const V8Script *script);

/* Tries again for the source, which a collection may have been moving, and takes up the source map once it
 * has been parsed. True if that changed what the script answers. */
bool v8_script_settle(V8Script *script, V8Heap *heap, V8MapSource maps);

/* The line, from 1, of an offset in the code that runs; 0 if unknown. */
uint32_t v8_script_line(const V8Script *script, int32_t offset);
/* Where that code came from; false if no source map says. */
bool v8_script_original(const V8Script *script, int32_t offset, SourceMapPlace *place);
