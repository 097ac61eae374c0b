#include "daemon/store/merge_parts.h"

/* A process is small if its program has more than POOL_CROWD, and it has under 1/POOL_SHARE of their samples.
 */
#define POOL_CROWD 16
#define POOL_SHARE 128

typedef struct {
    SeriesKey key;
    uint64_t samples;
    uint64_t members;
} Census;

typedef struct {
    const Merging *merging;
    InternTable processes; /* Census */
    InternTable programs;  /* Census, under the keys of their pools */
    InternTable sums;      /* Series */
    GArray *sources;
    uint32_t losses;
} Matcher;

static void *record(InternTable *table, SeriesKey key)
{
    return intern_at(table, intern(table, &key));
}

static SeriesKey with_pid(const SeriesKey *key, int32_t pid)
{
    return (SeriesKey){.program = key->program, .type = key->type, .detail = key->detail, .pid = pid};
}

static void count_series(Matcher *matcher, const Series *series, guint blob G_GNUC_UNUSED)
{
    if (series->key.pid == PID_POOL)
        return;
    Census *process = record(&matcher->processes, with_pid(&series->key, series->key.pid));
    Census *program = record(&matcher->programs, with_pid(&series->key, PID_POOL));
    program->members += !process->members++;
    process->samples += series->amount.count;
    program->samples += series->amount.count;
}

static bool has_company(Matcher *matcher, const SeriesKey *key)
{
    return ((const Census *)record(&matcher->programs, with_pid(key, PID_POOL)))->members > 1;
}

static bool is_small(Matcher *matcher, const SeriesKey *key)
{
    const Census *process = record(&matcher->processes, with_pid(key, key->pid));
    const Census *program = record(&matcher->programs, with_pid(key, PID_POOL));
    return program->members > POOL_CROWD && process->samples < program->samples / POOL_SHARE;
}

static void add_sum(Matcher *matcher, SeriesKey key, const Series *series)
{
    if (series->amount.count)
        series_add(record(&matcher->sums, key), series);
}

/* Decides where a series's amounts and its payload go. A pool whose members are forgotten becomes an ordinary
 * series, with the PID 0. */
static void match_series(Matcher *matcher, const Series *series, guint blob)
{
    const Merging *merging = matcher->merging;
    Source source = {series->key, series, blob};
    if (merging->max_bytes || merging->forget_small)
        source.target = with_pid(&series->key, series->key.pid);
    bool is_pool = series->key.pid == PID_POOL;
    bool small = !is_pool && series->key.pid && is_small(matcher, &series->key);
    Series own = *series;
    own.amount = series_own_amount(series);
    own.pooled = (Amount){0};

    if (merging->forget_small) {
        if (is_pool || small)
            source.target.pid = 0;
        add_sum(matcher, source.target, &own);
        matcher->losses |= LOSS_PROCESSES;
    } else if (!is_pool &&
               (merging->pool_all ? has_company(matcher, &series->key) : merging->pool_small && small)) {
        Series member = *series;
        member.pooled = member.amount;
        add_sum(matcher, source.target, &member);
        source.target = with_pid(&series->key, PID_POOL);
        add_sum(matcher, source.target, &own);
        matcher->losses |= LOSS_POOLED;
    } else {
        add_sum(matcher, source.target, series);
    }
    if (cursor_left(&series->payload))
        g_array_append_val(matcher->sources, source);
}

static void visit_series(Matcher *matcher, const GPtrArray *blobs,
                         void (*visit)(Matcher *matcher, const Series *series, guint blob))
{
    for (guint blob = 0; blob < blobs->len; blob++) {
        const GArray *series = ((const Blob *)blobs->pdata[blob])->series;
        for (guint i = 0; i < series->len; i++)
            visit(matcher, &g_array_index(series, Series, i), blob);
    }
}

/* Returns the series of the merged blob, and fills `sources`; both are sorted. */
static GArray *match(const GPtrArray *blobs, const Merging *merging, GArray *sources, uint32_t *losses)
{
    Matcher matcher = {.merging = merging, .sources = sources};
    intern_init(&matcher.processes, sizeof(Census), sizeof(SeriesKey));
    intern_init(&matcher.programs, sizeof(Census), sizeof(SeriesKey));
    intern_init(&matcher.sums, sizeof(Series), sizeof(SeriesKey));
    visit_series(&matcher, blobs, count_series);
    visit_series(&matcher, blobs, match_series);

    GArray *series = g_array_new(FALSE, FALSE, sizeof(Series));
    g_array_append_vals(series, matcher.sums.records, matcher.sums.count);
    g_array_sort(series, series_key_compare);
    g_array_sort(sources, series_key_compare);
    intern_clear(&matcher.processes);
    intern_clear(&matcher.programs);
    intern_clear(&matcher.sums);
    *losses |= matcher.losses;
    return series;
}

/* Takes the sources of `series` from the front of those that are left. */
static Group take_group(const Series *series, const GArray *sources, guint *next)
{
    Group group = {.series = series};
    for (; *next < sources->len; ++*next) {
        const Source *source = &g_array_index(sources, Source, *next);
        int order = series_key_compare(&source->target, &series->key);
        if (order > 0)
            break;
        if (order == 0 && !group.count++)
            group.sources = source;
    }
    return group;
}

static uint64_t count_samples(const GArray *series)
{
    uint64_t samples = 0;
    for (guint i = 0; i < series->len; i++)
        samples += series_own_amount(&g_array_index(series, Series, i)).count;
    return samples;
}

GBytes *merge_blobs(const GPtrArray *blobs, const Merging *merging, ZSTD_CCtx *zstd, uint32_t *losses)
{
    g_autoptr(GArray) sources = g_array_new(FALSE, FALSE, sizeof(Source));
    g_autoptr(GArray) series = match(blobs, merging, sources, losses);
    g_autoptr(StackMerger) stacks =
        merging->part == PART_STACKS ? stack_merger_new(blobs, series, merging) : NULL;
    uint64_t min_total = merging->rare_one_in ? count_samples(series) / merging->rare_one_in : 0;
    g_auto(BlobWriter) writer = {0};
    for (guint i = 0, next = 0; i < series->len; i++) {
        Group group = take_group(&g_array_index(series, Series, i), sources, &next);
        if (merging->part == PART_STACKS)
            stack_merger_merge(stacks, &group, &writer);
        else if (merging->part == PART_FUNCTIONS)
            *losses |= merge_functions(&group, min_total, merging->pruned, &writer) ? LOSS_PRUNED : 0;
        else
            *losses |= merge_pauses(&group, &writer) ? LOSS_PAUSES : 0;
        blob_end_series(&writer, group.series);
    }
    *losses |= merging->max_bytes ? LOSS_PRUNED : 0;
    return blob_finish(&writer, zstd, stacks ? stack_merger_frames(stacks) : NULL);
}
