#pragma once

/* These numbers are stored: add to the end. */
typedef enum {
    SAMPLE_CPU,   /* weight: the sampling period */
    SAMPLE_DEOPT, /* weight: 0; detail: kind and reason; the leaf frame's line is the place */
    SAMPLE_GC,    /* weight: the pause; detail: the kind of collection */
    SAMPLE_TYPE_COUNT,
} SampleType;
