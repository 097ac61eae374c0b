/* A named sample, as the profiler hands it to the store or to a recording. */
#pragma once

#include "daemon/model/frames.h"
#include "daemon/model/origin.h"
#include "proto/sample_type.h"

/* Everything is borrowed for the length of the call. */
typedef struct {
    SampleType type;
    int64_t time_ns; /* wall clock */
    uint32_t count;  /* above 1 where one observed event stands for several: an estimate */
    uint64_t weight_ns;
    const char *detail; /* NULL for SAMPLE_CPU */
    Origin *origin;
    int32_t tid;
    const char *thread;   /* the thread's name, valid UTF-8 */
    Frame *const *frames; /* leaf first; a cut stack ends with [truncated] */
    uint32_t depth;       /* at least 1 */
} Sample;

typedef struct {
    void (*add)(void *context, const Sample *sample);
    /* Samples that were taken at about this time and never arrived. */
    void (*lose)(void *context, int64_t time_ns, uint64_t count);
    void *context;
} SampleSink;
