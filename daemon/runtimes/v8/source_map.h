/* A source map (ECMA-426), with or without sections, reduced to what a profile needs: lines and names. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define SOURCE_MAP_MAX_BYTES (256 << 20) /* of text */
#define SOURCE_MAP_MAX_KEPT (32 << 20)   /* once reduced */

typedef struct SourceMap SourceMap;

/* Strings belong to the map. */
typedef struct {
    const char *file;
    uint32_t line;    /* from 1 */
    const char *name; /* of the identifier that starts exactly there, if the map gives one */
} SourceMapPlace;

/* Relative sources are taken to be in `folder`, an absolute path; if it is NULL, they stay relative. */
SourceMap *source_map_parse(FILE *file, const char *folder, GError **error);
void source_map_free(SourceMap *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SourceMap, source_map_free)

/* `line` and `column` count from 0, the column in UTF-16 units. False for code that has no original. */
bool source_map_find(const SourceMap *map, uint32_t line, uint32_t column, SourceMapPlace *place);
/* Roughly, in bytes. */
size_t source_map_size(const SourceMap *map);
/* The original file, if there is just one. */
const char *source_map_only_source(const SourceMap *map);

/* The path that a file: URL stands for; a copy of any other text. */
char *source_map_path_of(const char *url);
