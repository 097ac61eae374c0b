#include "daemon/store/blob.h"

#include "proto/sample_type.h"

/* Far above what the writer's limits on batches and merges let it make. */
#define BLOB_MAX_BYTES (256U << 20)
#define COMPRESSION_LEVEL 1

/* The first varint of a series; 0 ends the list. */
enum {
    SERIES_PRESENT = 1 << 0,
    SERIES_UNIFORM = 1 << 1,
    SERIES_THREAD = 1 << 2,
    SERIES_POOLED = 1 << 3,
    SERIES_ESTIMATED = 1 << 4,
    SERIES_TYPE_SHIFT = 5,
};

int series_key_compare(const void *left, const void *right)
{
    const SeriesKey *a = left, *b = right;
    return COMPARE(a->program, b->program) ?: COMPARE(a->type, b->type)
                                           ?: COMPARE(a->detail, b->detail)
                                           ?: COMPARE(a->pid, b->pid)
                                           ?: COMPARE(a->tid, b->tid)
                                           ?: COMPARE(a->thread, b->thread);
}

void series_add(Series *sum, const Series *more)
{
    sum->unit = !sum->amount.count || sum->unit == more->unit ? more->unit : 0;
    sum->estimated |= more->estimated;
    amount_add(&sum->amount, more->amount);
    amount_add(&sum->pooled, more->pooled);
}

static inline void write_amount(Buffer *out, Amount amount, uint64_t unit)
{
    buffer_uleb(out, amount.count);
    if (!unit)
        buffer_uleb(out, amount.weight_ns);
}

static inline Amount read_amount(Cursor *in, uint64_t unit)
{
    uint64_t count = cursor_uleb(in);
    return (Amount){count, unit ? count * unit : cursor_uleb(in)};
}

static uint64_t read_delta(Cursor *in, uint64_t base)
{
    return delta_decode(cursor_uleb(in), base);
}

void blob_end_series(BlobWriter *writer, const Series *series)
{
    Buffer *out = &writer->directory;
    const SeriesKey *key = &series->key;
    bool threaded = key->tid || key->thread;
    buffer_uleb(out, SERIES_PRESENT | (series->unit ? SERIES_UNIFORM : 0) | (threaded ? SERIES_THREAD : 0) |
                         (series->pooled.count ? SERIES_POOLED : 0) |
                         (series->estimated ? SERIES_ESTIMATED : 0) | key->type << SERIES_TYPE_SHIFT);
    buffer_uleb(out, delta_encode(key->program, writer->previous.key.program));
    buffer_uleb(out, key->detail);
    buffer_uleb(out, delta_encode(key->pid, writer->previous.key.pid));
    if (threaded) {
        buffer_uleb(out, delta_encode(key->tid, key->pid));
        buffer_uleb(out, key->thread);
    }
    if (series->unit)
        buffer_uleb(out, delta_encode(series->unit, writer->previous.unit));
    write_amount(out, series->amount, series->unit);
    if (series->pooled.count)
        write_amount(out, series_own_amount(series), series->unit);
    buffer_uleb(out, writer->payload.size - writer->payload_start);
    writer->payload_start = writer->payload.size;
    writer->previous = *series;
}

static Series read_series(Cursor *in, uint64_t flags, const Series *previous, Cursor *payloads)
{
    Series series = {.key.type = flags >> SERIES_TYPE_SHIFT, .estimated = flags & SERIES_ESTIMATED};
    series.key.program = read_delta(in, previous->key.program);
    series.key.detail = cursor_uleb(in);
    series.key.pid = read_delta(in, previous->key.pid);
    if (flags & SERIES_THREAD) {
        series.key.tid = read_delta(in, series.key.pid);
        series.key.thread = cursor_uleb(in);
    }
    if (flags & SERIES_UNIFORM)
        series.unit = read_delta(in, previous->unit);
    series.amount = read_amount(in, series.unit);
    if (flags & SERIES_POOLED)
        series.pooled = amount_minus(series.amount, read_amount(in, series.unit));
    series.payload = cursor_slice(payloads, cursor_uleb(in));
    in->failed |= payloads->failed || series.key.type >= SAMPLE_TYPE_COUNT;
    return series;
}

/* Returns the indexes of `sums` by rising function, each in the low half of a word. This is a radix sort,
 * since qsort() took a sixth of the writer's time. */
