/* The one question that a view asks of the daemon, a file or the fleet. */
#pragma once

#include "proto/profile.h"

#include <jansson.h>

typedef enum {
    GROUP_STACK, /* whole stacks; every other grouping gives a table */
    GROUP_FUNCTION,
    GROUP_LINE,
    GROUP_MODULE,  /* the row's frame has a name only: the binary, or the script's file */
    GROUP_PROCESS, /* from here on the row's tags name it: pid, comm, program, host */
    GROUP_THREAD,  /* pid, comm, tid, thread, host */
    GROUP_SERVICE,
    GROUP_UNIT,
    GROUP_CONTAINER,
    GROUP_HOST,
    GROUP_LABEL, /* the label `group_label` */
    GROUP_COUNT,
} Grouping;

/* What an answer tells apart, beside its grouping. */
typedef enum {
    KEEP_TIERS = 1 << 0,
    KEEP_VM_FRAMES = 1 << 1,
    KEEP_LINES = 1 << 2,  /* and FRAME_INLINED and FRAME_APPROXIMATE */
    KEEP_COMM = 1 << 3,   /* the last three are for GROUP_STACK */
    KEEP_ORIGIN = 1 << 4, /* every tag but the thread's */
    KEEP_THREAD = 1 << 5,
    KEEP_ALL = (1 << 6) - 1,
} Keep;

typedef enum {
    SELECT_PID, /* in decimal */
    SELECT_COMM,
    SELECT_SERVICE,
    SELECT_UNIT,      /* ".service" may be left out, of a service too */
    SELECT_CONTAINER, /* a prefix of the id */
    SELECT_HOST,
    SELECT_LABEL, /* "key=value"; each key that is named must have one of its values */
    SELECT_COUNT,
} Selector;

#define QUERY_MAX_VALUES 256 /* of one selector */
#define QUERY_COMM_LENGTH 15 /* the kernel keeps this much of a command's name */
#define QUERY_ALL_TYPES UINT32_MAX
#define QUERY_EXACT_TIMES 1 /* as `step_ns` */

/* A zeroed query asks for all CPU stacks. It borrows its strings, unless query_from_json() made it. */
typedef struct {
    int64_t since_ns; /* wall clock; 0 means from the start */
    int64_t until_ns; /* exclusive; 0 means up to now */
    /* A sample must match one value of each selector that has any. */
    char **select[SELECT_COUNT];
    uint32_t types; /* bits of 1 << SampleType; 0 means CPU alone */
    Grouping group;
    char *group_label;
    char *focus; /* only stacks that hold a function with this name or this frame_label() */
    /* Of each stack, only the focus, what is inlined into it, and the first frame of what those call. */
    bool focus_only;
    uint32_t keep; /* Keep */
    /* 0 means none. A table keeps its hottest rows (with steps, the rest become one row [other]); stacks are
     * folded into [pruned] until about this many nodes are left. */
    uint32_t limit;
    bool by_total;   /* rank rows by total, not by self */
    int64_t step_ns; /* if not 0, split by time, from `since_ns` on; a table then has self amounts only */
} Query;

/* "stack", "function", ..., "label"; "pid", "comm", ... */
const char *grouping_name(Grouping group);
const char *selector_name(Selector selector);

bool query_wants_type(const Query *query, unsigned type);
bool query_selects(const Query *query, const Tags *tags);
bool query_focuses_on(const Query *query, const FrameInfo *frame);
/* False if totals per process and per function are enough: see reducer_add_function(). */
bool query_needs_stacks(const Query *query);

json_t *query_to_json(const Query *query);
Query *query_from_json(const json_t *json, GError **error);
void query_free(Query *query);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Query, query_free)
