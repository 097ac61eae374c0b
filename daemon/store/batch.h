/* The samples of the window that is open. The main thread fills and frees it; in between, the writer reads
 * it.
 */
#pragma once

#include "daemon/model/sample.h"
#include "daemon/store/blob.h"

/* A stretch of time in which sampling ran. */
typedef struct {
    int64_t since_ns;
    int64_t until_ns;
    uint32_t hz;
    uint32_t cpus;
} Span;

typedef struct {
    Origin *origin;
    const char *thread;
    const char *detail;
    int32_t tid;
    uint32_t type; /* the key ends here */
    Series series; /* its amounts only */
    TreeRoot root;
    Buffer pauses; /* Pause */
} BatchSeries;

typedef struct {
    Span span;
    int64_t window_ns; /* where the samples start: the span may begin with idle windows */
    uint64_t samples;
    uint64_t lost;
    InternTable series; /* BatchSeries */
    GPtrArray *frames;  /* Frame, by the numbers in the tree */
    Tree tree;
    GStringChunk *strings;
    Buffer path;
} Batch;

Batch *batch_new(int64_t since_ns);
void batch_free(Batch *batch);

/* Only one batch may be open at a time: it keeps each frame's number in the frame. */
void batch_add(Batch *batch, const Sample *sample);
void batch_seal(Batch *batch, int64_t until_ns);
size_t batch_bytes(const Batch *batch);
