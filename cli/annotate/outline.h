/* The samples of the function in focus, by line, with the functions that are inlined at each line. */
#pragma once

#include "proto/query.h"

typedef struct {
    Amount self;  /* it was the leaf */
    Amount total; /* a sample counts once, even in a recursion */
    uint32_t counted;
} Tally;

typedef struct {
    const char *file;
    uint32_t number; /* 0 for the samples that have no line */
    uint32_t id;     /* from 1; unique in the outline */
    Tally tally;
    uint64_t approximate; /* so many of the samples had only the nearest line that was recorded */
    json_t *deopts;       /* detail -> count */
    GPtrArray *inlined;   /* Scope */
} Line;

/* The function in focus, or one place where another is inlined. */
typedef struct {
    FrameId key;
    FrameInfo function;
    Tally tally;
    bool has_deopts;       /* itself, or what is inlined into it */
    GTree *lines;          /* Line -> the same, by file and number */
    GHashTable *processes; /* TagsId of those that ran it; for the function in focus alone */
} Scope;

typedef struct {
    Profile *profile;
    const Query *query;
    GPtrArray *functions; /* Scope: more than one if several have the name; hottest first */
    Amount total;
    uint32_t line_count;
    GArray *frames; /* private: what has been worked out of each frame */
} Outline;

/* `profile` answers `query`, which keeps lines. Both must outlive the outline, which adds frames. */
Outline *outline_new(Profile *profile, const Query *query);
void outline_free(Outline *outline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Outline, outline_free)

/* The line of a stack's leaf, which is added if it is new; NULL if that is not the function's own code. */
const Line *outline_line(Outline *outline, StackId stack);
/* For sorting an array of pointers to scopes, hottest first. */
int scope_compare(gconstpointer left, gconstpointer right);