static const uint64_t *sort_functions(Buffer *space, const FunctionSum *sums, size_t count)
{
    uint64_t *from = (uint64_t *)buffer_reserve(space, 2 * count * sizeof *from), *to = from + count,
             bits = 0;
    for (size_t i = 0; i < count; i++)
        bits |= from[i] = sums[i].function << 32 | i;
    for (unsigned shift = 32; shift < 64 && bits >> shift; shift += CHAR_BIT) {
        uint32_t starts[UINT8_MAX + 2] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(uint8_t)(from[i] >> shift) + 1]++;
        for (unsigned digit = 0; digit < UINT8_MAX; digit++)
            starts[digit + 1] += starts[digit];
        for (size_t i = 0; i < count; i++)
            to[starts[(uint8_t)(from[i] >> shift)]++] = from[i];
        uint64_t *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

void blob_write_functions(BlobWriter *writer, const Series *series, const FunctionSum *sums, size_t count)
{
    const uint64_t *order = sort_functions(&writer->sorting, sums, count);
    uint64_t previous = 0;
    for (size_t i = 0; i < count; i++) {
        const FunctionSum *sum = &sums[(uint32_t)order[i]];
        buffer_uleb(&writer->payload, sum->function - previous);
        write_amount(&writer->payload, sum->self, series->unit);
        write_amount(&writer->payload, amount_minus(sum->total, sum->self), series->unit);
        previous = sum->function;
    }
}

bool series_next_function(Series *series, FunctionSum *sum)
{
    Cursor *in = &series->payload;
    if (!cursor_left(in))
        return false;
    const uint8_t *next = in->bytes + in->position;
    if (series->unit && cursor_left(in) >= 3 && (next[0] | next[1] | next[2]) < 0x80) { /* most records */
        uint64_t total = next[1] + next[2];
        *sum = (FunctionSum){(NameId)(sum->function + next[0]),
                             {next[1], next[1] * series->unit},
                             {total, total * series->unit}};
        in->position += 3;
        return true;
    }
    sum->function = (NameId)(sum->function + cursor_uleb(&series->payload));
    sum->self = read_amount(&series->payload, series->unit);
    sum->total = read_amount(&series->payload, series->unit);
    amount_add(&sum->total, sum->self);
    return !series->payload.failed;
}

void blob_write_pauses(BlobWriter *writer, const Pause *pauses, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buffer_uleb(&writer->payload, delta_encode(pauses[i].time_us, i ? pauses[i - 1].time_us : 0));
        write_amount(&writer->payload, pauses[i].amount, 0);
    }
}

bool series_next_pause(Series *series, Pause *pause)
{
    if (!cursor_left(&series->payload))
        return false;
    pause->time_us = read_delta(&series->payload, pause->time_us);
    pause->amount = read_amount(&series->payload, 0);
    return !series->payload.failed && pause->amount.count && (uint64_t)pause->time_us < INT64_MAX / 1000;
}

static inline uint32_t number_frame(BlobWriter *writer, uint32_t frame)
{
    size_t needed = ((size_t)frame + 1) * sizeof frame;
    if (G_UNLIKELY(needed > writer->numbers.size)) {
        size_t more = needed - writer->numbers.size;
        memset(buffer_reserve(&writer->numbers, more), 0, more);
        writer->numbers.size = needed;
    }
    uint32_t *number = (uint32_t *)writer->numbers.data + frame;
    if (!*number) {
        buffer_append(&writer->order, &frame, sizeof frame);
        *number = writer->order.size / sizeof frame;
    }
    return *number - 1;
}

void blob_write_stack(BlobWriter *writer, const Series *series, const Stack *stack)
{
    buffer_uleb(&writer->payload, stack->shared);
    buffer_uleb(&writer->payload, stack->depth - stack->shared);
    for (uint32_t i = stack->shared; i < stack->depth; i++)
        buffer_uleb(&writer->payload, number_frame(writer, stack->frames[i]));
    write_amount(&writer->payload, stack->amount, series->unit);
}

