/* The frames that one place in bytecode or machine code stands for, and a table of such places. */
#pragma once

#include "daemon/model/frames.h"

#include <stdbool.h>

typedef struct {
    uint32_t key;
    uint16_t count;
    bool rough;       /* V8 may yet record its line: ask again now and then */
    bool interpreter; /* no frames: the machine frame is an interpreted function's */
    union {
        Frame *one;
        Frame **many;
    };
} V8Site;

/* Innermost first. */
static inline Frame *const *v8_site_frames(const V8Site *site)
{
    return site->count == 1 ? &site->one : site->many;
}

/* Starts as zeros. Holds a reference to each frame. A copy of a site lasts until the table is cleared. */
typedef struct {
    V8Site *sorted;
    uint32_t count;
    uint32_t frame_count;
} V8Sites;

bool v8_sites_find(const V8Sites *sites, uint32_t key, V8Site *site);
V8Site v8_sites_add(V8Sites *sites, uint32_t key, Frame *const *frames, size_t count);
void v8_sites_clear(V8Sites *sites);
size_t v8_sites_size(const V8Sites *sites);
