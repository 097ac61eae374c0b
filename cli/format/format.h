/* The formats of `profctl export` and `profctl diff -o`: a file each, and a row in format.c. */
#pragma once

#include "proto/query.h"

#include <stdio.h>

typedef struct {
    const char *title;      /* the source and the selectors */
    const Profile *profile; /* stacks */
    /* In a diff, the old side, else NULL. Its entries use the ids of `profile`: see diff_align(). */
    const GArray *base_entries;
    const Profile *base; /* for its coverage and caveats */
    bool vm_frames;      /* they were asked for, and are not just kept */
    json_t *annotation;  /* for format_annotation alone */
} Report;

typedef struct {
    const char *name;
    const char *extensions[4]; /* with their dots */
    bool binary;               /* never sent to a terminal */
    bool differential;         /* it can draw a base */
    uint32_t types;            /* as in Query */
    uint32_t keep;             /* added to the query's */
    uint32_t limit;            /* stack nodes; 0 for all */
    uint32_t steps;            /* about how many time steps it wants over the period; 0 for none */
    /* The caller checks `out` for write errors. */
    bool (*write)(FILE *out, const Report *report, GError **error);
} Format;

extern const Format format_collapsed;
extern const Format format_pprof;
extern const Format format_json;
extern const Format format_speedscope;
extern const Format format_html;
extern const Format format_svg;
extern const Format format_annotation; /* `profctl annotate -o`; no choice of format_choose() */

/* By `name` if it is given, else by the extension of `path`, else `fallback`. */
const Format *format_choose(const char *name, const char *path, const Format *fallback, GError **error);
