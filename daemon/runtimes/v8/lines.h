/* Where the lines of a script begin, in little over a byte for each: a bundle has hundreds of thousands. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct V8Lines V8Lines;

typedef struct {
    uint32_t index; /* from 0 */
    uint32_t start;
} V8Line;

/* `starts` rise from 0. Free the result with g_free. */
V8Lines *v8_lines_new(const uint32_t *starts, uint32_t count);
/* Accepts NULL. */
size_t v8_lines_size(const V8Lines *lines);
/* The line that holds `offset`. */
V8Line v8_lines_find(const V8Lines *lines, uint32_t offset);
