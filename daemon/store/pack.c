#include "daemon/store/pack.h"

#include "daemon/store/rollup.h"

typedef struct {
    const char *text; /* the key: a frame's strings are interned */
    uint64_t id;
} KnownText;

typedef struct {
    Series series;
    const BatchSeries *source;
} NamedSeries;

typedef struct {
    const Batch *batch;
    Rollup *rollup;
    BlobWriter writers[PART_COUNT];
    const Series *thread; /* the one being written */
    Series process;
} Packer;

static StoredFrame *store_frames(const Batch *batch, Names *names)
{
    InternTable tiers;
    intern_init(&tiers, sizeof(KnownText), offsetof(KnownText, id));
    StoredFrame *frames = g_new(StoredFrame, batch->frames->len);
    for (guint i = 0; i < batch->frames->len; i++) {
        Frame *frame = batch->frames->pdata[i];
        const FrameInfo *info = &frame->info;
        KnownText *tier = intern_at(&tiers, intern(&tiers, &info->tier));
        tier->id = tier->id ?: names_text(names, info->tier);
        uint64_t place = info->line ? delta_encode(info->line, info->start_line) + 1 : 0;
        frames[i] =
            (StoredFrame){names_frame(names, frame), tier->id, place <= UINT32_MAX ? place : 0, info->flags};
    }
    intern_clear(&tiers);
    return frames;
}

/* A native function has a name for each file that its lines lie in, and one from before its DWARF was read.
 * It must have one sum: a query cuts the sums to its limit before it reads their names. */
static Rollup *start_rollup(const Batch *batch, Names *names, const StoredFrame *frames)
{
    g_autofree StoredFrame *functions = g_memdup2(frames, batch->frames->len * sizeof *frames);
    for (guint i = 0; i < batch->frames->len; i++) {
        const FrameInfo *info = &((const Frame *)batch->frames->pdata[i])->info;
        FrameInfo function = frame_function(info);
        if (function.file != info->file || function.start_line != info->start_line)
            functions[i].function = names_function(names, &function);
    }
    return rollup_new(functions, batch->frames->len);
}

static GArray *name_series(const Batch *batch, Names *names)
{
    GArray *all = g_array_sized_new(FALSE, FALSE, sizeof(NamedSeries), batch->series.count);
    for (uint32_t i = 0; i < batch->series.count; i++) {
        const BatchSeries *source = intern_at(&batch->series, i);
        NamedSeries named = {source->series, source};
        named.series.key = (SeriesKey){.type = source->type, .pid = source->origin->pid, .tid = source->tid};
        named.series.key.program = names_program(names, source->origin);
        named.series.key.detail = names_text(names, source->detail);
        named.series.key.thread = names_text(names, source->thread);
        g_array_append_val(all, named);
    }
    g_array_sort(all, series_key_compare);
    return all;
}

static void end_process(Packer *packer)
{
    if (!packer->process.amount.count)
        return;
    rollup_write(packer->rollup, &packer->writers[PART_FUNCTIONS], &packer->process);
    blob_end_series(&packer->writers[PART_FUNCTIONS], &packer->process);
    packer->process = (Series){0};
}

static void pack_stack(void *context, const Stack *stack)
{
    Packer *packer = context;
    blob_write_stack(&packer->writers[PART_STACKS], packer->thread, stack);
    if (packer->thread->key.type == SAMPLE_CPU)
        rollup_add(packer->rollup, stack);
}

static void pack_series(Packer *packer, const NamedSeries *named)
{
    const SeriesKey *key = &named->series.key;
    if (key->type == SAMPLE_CPU) {
        SeriesKey process = {.program = key->program, .pid = key->pid};
        if (series_key_compare(&process, &packer->process.key) != 0)
            end_process(packer);
        packer->process.key = process;
        series_add(&packer->process, &named->series);
    }
    packer->thread = &named->series;
    tree_visit(&packer->batch->tree, named->source->root, pack_stack, packer);
    blob_end_series(&packer->writers[PART_STACKS], &named->series);

    const Buffer *pauses = &named->source->pauses;
    blob_write_pauses(&packer->writers[PART_TOTALS], (const Pause *)pauses->data,
                      pauses->size / sizeof(Pause));
    blob_end_series(&packer->writers[PART_TOTALS], &named->series);
}

Pack *pack_new(const Batch *batch, Names *names, ZSTD_CCtx *zstd)
{
    Pack *pack = g_atomic_rc_box_new(Pack);
    *pack = (Pack){batch->span, batch->window_ns, batch->samples, batch->lost, {NULL}};
    if (!batch->samples && !batch->lost)
        return pack;

    g_autofree StoredFrame *frames = store_frames(batch, names);
    g_autoptr(GArray) series = name_series(batch, names);
    g_autoptr(Rollup) rollup = start_rollup(batch, names, frames);
    Packer packer = {.batch = batch, .rollup = rollup};
    for (guint i = 0; i < series->len; i++)
        pack_series(&packer, &g_array_index(series, NamedSeries, i));
    end_process(&packer);
    for (Part part = 0; part < PART_COUNT; part++) {
        pack->parts[part] = blob_finish(&packer.writers[part], zstd, frames);
        blob_writer_clear(&packer.writers[part]);
    }
    return pack;
}

Pack *pack_ref(Pack *pack)
{
    return g_atomic_rc_box_acquire(pack);
}

static void pack_clear(gpointer data)
{
    for (Part part = 0; part < PART_COUNT; part++)
        g_bytes_unref(((Pack *)data)->parts[part]);
}

void pack_unref(Pack *pack)
{
    g_atomic_rc_box_release_full(pack, pack_clear);
}

size_t pack_bytes(const Pack *pack)
{
    size_t bytes = sizeof *pack;
    for (Part part = 0; part < PART_COUNT; part++)
        bytes += pack->parts[part] ? g_bytes_get_size(pack->parts[part]) : 0;
    return bytes;
}
