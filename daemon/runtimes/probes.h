/* The optional part of a runtime that says why it is slow: where its deoptimisations and collections can be
 * caught by an entry probe, and what a hit there means. */
#pragma once

#include "bpf/probe_abi.h"
#include "daemon/runtimes/runtime.h"
#include "proto/sample_type.h"

#include <jansson.h>

/* Each has its own budget, so that a storm of one kind hides none of another. */
typedef enum {
    PROBE_DEOPT,
    PROBE_MINOR_GC,
    PROBE_MAJOR_GC,
    PROBE_SURVEY, /* attached only while somebody asks about allocation sites */
    PROBE_KINDS,
} ProbeKind;

G_STATIC_ASSERT(PROBE_KINDS == PROBES_PER_PROCESS);

typedef struct {
    uint64_t address; /* in the binary; 0 if it lacks the symbol */
    struct probe_order order;
} ProbeSite;

#define EVENT_MAX_FRAMES 64

typedef struct {
    SampleType type;
    uint64_t weight_ns;
    char detail[96];
    /* If there are any, they stand for the first frame of the trace. Leaf first; borrowed until the sweep. */
    Frame *frames[EVENT_MAX_FRAMES];
    uint32_t depth;
} RuntimeEvent;

/* A study of one process's allocation sites. */
typedef struct RuntimeSurvey RuntimeSurvey;

struct RuntimeProbes {
    /* One for each ProbeKind; they last as long as the binary. This and the rest are called only once the
     * runtime is ready. */
    const ProbeSite *(*sites)(const RuntimeHome *home);
    /* False if the hit makes no sense. */
    bool (*read_event)(Runtime *runtime, ProbeKind kind, const struct probe_hit *hit, const Trace *trace,
                       RuntimeEvent *event);

    RuntimeSurvey *(*survey_new)(const RuntimeHome *home);
    void (*survey_free)(RuntimeSurvey *survey);
    /* Takes the notes of one hit of PROBE_SURVEY. */
    void (*survey_note)(RuntimeSurvey *survey, const struct walk_note *notes, size_t count);
    /* Does a few milliseconds of reading, and returns how long to wait before the next. */
    int64_t (*survey_work)(RuntimeSurvey *survey);
    /* The "sites" of MESSAGE_SITES_STOP. */
    json_t *(*survey_report)(RuntimeSurvey *survey);
};
