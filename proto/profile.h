/* The profile model: amounts of CPU time, or events, by stack, by whom they came from, and by time.
 * Stacks share their prefixes in one tree. A profile owns its strings, and belongs to one thread at a time.
 */
#pragma once

#include "proto/frame.h"
#include "proto/intern.h"

#include <glib.h>
#include <stdbool.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)
/* Times and lengths of time stay below this (the year 2116), so that two of them can be added. */
#define TIME_MAX_NS ((INT64_C(1) << 62) - 1)

/* A history is cut into windows at each multiple of this since the epoch, and at times in between. A period
 * with such ends is covered exactly, until it has been coarsened. */
#define HISTORY_WINDOW_NS (5 * NS_PER_SECOND)

/* For sorting: -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

typedef uint32_t FrameId;
typedef uint32_t StackId;
typedef uint32_t TagsId;

#define STACK_ROOT 0 /* the empty stack */
#define TAGS_NONE 0  /* all fields empty */

/* A stack is its leaf frame on top of a shorter stack, whose id is always lower. */
typedef struct {
    StackId parent;
    FrameId frame;
} StackNode;

/* Whom a sample came from. Any field may be 0 or NULL. */
typedef struct {
    int32_t pid;
    int32_t tid;
    const char *comm;
    const char *thread;
    const char *program;
    const char *service;
    const char *unit;
    const char *container;
    const char *host;
    const char *const *labels; /* sorted "key=value" strings, ending in NULL */
} Tags;

typedef struct {
    uint64_t count;     /* samples or events */
    uint64_t weight_ns; /* CPU time or pause; 0 where the source does not say, as in collapsed stacks */
} Amount;

typedef struct {
    StackId stack; /* in a grouped profile: one frame, or STACK_ROOT if the tags name the row */
    TagsId tags;
    int64_t time_ns;    /* wall clock, the start of the step; 0 without steps */
    const char *detail; /* NULL for CPU samples */
    uint64_t type;      /* SampleType; 0 is CPU */
    Amount self;
    Amount total; /* grouped profiles only: the samples that have the row anywhere on their stack */
} Entry;

typedef struct {
    int64_t since_ns;
    int64_t until_ns;
} Period;

/* Frames that say that something is missing from a stack. */
typedef enum {
    MARKER_UNREGISTERED,
    MARKER_UNKNOWN,
    MARKER_TRUNCATED,
    MARKER_PRUNED,
    MARKER_COUNT,
} Marker;

const char *marker_name(Marker marker);

#define NOTE_ESTIMATES "events came too fast to record each one, so the figures are estimates"

/* What an answer really covers. 0 means unknown. */
typedef struct {
    int64_t since_ns;
    int64_t until_ns;
    int64_t resolution_ns; /* the longest window of history that was read */
    uint32_t hz;
    uint32_t cpus;
    uint32_t hosts;
    uint64_t lost;   /* samples that never arrived, of any process */
    uint64_t taken;  /* and those that did */
    Amount selected; /* CPU samples that pass the selectors, before focus and limit; the reducer sets it */
    Amount focused;  /* those of them that pass the focus too */
    /* And those of them that hold each marker, as the answer would show without its limit: a table with steps
     * sees only the tops of stacks, and one of processes no frames. Cut stacks that fail the focus count too:
     * it may have been in what they lost. */
    Amount marked[MARKER_COUNT];
    GArray *gaps;     /* Period: when nothing was sampled; sorted */
    GPtrArray *notes; /* owned sentences that the reader must see, such as "figures are estimates" */
} Coverage;

typedef struct {
    Coverage coverage;
    bool grouped;        /* entries are the rows of a table, hottest first, and no stacks */
    int64_t step_ns;     /* 0 if entries carry no time */
    InternTable frames;  /* FrameInfo; equal strings of one profile are one pointer */
    InternTable stacks;  /* StackNode; the first is STACK_ROOT */
    InternTable tags;    /* Tags; the first is TAGS_NONE */
    InternTable entries; /* Entry */
    GStringChunk *strings;
    GHashTable *label_sets;
} Profile;

Profile *profile_new(void);
void profile_free(Profile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profile, profile_free)