void series_visit_stacks(const Series *series, const Blob *blob, StackVisitor *visit, void *context)
{
    Cursor in = series->payload;
    g_auto(Buffer) path = {0};
    for (Stack stack = {0}; cursor_left(&in);) {
        uint64_t shared = cursor_uleb(&in), own = cursor_uleb(&in);
        if (shared > stack.depth || own > cursor_left(&in) || !own)
            return;
        path.size = shared * sizeof(uint32_t);
        uint32_t *frames = (uint32_t *)buffer_reserve(&path, own * sizeof *frames);
        for (uint64_t i = 0; i < own; i++) {
            frames[i] = cursor_uleb(&in);
            if (frames[i] >= blob->frames->len)
                return;
        }
        stack = (Stack){(uint32_t *)path.data, shared + own, shared, read_amount(&in, series->unit)};
        if (!in.failed)
            visit(context, &stack);
    }
}

ZSTD_CCtx *blob_compressor_new(void)
{
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
    return zstd;
}

GBytes *blob_finish(BlobWriter *writer, ZSTD_CCtx *zstd, const StoredFrame *frames)
{
    Buffer *out = &writer->payload; /* the rest goes behind, so that the bulk is not copied */
    uint32_t payload_bytes = GUINT32_TO_LE(out->size);
    buffer_append(out, writer->directory.data, writer->directory.size);
    buffer_uleb(out, 0);
    NameId previous = 0;
    for (size_t i = 0; i < writer->order.size / sizeof(uint32_t); i++) {
        const StoredFrame *frame = &frames[((uint32_t *)writer->order.data)[i]];
        buffer_uleb(out, delta_encode(frame->function, previous));
        buffer_uleb(out, frame->tier);
        buffer_uleb(out, frame->flags);
        buffer_uleb(out, frame->place);
        previous = frame->function;
    }
    buffer_append(out, &payload_bytes, sizeof payload_bytes);
    size_t bound = ZSTD_compressBound(out->size);
    void *packed = g_malloc(bound);
    size_t size = ZSTD_compress2(zstd, packed, bound, out->data, out->size);
    if (ZSTD_isError(size)) /* with room for the bound, only for want of memory */
        g_error("cannot compress history: %s", ZSTD_getErrorName(size));
    return g_bytes_new_take(g_realloc(packed, size), size);
}

void blob_writer_clear(BlobWriter *writer)
{
    buffer_clear(&writer->directory);
    buffer_clear(&writer->payload);
    buffer_clear(&writer->numbers);
    buffer_clear(&writer->order);
    buffer_clear(&writer->sorting);
}

Blob *blob_parse(uint8_t *bytes, size_t size)
{
    g_autoptr(Blob) blob = g_new(Blob, 1);
    blob->bytes = bytes;
    blob->size = size;
    blob->series = g_array_new(FALSE, FALSE, sizeof(Series));
    blob->frames = g_array_new(FALSE, FALSE, sizeof(StoredFrame));
    Cursor all = cursor_over(bytes, size), in = cursor_slice(&all, size - sizeof(uint32_t));
    Cursor payloads = cursor_slice(&in, cursor_uint(&all, sizeof(uint32_t)));
    Series series = {0};
    for (uint64_t flags; (flags = cursor_uleb(&in));) {
        series = read_series(&in, flags, &series, &payloads);
        g_array_append_val(blob->series, series);
    }
    for (StoredFrame frame = {0}; cursor_left(&in);) {
        frame.function = read_delta(&in, frame.function);
        frame.tier = cursor_uleb(&in);
        frame.flags = cursor_uleb(&in);
        frame.place = cursor_uleb(&in);
        g_array_append_val(blob->frames, frame);
    }
    return in.failed ? NULL : g_steal_pointer(&blob);
}

Blob *blob_open(ZSTD_DCtx *zstd, const void *data, size_t size)
{
    unsigned long long raw_size = ZSTD_getFrameContentSize(data, size); /* its error codes are huge */
    if (raw_size > BLOB_MAX_BYTES)
        return NULL;
    g_autofree uint8_t *bytes = g_malloc(raw_size);
    if (ZSTD_decompressDCtx(zstd, bytes, raw_size, data, size) != raw_size)
        return NULL;
    return blob_parse(g_steal_pointer(&bytes), raw_size);
}

Blob *blob_open_bytes(ZSTD_DCtx *zstd, GBytes *bytes)
{
    return blob_open(zstd, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

void blob_free(Blob *blob)
{
    if (!blob)
        return;
    g_array_unref(blob->series);
    g_array_unref(blob->frames);
    g_free(blob->bytes);
    g_free(blob);
}
