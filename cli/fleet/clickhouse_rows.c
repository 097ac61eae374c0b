#include "cli/fleet/clickhouse_rows.h"

#include "cli/fleet/hash.h"
#include "proto/reducer.h"
#include "proto/sample_type.h"

#include <string.h>

typedef struct {
    const Coverage *coverage;
    const Sender *sender;
    InternTable *known_frames;
    GString *const *tables;
    uint32_t seq;
} Writer;

/* The columns of `sums` after the common ones; a kind of row fills in its own. */
typedef struct {
    uint64_t period_ns;
    const struct FunctionSum *functions;
    size_t function_count;
    const Entry *times; /* `time_ns` and `self` */
    size_t time_count;
    const Coverage *coverage;
} Sums;

/* Of one program's samples that have one weight. */
typedef struct FunctionSum {
    uint64_t tags, period_ns, id; /* the key */
    uint32_t self, total;
    uint64_t counted_in; /* the last entry that added to `total`, so that recursion counts once */
} FunctionSum;

static void put_u64(GString *out, uint64_t value)
{
    rows_put_number(out, value, sizeof value);
}

/* A frame's id is the hash of its columns, so every host gives it the same one. */
static uint64_t write_frame(Writer *writer, const FrameInfo *frame)
{
    g_autoptr(GString) columns = g_string_new(NULL);
    const char *texts[] = {frame->name, frame->file, frame->module, frame->tier};
    const uint64_t numbers[] = {frame->start_line, frame->line, frame->kind, frame->flags};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        rows_put_text(columns, texts[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        put_u64(columns, numbers[i]);
    uint64_t id = fleet_hash(columns->str, columns->len);
    uint32_t known = writer->known_frames->count;
    if (intern(writer->known_frames, &id) == known) {
        GString *out = writer->tables[TABLE_FRAMES];
        put_u64(out, id);
        rows_put_number(out, writer->coverage->since_ns / NS_PER_DAY, sizeof(uint16_t));
        g_string_append_len(out, columns->str, (gssize)columns->len);
    }
    return id;
}

static uint64_t *write_frames(Writer *writer, const Profile *profile)
{
    uint64_t *ids = g_new0(uint64_t, profile->frames.count + 1);
    for (FrameId frame = 0; frame < profile->frames.count; frame++)
        ids[frame] = write_frame(writer, profile_frame(profile, frame));
    return ids;
}

static GString *start_row(Writer *writer, RowKind kind, const Tags *tags, const Entry *entry)
{
    GString *out = writer->tables[kind < KIND_STACK ? TABLE_SUMS : TABLE_STACKS];
    rows_put_number(out, kind, sizeof(uint8_t));
    rows_put_number(out, parcel_floor(writer->coverage->since_ns) / NS_PER_SECOND, sizeof(uint32_t));
    put_u64(out, writer->coverage->since_ns);
    put_u64(out, writer->coverage->until_ns);
    put_u64(out, writer->sender->store);
    rows_put_text(out, writer->sender->host);
    rows_put_number(out, writer->seq++, sizeof(uint32_t));
    const char *texts[] = {tags->service, tags->unit, tags->container, tags->comm, tags->program};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        rows_put_text(out, texts[i]);
    rows_put_texts(out, tags->labels);
    put_u64(out, (uint32_t)tags->pid);
    put_u64(out, (uint32_t)tags->tid);
    rows_put_text(out, tags->thread);
    put_u64(out, entry->type);
    rows_put_text(out, entry->detail);
    put_u64(out, entry->self.count);
    put_u64(out, entry->self.weight_ns);
    return out;
}

/* An array of one field of some records. */
#define PUT_FIELDS(out, records, count, field)                                                               \
    do {                                                                                                     \
        rows_put_length(out, count);                                                                         \
        for (size_t at = 0; at < (count); at++)                                                              \
            rows_put_number(out, (records)[at].field, sizeof(records)[at].field);                            \
    } while (0)

static void end_sums(GString *out, Sums sums)
{
    put_u64(out, sums.period_ns);
    PUT_FIELDS(out, sums.functions, sums.function_count, id);
    PUT_FIELDS(out, sums.functions, sums.function_count, self);
    PUT_FIELDS(out, sums.functions, sums.function_count, total);
    PUT_FIELDS(out, sums.times, sums.time_count, time_ns);
    PUT_FIELDS(out, sums.times, sums.time_count, self.count);
    PUT_FIELDS(out, sums.times, sums.time_count, self.weight_ns);
    Coverage coverage = sums.coverage ? *sums.coverage : (Coverage){0};
    put_u64(out, coverage.hz);
    put_u64(out, coverage.cpus);
    put_u64(out, coverage.lost);
    guint notes = coverage.notes ? coverage.notes->len : 0;
    rows_put_length(out, notes);
    for (guint i = 0; i < notes; i++)
        rows_put_text(out, coverage.notes->pdata[i]);
}

static void write_window(Writer *writer, const Profile *parcel)
{
    g_autoptr(GArray) runs = parcel_runs(parcel);
    g_autofree Entry *times = g_new(Entry, runs->len);
    for (guint i = 0; i < runs->len; i++) {
        Period run = g_array_index(runs, Period, i);
        times[i] = (Entry){.time_ns = run.since_ns, .self = {1, run.until_ns - run.since_ns}};
    }
    end_sums(start_row(writer, KIND_WINDOW, &(Tags){0}, &(Entry){.self = parcel->coverage.selected}),
             (Sums){.times = times, .time_count = runs->len, .coverage = &parcel->coverage});
}

static void write_totals(Writer *writer, const Profile *parcel)
{
    g_autofree Amount *totals = g_new0(Amount, parcel->tags.count);
    for (uint32_t i = 0; i < parcel->entries.count; i++)
        if (profile_entry(parcel, i)->type == SAMPLE_CPU)
            amount_add(&totals[profile_entry(parcel, i)->tags], profile_entry(parcel, i)->self);
    for (TagsId id = 0; id < parcel->tags.count; id++)
        if (totals[id].count)
            end_sums(start_row(writer, KIND_TOTAL, profile_tags(parcel, id), &(Entry){.self = totals[id]}),
                     (Sums){0});
}

static int compare_pauses(gconstpointer left, gconstpointer right)
{
    const Entry *a = left, *b = right;
    return COMPARE(a->tags, b->tags) ?: g_strcmp0(a->detail, b->detail) ?: COMPARE(a->time_ns, b->time_ns);
}

static void write_pauses(Writer *writer, const Profile *parcel)
{
    g_autoptr(GArray) pauses = g_array_new(FALSE, FALSE, sizeof(Entry));
    for (uint32_t i = 0; i < parcel->entries.count; i++)
        if (profile_entry(parcel, i)->type == SAMPLE_GC && profile_entry(parcel, i)->stack == STACK_ROOT)
            g_array_append_vals(pauses, profile_entry(parcel, i), 1);
    g_array_sort(pauses, compare_pauses);
    for (guint start = 0, count = 0; start < pauses->len; start += count) {
        const Entry *run = &g_array_index(pauses, Entry, start);
        Entry sum = {.type = SAMPLE_GC, .detail = run->detail};
        for (count = 0;
             start + count < pauses->len && run[count].tags == run->tags && run[count].detail == run->detail;
             count++)
            amount_add(&sum.self, run[count].self);
        end_sums(start_row(writer, KIND_PAUSES, profile_tags(parcel, run->tags), &sum),
                 (Sums){.times = run, .time_count = count});
    }
}

static void add_functions(InternTable *sums, FunctionSum key, const GArray *frames, const uint64_t *ids)
{
    for (guint i = 0; i < frames->len && key.total; i++) {
        key.id = ids[g_array_index(frames, FrameId, i)];
        FunctionSum *sum = intern_at(sums, intern(sums, &key));
        sum->self += i == 0 ? key.total : 0;
        sum->total += sum->counted_in != key.counted_in ? key.total : 0;
        sum->counted_in = key.counted_in;
    }
}

static int compare_functions(gconstpointer left, gconstpointer right)
{
    const FunctionSum *a = left, *b = right;
    return COMPARE(a->tags, b->tags) ?: COMPARE(a->period_ns, b->period_ns) ?: COMPARE(a->id, b->id);
}

/* The processes of a program share a row. It has counts and their one weight, which halves what `top` reads;
 * a stack that was sampled at two rates is split between the two whole weights around its mean. */
static GArray *sum_functions(Profile *stacks, const uint64_t *ids)
{
    InternTable sums;
    intern_init(&sums, sizeof(FunctionSum), offsetof(FunctionSum, self));
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(FrameId));
    for (uint32_t i = 0; i < stacks->entries.count; i++) {
        const Entry *entry = profile_entry(stacks, i);
        if (entry->type != SAMPLE_CPU || !entry->self.count)
            continue;
        Tags program = *profile_tags(stacks, entry->tags);
        program.pid = 0;
        TagsId tags = profile_intern_tags(stacks, &program);
        uint64_t mean = entry->self.weight_ns / entry->self.count,
                 rest = entry->self.weight_ns % entry->self.count;
        profile_unwind(stacks, entry->stack, frames);
        add_functions(&sums,
                      (FunctionSum){tags, mean, .total = entry->self.count - rest, .counted_in = i + 1},
                      frames, ids);
        add_functions(&sums, (FunctionSum){tags, mean + 1, .total = rest, .counted_in = i + 1}, frames, ids);
    }
    GArray *sorted =
        g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(FunctionSum)), sums.records, sums.count);
    intern_clear(&sums);
    g_array_sort(sorted, compare_functions);
    return sorted;
}

