/* The stored form of one part of one window: the payloads of its series, their list, and a table of frames,
 * all compressed. docs/history.md gives the bytes. */
#pragma once

#include "daemon/process/cursor.h"
#include "daemon/store/tree.h"

#include <zstd.h>

/* A row of the table of names; 0 means none. */
typedef uint32_t NameId;

/* These numbers are stored. A query reads the smallest part that can answer it. */
typedef enum {
    PART_TOTALS,    /* series by thread; the payload lists the pauses of a GC series */
    PART_FUNCTIONS, /* CPU series by process; the payload is self and total by function */
    PART_STACKS,    /* series by thread; the payload is stacks */
    PART_COUNT,
} Part;

/* The series with this PID holds the payload of the many small processes of one program. */
#define PID_POOL (-1)

typedef struct {
    NameId program;
    uint32_t type; /* SampleType */
    NameId detail;
    int32_t pid;
    int32_t tid;
    NameId thread;
} SeriesKey;

/* Orders anything that starts with a SeriesKey. */
int series_key_compare(const void *left, const void *right);

typedef struct {
    SeriesKey key;
    Amount amount;
    Amount pooled;  /* the part of `amount` whose payload is in the pool */
    uint64_t unit;  /* the weight of each sample, or 0 if they differ */
    bool estimated; /* some counts stand for events that were not seen */
    Cursor payload;
} Series;

static inline Amount amount_minus(Amount whole, Amount part)
{
    return (Amount){whole.count - part.count, whole.weight_ns - part.weight_ns};
}

/* What the series's own payload adds up to. */
static inline Amount series_own_amount(const Series *series)
{
    return amount_minus(series->amount, series->pooled);
}

/* Adds the amounts of `more`. */
void series_add(Series *sum, const Series *more);

/* The flags that belong to a function, wherever and however it runs. */
#define FUNCTION_FLAGS (FRAME_VM | FRAME_GC)

typedef struct {
    NameId function;
    NameId tier;
    uint32_t place; /* 0 if the line is unknown, else 1 + its delta from the function's first line */
    uint32_t flags;
} StoredFrame;

typedef struct {
    uint64_t function; /* NameId */
    Amount self;
    Amount total;
} FunctionSum;

/* With a count above 1: several pauses of about one length, and the time of one of them. */
typedef struct {
    int64_t time_us;
    Amount amount;
} Pause;

typedef struct {
    uint8_t *bytes;
    size_t size;
    GArray *series; /* Series */
    GArray *frames; /* StoredFrame */
} Blob;

/* These give NULL for damaged bytes. blob_parse() takes them uncompressed, and owns them. */
Blob *blob_open(ZSTD_DCtx *zstd, const void *data, size_t size);
Blob *blob_open_bytes(ZSTD_DCtx *zstd, GBytes *bytes);
Blob *blob_parse(uint8_t *bytes, size_t size);
void blob_free(Blob *blob);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Blob, blob_free)

/* Payload readers. Each `next` starts from a zeroed record, and needs the last one to read the following.
 * They stop at the first damaged record. */
bool series_next_function(Series *series, FunctionSum *sum);
bool series_next_pause(Series *series, Pause *pause);
/* Frame numbers are indexes of `blob->frames`. */
void series_visit_stacks(const Series *series, const Blob *blob, StackVisitor *visit, void *context);

/* Zero one to start. For each series, best in key order, write the payload and then end it. */
typedef struct {
    Buffer payload; /* of all series */
    size_t payload_start;
    Buffer directory;
    Series previous;
    Buffer numbers; /* uint32_t: for each of the caller's frame numbers, 1 + its index in the blob, or 0 */
    Buffer order;   /* uint32_t: the reverse */
    Buffer sorting;
} BlobWriter;

void blob_writer_clear(BlobWriter *writer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BlobWriter, blob_writer_clear)

void blob_write_functions(BlobWriter *writer, const Series *series, const FunctionSum *sums, size_t count);
void blob_write_pauses(BlobWriter *writer, const Pause *pauses, size_t count);
void blob_write_stack(BlobWriter *writer, const Series *series, const Stack *stack);
void blob_end_series(BlobWriter *writer, const Series *series);
/* `frames` is indexed by the caller's frame numbers; only those in use are stored. */
GBytes *blob_finish(BlobWriter *writer, ZSTD_CCtx *zstd, const StoredFrame *frames);

ZSTD_CCtx *blob_compressor_new(void);
