#include "daemon/store/snapshot.h"

#include "daemon/store/scan.h"

/* Over a longer period, a query for exact times gets the summed-up pauses: there could be millions. */
#define EXACT_TIMES_MAX_NS (2 * NS_PER_HOUR)

typedef struct {
    Snapshot *snapshot;
    const Query *query;
    const atomic_bool *cancelled;
    Period asked;
    Scan *scan;
    ZSTD_DCtx *zstd;

    Period covered;
    int64_t resolution_ns;
    uint64_t lost;
    uint32_t losses;
} Search;

Snapshot *snapshot_new(const Db *db, const Names *names, const GQueue *unsaved)
{
    Snapshot *snapshot = g_new(Snapshot, 1);
    snapshot->db = db_snapshot(db);
    snapshot->names = name_reader_new(names, snapshot->db);
    snapshot->unsaved = g_ptr_array_new_with_free_func((GDestroyNotify)pack_unref);
    for (const GList *link = unsaved->head; link; link = link->next)
        g_ptr_array_add(snapshot->unsaved, pack_ref(link->data));
    return snapshot;
}

void snapshot_free(Snapshot *snapshot)
{
    if (!snapshot)
        return;
    name_reader_free(snapshot->names);
    db_close(snapshot->db);
    g_ptr_array_unref(snapshot->unsaved);
    g_free(snapshot);
}

static bool overlaps(Period period, int64_t since_ns, int64_t until_ns)
{
    return since_ns < period.until_ns && until_ns > period.since_ns;
}

/* Does the window lie within the period, and within one step of it? */
static bool fits(const Search *search, const Window *window)
{
    const Query *query = search->query;
    if (window->since_ns < search->asked.since_ns || window->until_ns > search->asked.until_ns)
        return false;
    if (query->step_ns == QUERY_EXACT_TIMES)
        return window->part == PART_TOTALS &&
               search->asked.until_ns - search->asked.since_ns > EXACT_TIMES_MAX_NS;
    return !query->step_ns || (window->since_ns - query->since_ns) / query->step_ns ==
                                  (window->until_ns - 1 - query->since_ns) / query->step_ns;
}

static void read_window(Search *search, const Window *window, Blob *taken)
{
    g_autoptr(Blob) blob = taken;
    search->covered.since_ns = MIN(search->covered.since_ns, window->since_ns);
    search->covered.until_ns = MAX(search->covered.until_ns, window->until_ns);
    if (!fits(search, window))
        search->resolution_ns = MAX(search->resolution_ns, level_length(window->level));
    search->lost += window->lost;
    search->losses |= blob ? window->losses & LOSS_DAMAGE : LOSS_DAMAGE;
    if (blob && scan_blob(search->scan, blob, window->since_ns))
        search->losses |= window->losses;
}

/* Children that have been folded tell processes apart no better than their parent. */
static bool can_serve(const Search *search, const GArray *children)
{
    for (guint i = 0; i < children->len && scan_needs_pids(search->query); i++)
        if (g_array_index(children, Window, i).folds &&
            g_array_index(children, Window, i).losses & LOSS_POOLED)
            return false;
    return children->len > 0;
}

/* Reads the coarsest windows that serve as well as the finest would. */
static void search_windows(Search *search, const GArray *windows)
{
    Db *db = search->snapshot->db;
    uint32_t avoided = LOSS_DAMAGE | (scan_needs_pids(search->query) ? LOSS_POOLED : 0);
    for (guint i = 0; i < windows->len && !*search->cancelled; i++) {
        const Window *window = &g_array_index(windows, Window, i);
        if (!overlaps(search->asked, window->since_ns, window->until_ns))
            continue;
        g_autoptr(GArray) children = g_array_new(FALSE, FALSE, sizeof(Window));
        if (!fits(search, window) || window->losses & avoided)
            windows_find_children(db, window, children);
        if (can_serve(search, children))
            search_windows(search, children);
        else
            read_window(search, window, window_load(db, window, search->zstd));
    }
}

static void search_all(Search *search)
{
    Part part = scan_part(search->query);
    g_autoptr(GArray) roots = g_array_new(FALSE, FALSE, sizeof(Window));
    for (unsigned level = LEVEL_COUNT; level-- > 0;)
        windows_find_roots(search->snapshot->db, part, level, search->asked, UINT_MAX, roots);
    search_windows(search, roots);

    for (guint i = 0; i < search->snapshot->unsaved->len; i++) {
        const Pack *pack = search->snapshot->unsaved->pdata[i];
        Window window = window_of_pack(pack, part);
        GBytes *bytes = pack->parts[part];
        if (bytes && overlaps(search->asked, window.since_ns, window.until_ns))
            read_window(search, &window, blob_open_bytes(search->zstd, bytes));
    }
}