static void write_functions(Writer *writer, Profile *stacks, const uint64_t *ids)
{
    g_autoptr(GArray) sums = sum_functions(stacks, ids);
    for (guint start = 0, count = 0; start < sums->len; start += count) {
        const FunctionSum *run = &g_array_index(sums, FunctionSum, start);
        Entry sum = {0};
        for (count = 0; start + count < sums->len && run[count].tags == run->tags &&
                        run[count].period_ns == run->period_ns;
             count++)
            amount_add(&sum.self, (Amount){run[count].self, run[count].self * run->period_ns});
        end_sums(start_row(writer, KIND_FUNCTIONS, profile_tags(stacks, run->tags), &sum),
                 (Sums){run->period_ns, run, .function_count = count});
    }
}

static void write_stacks(Writer *writer, RowKind kind, const Profile *stacks, const uint64_t *ids)
{
    bool thinned = false;
    g_autoptr(GArray) entries = parcel_thin(stacks, writer->sender->max_stacks, &thinned);
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(FrameId));
    for (guint i = 0; i < entries->len; i++) {
        const Entry *entry = &g_array_index(entries, Entry, i);
        GString *out = start_row(writer, kind, profile_tags(stacks, entry->tags), entry);
        rows_put_number(out, thinned && entry->type == SAMPLE_CPU, sizeof(uint8_t));
        profile_unwind(stacks, entry->stack, frames);
        rows_put_length(out, frames->len);
        for (guint depth = frames->len; depth-- > 0;)
            put_u64(out, ids[g_array_index(frames, FrameId, depth)]);
    }
}

void clickhouse_write_rows(const Profile *parcel, const Sender *sender, InternTable *known_frames,
                           GString *const tables[TABLE_COUNT])
{
    Writer writer = {&parcel->coverage, sender, known_frames, .tables = tables};
    g_autoptr(Profile) plain =
        profile_reduce(parcel, &(Query){.types = QUERY_ALL_TYPES, .keep = KEEP_ORIGIN});
    g_autofree uint64_t *plain_ids = write_frames(&writer, plain), *ids = write_frames(&writer, parcel);
    write_totals(&writer, parcel);
    write_functions(&writer, plain, plain_ids);
    write_pauses(&writer, parcel);
    write_window(&writer, parcel);
    write_stacks(&writer, KIND_STACK, plain, plain_ids);
    write_stacks(&writer, KIND_DETAIL, parcel, ids);
}