/* These copy their argument, and give equal ids to equal things. Empty strings become NULL. */
const char *profile_intern_string(Profile *profile, const char *text);
FrameId profile_intern_frame(Profile *profile, const FrameInfo *frame);
FrameId profile_intern_marker(Profile *profile, const char *name);
TagsId profile_intern_tags(Profile *profile, const Tags *tags);
StackId profile_push(Profile *profile, StackId parent, FrameId frame);
bool profile_has_stack(const Profile *profile, StackId parent, FrameId frame);
/* Adds the amounts to the entry with the same stack, tags, time, detail and type. */
void profile_add(Profile *profile, const Entry *entry);

void profile_add_gap(Profile *profile, int64_t since_ns, int64_t until_ns);
void profile_add_note(Profile *profile, const char *note);

/* Pointers are good until the profile next grows. Ids run from 0 to `frames.count` and so on. */
static inline const FrameInfo *profile_frame(const Profile *profile, FrameId id)
{
    return intern_at(&profile->frames, id);
}

static inline const StackNode *profile_stack(const Profile *profile, StackId id)
{
    return intern_at(&profile->stacks, id);
}

static inline const Tags *profile_tags(const Profile *profile, TagsId id)
{
    return intern_at(&profile->tags, id);
}

static inline const Entry *profile_entry(const Profile *profile, uint32_t index)
{
    return intern_at(&profile->entries, index);
}

/* NULL for STACK_ROOT. */
static inline const FrameInfo *profile_leaf(const Profile *profile, StackId id)
{
    return id == STACK_ROOT ? NULL : profile_frame(profile, profile_stack(profile, id)->frame);
}

/* The start of the step that holds this time, in a profile that has steps. */
int64_t profile_step_start(const Profile *profile, int64_t time_ns);

/* Copies a profile's stacks into other tables, each node at most once and only when it is asked for. */
typedef struct {
    const Profile *from;
    FrameId (*map_frame)(void *context, const FrameInfo *frame);
    StackId (*push)(void *context, StackId parent, FrameId frame);
    void *context;
    uint32_t *frames; /* private from here on: the new id + 1, or 0 */
    uint32_t *stacks;
    GArray *path;
} StackCopier;

/* One that copies them as they are. */
StackCopier stack_copier_between(const Profile *from, Profile *to);
StackId stack_copier_copy(StackCopier *copier, StackId stack);
void stack_copier_clear(StackCopier *copier);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StackCopier, stack_copier_clear)

/* Replaces the contents of `frames`, an array of FrameId, with the stack's frames, leaf first. */
void profile_unwind(const Profile *profile, StackId stack, GArray *frames);

/* The CPU samples of each stack, by id; `with_callees` adds those of the stacks that start with it. */
Amount *profile_sum_stacks(const Profile *profile, bool with_callees);
/* Turns an amount for each stack, by id, into the total of the stacks that start with it. */
void profile_add_callees(const Profile *profile, Amount *sums);

static inline void amount_add(Amount *sum, Amount more)
{
    sum->count += more.count;
    sum->weight_ns += more.weight_ns;
}

static inline double time_in_ms(int64_t time_ns)
{
    return (double)time_ns / NS_PER_MS;
}

static inline double amount_seconds(Amount amount)
{
    return (double)amount.weight_ns / NS_PER_SECOND;
}

/* What shares and ranks go by: time, since the rate may change within a period; failing that, the count. */
static inline uint64_t amount_size(Amount amount)
{
    return amount.weight_ns ? amount.weight_ns : amount.count;
}

/* The value of the label `key`, or NULL. */
const char *tags_label(const Tags *tags, const char *key);

/* The frame's function: without its line, its tier and the flags that belong to them. */
FrameInfo frame_function(const FrameInfo *frame);
/* Orders frames by name, then place. */
int frame_compare(const FrameInfo *a, const FrameInfo *b);
/* Appends the frame as users read it: `name (file:line)`, `name_[k]`, with ` [tier]` if it has a tier. */
void frame_append_label(GString *out, const FrameInfo *frame);
char *frame_label(const FrameInfo *frame);