static int earliest_first(const void *left, const void *right)
{
    return COMPARE(((const Span *)left)->since_ns, ((const Span *)right)->since_ns);
}

static GArray *list_spans(const Snapshot *snapshot)
{
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(Span));
    spans_list(snapshot->db, spans);
    for (guint i = 0; i < snapshot->unsaved->len; i++)
        g_array_append_val(spans, ((const Pack *)snapshot->unsaved->pdata[i])->span);
    g_array_sort(spans, earliest_first);
    return spans;
}

/* The period that was asked for, less what lies before or after the whole history. */
static Period clip_period(const Query *query, int64_t now_ns, const GArray *spans)
{
    Period period = {query->since_ns, query->until_ns ?: now_ns};
    int64_t first = spans->len ? g_array_index(spans, Span, 0).since_ns : now_ns, last = now_ns;
    for (guint i = 0; i < spans->len; i++)
        last = MAX(last, g_array_index(spans, Span, i).until_ns);
    return (Period){MAX(period.since_ns, first), MIN(period.until_ns, last)};
}

static void describe_spans(Profile *profile, const GArray *spans)
{
    Coverage *coverage = &profile->coverage;
    Period period = {coverage->since_ns, coverage->until_ns};
    int64_t reached = period.since_ns;
    bool rate_changed = false;
    for (guint i = 0; i < spans->len; i++) {
        const Span *span = &g_array_index(spans, Span, i);
        if (!overlaps(period, span->since_ns, span->until_ns))
            continue;
        profile_add_gap(profile, reached, span->since_ns);
        reached = MAX(reached, span->until_ns);
        rate_changed |= coverage->hz && coverage->hz != span->hz;
        coverage->hz = span->hz;
        coverage->cpus = span->cpus;
    }
    profile_add_gap(profile, reached, period.until_ns);
    if (rate_changed)
        profile_add_note(profile,
                         "The sampling rate changed in this period: shares go by CPU time, not by samples.");
}

static void describe_losses(Profile *profile, const Query *query, uint32_t losses)
{
    bool stacks = scan_part(query) == PART_STACKS;
    if (losses & LOSS_DAMAGE)
        profile_add_note(profile, "Part of this period is damaged on disk, and is left out.");
    if (losses & LOSS_PRUNED)
        profile_add_note(profile, stacks
                                      ? "To fit max-store-size, rare stacks were folded into [pruned], and "
                                        "threads and callers' lines dropped; `top` has the exact totals."
                                      : "To fit max-store-size, rare functions were folded into [pruned].");
    if (losses & LOSS_POOLED && scan_needs_pids(query))
        profile_add_note(profile, "The small processes of a program were merged: select it by --comm or "
                                  "--service to see into [pruned].");
    if (losses & LOSS_PROCESSES && scan_needs_pids(query))
        profile_add_note(profile,
                         "To fit max-store-size, threads were merged, and small processes put under PID 0.");
    if (losses & LOSS_PAUSES && query->step_ns)
        profile_add_note(profile, "Short pauses of about the same length were merged, and share one time.");
}

Profile *snapshot_answer(Snapshot *snapshot, const Query *query, int64_t now_ns, const atomic_bool *cancelled,
                         GError **error)
{
    g_autoptr(GArray) spans = list_spans(snapshot);
    g_autoptr(Scan) scan = scan_new(query, snapshot->names);
    Search search = {snapshot, query, cancelled, clip_period(query, now_ns, spans), .scan = scan};
    search.covered = search.asked;
    if (search.asked.since_ns < search.asked.until_ns) {
        search.zstd = ZSTD_createDCtx();
        search_all(&search);
        ZSTD_freeDCtx(search.zstd);
    } else { /* all of it is one gap */
        search.covered.until_ns = query->until_ns ?: MAX(now_ns, query->since_ns);
        search.covered.since_ns = query->since_ns ?: search.covered.until_ns;
    }
    if (*cancelled) {
        error_set(error, "the query was cancelled");
        return NULL;
    }
    g_autoptr(Profile) profile = scan_finish(scan);
    profile->coverage.since_ns = search.covered.since_ns;
    profile->coverage.until_ns = search.covered.until_ns;
    profile->coverage.resolution_ns = MAX(search.resolution_ns, level_length(0));
    profile->coverage.lost = search.lost;
    describe_spans(profile, spans);
    describe_losses(profile, query, search.losses);
    return db_check(snapshot->db, error) ? g_steal_pointer(&profile) : NULL;
}
