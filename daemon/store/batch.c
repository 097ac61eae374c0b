#include "daemon/store/batch.h"

#define STRING_BLOCK_BYTES 1024
/* What a frame or a series keeps alive, and takes to pack. */
#define BYTES_PER_FRAME 64
#define BYTES_PER_SERIES 512

Batch *batch_new(int64_t since_ns)
{
    Batch *batch = g_new0(Batch, 1);
    batch->span.since_ns = batch->window_ns = since_ns;
    intern_init(&batch->series, sizeof(BatchSeries), offsetof(BatchSeries, series));
    batch->frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);
    batch->strings = g_string_chunk_new(STRING_BLOCK_BYTES);
    return batch;
}

void batch_free(Batch *batch)
{
    if (!batch)
        return;
    for (uint32_t i = 0; i < batch->series.count; i++) {
        BatchSeries *series = intern_at(&batch->series, i);
        origin_unref(series->origin);
        buffer_clear(&series->pauses);
    }
    intern_clear(&batch->series);
    g_ptr_array_unref(batch->frames);
    tree_clear(&batch->tree);
    g_string_chunk_free(batch->strings);
    buffer_clear(&batch->path);
    g_free(batch);
}

static BatchSeries *find_series(Batch *batch, const Sample *sample)
{
    BatchSeries key = {
        .origin = sample->origin,
        .thread = sample->thread ? g_string_chunk_insert_const(batch->strings, sample->thread) : NULL,
        .detail = sample->detail ? g_string_chunk_insert_const(batch->strings, sample->detail) : NULL,
        .tid = sample->tid,
        .type = sample->type,
    };
    uint32_t known = batch->series.count;
    uint32_t index = intern(&batch->series, &key);
    BatchSeries *series = intern_at(&batch->series, index);
    if (index == known) {
        origin_ref(series->origin);
        series->root = tree_add_root(&batch->tree);
    }
    return series;
}

static const uint32_t *number_frames(Batch *batch, Frame *const *frames, uint32_t depth)
{
    uint32_t *path = (uint32_t *)buffer_reserve(&batch->path, depth * sizeof *path);
    for (uint32_t i = 0; i < depth; i++) {
        Frame *frame = frames[depth - 1 - i];
        if (G_UNLIKELY(!frame->store_slot)) {
            g_ptr_array_add(batch->frames, frame_ref(frame));
            frame->store_slot = batch->frames->len;
        }
        path[i] = frame->store_slot - 1;
    }
    return path;
}

void batch_add(Batch *batch, const Sample *sample)
{
    Amount amount = {sample->count, sample->weight_ns};
    Series one = {
        .amount = amount,
        .unit = amount.weight_ns % amount.count ? 0 : amount.weight_ns / amount.count,
        .estimated = amount.count > 1,
    };
    BatchSeries *series = find_series(batch, sample);
    series_add(&series->series, &one);
    if (sample->type == SAMPLE_GC)
        buffer_append(&series->pauses, &(Pause){sample->time_ns / 1000, amount}, sizeof(Pause));
    tree_add(&batch->tree, series->root, number_frames(batch, sample->frames, sample->depth), sample->depth,
             amount);
    batch->samples += amount.count;
}

void batch_seal(Batch *batch, int64_t until_ns)
{
    batch->span.until_ns = until_ns;
    for (guint i = 0; i < batch->frames->len; i++)
        ((Frame *)batch->frames->pdata[i])->store_slot = 0;
}

size_t batch_bytes(const Batch *batch)
{
    return tree_bytes(&batch->tree) + (size_t)batch->frames->len * BYTES_PER_FRAME +
           (size_t)batch->series.count * BYTES_PER_SERIES;
}
