#include "daemon/store/upkeep.h"

#include "daemon/store/merge.h"

/* A level is used only if the retention holds this many of its windows, since a window expires as a whole. */
#define WINDOWS_PER_RETENTION 24
/* Bounds on one merge, and so on its memory. Past them, a stretch of time gets several windows. */
#define MERGE_MAX_WINDOWS 1024
#define MERGE_MAX_BYTES (12U << 20)
#define MERGE_MAX_UNPRUNED_BYTES (512U << 10)
#define MERGE_MAX_PRUNED_BYTES (64U << 20)
/* Stacks are pruned on the way, to the size of the whole result, whenever this much has been unpacked. */
#define PRUNE_EARLY_BYTES (4U << 20)

#define MAX_EXPANSION 6
#define STEP_MAX_DELETIONS 16
#define STEP_MAX_PAGES 256
/* A tier that has less than its share divided by this gives up nothing while the coarsest can still be
 * folded. */
#define PROTECTED_SHARE 4
#define BYTES_PER_NAME 64
/* Each of these is one part in so many: of the cap, names that are worth a sweep; of a tier, what is not
 * pooled; of the file, the free pages that it keeps; and of the cap, the largest margin and the part that
 * grows with it. */
#define MANY_NAMES_ONE_IN 16
#define UNPOOLED_ONE_IN 3
#define FREE_PAGES_ONE_IN 4
#define MAX_MARGIN_ONE_IN 4
#define MARGIN_ONE_IN 64
#define THOUSANDTHS 1000

/* How long each level stays when there is room. */
static const int64_t lifetimes[LEVEL_COUNT] = {2 * NS_PER_DAY, 7 * NS_PER_DAY, 30 * NS_PER_DAY, INT64_MAX};

/* When there is none, the tier that is furthest over its share gives way. In thousandths. */
static const unsigned shares[PART_COUNT][LEVEL_COUNT] = {
    [PART_TOTALS] = {30, 15, 10, 15},
    [PART_FUNCTIONS] = {30, 200, 130, 140},
    [PART_STACKS] = {110, 210, 80, 30},
};

/* The coarsest windows are folded in place: all of them once, then all a second time, and so on. Stacks halve
 * at each of their folds, as their share demands; the table is the last resort before a period is dropped. */
#define STACK_FOLDS 8
static const Merging last_folds[] = {
    {.part = PART_FUNCTIONS, .pool_all = true},
    {.part = PART_FUNCTIONS, .rare_one_in = 1000000},
    {.part = PART_FUNCTIONS, .rare_one_in = 100000},
    {.part = PART_FUNCTIONS, .rare_one_in = 10000},
    {.part = PART_STACKS, .forget_small = true, .max_bytes = 1},
    {.part = PART_FUNCTIONS, .forget_small = true},
    {.part = PART_TOTALS, .forget_small = true},
};

static GArray *window_array_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(Window));
}

static unsigned top_level(const Upkeep *upkeep)
{
    unsigned level = LEVEL_COUNT - 1;
    while (level > 0 && level_length(level) > upkeep->settings.retention_ns / WINDOWS_PER_RETENTION)
        level--;
    return level;
}

/* The rest of the cap is for the log, which holds a transaction whole, and for what comes between two steps.
 */
static uint64_t size_margin(const Upkeep *upkeep)
{
    return MIN(upkeep->settings.max_bytes / MAX_MARGIN_ONE_IN,
               upkeep->settings.max_bytes / MARGIN_ONE_IN + 2 * MERGE_MAX_BYTES);
}

static uint64_t size_limit(const Upkeep *upkeep)
{
    return upkeep->settings.max_bytes - size_margin(upkeep) - DB_LOG_BYTES;
}

static uint64_t share_bytes(const Upkeep *upkeep, Part part, unsigned level)
{
    return size_limit(upkeep) / THOUSANDTHS * shares[part][level];
}

static GPtrArray *blob_array_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)blob_free);
}

static Blob *prune_early(Upkeep *upkeep, const GPtrArray *blobs, Merging merging, uint32_t *losses)
{
    g_autoptr(GBytes) bytes = merge_blobs(blobs, &merging, upkeep->compressor, losses);
    return blob_open_bytes(upkeep->decompressor, bytes);
}

static GPtrArray *load_windows(Upkeep *upkeep, const Window *windows, guint count, Merging merging,
                               uint32_t *losses)
{
    GPtrArray *blobs = blob_array_new(), *fresh = blob_array_new();
    size_t fresh_bytes = 0;
    for (guint i = 0; i < count; i++) {
        if (merging.max_bytes && fresh_bytes > PRUNE_EARLY_BYTES) {
            g_ptr_array_add(blobs, prune_early(upkeep, fresh, merging, losses));
            g_ptr_array_set_size(fresh, 0);
            fresh_bytes = 0;
        }
        Blob *blob = window_load(upkeep->db, &windows[i], upkeep->decompressor);
        *losses |= windows[i].losses | (blob ? 0 : LOSS_DAMAGE);
        if (blob) {
            g_ptr_array_add(fresh, blob);
            fresh_bytes += blob->size;
        }
    }
    g_ptr_array_extend_and_steal(blobs, fresh);
    return blobs;
}

/* How well pruned stacks compress varies fivefold with the load, so each merge goes by the one before. */
static void learn_expansion(Upkeep *upkeep, GBytes *bytes)
{
    g_autoptr(Blob) blob = blob_open_bytes(upkeep->decompressor, bytes);
    size_t payload = 0;
    for (guint i = 0; blob && i < blob->series->len; i++)
        payload += g_array_index(blob->series, Series, i).payload.size;
    upkeep->expansion = MIN((double)payload / g_bytes_get_size(bytes), MAX_EXPANSION);
}

/* Merges the windows into `merged`, of which all but times, amounts and losses are set. */
static void merge_windows(Upkeep *upkeep, const Window *windows, guint count, Merging merging, Window *merged)
{
    merged->since_ns = INT64_MAX;
    for (const Window *window = windows; window < windows + count; window++) {
        merged->since_ns = MIN(merged->since_ns, window->since_ns);
        merged->until_ns = MAX(merged->until_ns, window->until_ns);
        merged->lost += window->lost;
    }
    merging.part = merged->part;
    merging.max_bytes *= merging.max_bytes > 1 ? MAX(upkeep->expansion, 1) : 1;
    merging.pruned =
        names_function(upkeep->names, &(FrameInfo){.name = FRAME_NAME_PRUNED, .kind = FRAME_MARKER});
    g_autoptr(GPtrArray) blobs = load_windows(upkeep, windows, count, merging, &merged->losses);
    g_autoptr(GBytes) blob = merge_blobs(blobs, &merging, upkeep->compressor, &merged->losses);
    window_insert(upkeep->db, merged, blob);
    if (merging.max_bytes > 1)
        learn_expansion(upkeep, blob);
}

/* Lists the oldest roots that go into one window of the next level, and returns their size. */
static uint64_t find_mergeable(Upkeep *upkeep, Part part, unsigned level, uint64_t max_bytes, GArray *windows)
{
    int64_t oldest = windows_oldest_root(upkeep->db, part, level), length = level_length(level + 1);
    if (oldest == INT64_MAX)
        return 0;
    windows_find_roots(upkeep->db, part, level, (Period){0, time_floor(oldest, length) + length},
                       MERGE_MAX_WINDOWS, windows);
    uint64_t bytes = 0;
    guint count = 0;
    while (count < windows->len && bytes < max_bytes)
        bytes += g_array_index(windows, Window, count++).bytes;
    g_array_set_size(windows, count);
    return bytes;
}

/* Does the next level's window around the oldest root end by this time? */
static bool is_due(Upkeep *upkeep, Part part, unsigned level, int64_t time_ns)
{
    return windows_oldest_root(upkeep->db, part, level) < time_floor(time_ns, level_length(level + 1));
}

static bool sum_up_level(Upkeep *upkeep, Part part, unsigned level)
{
    g_autoptr(GArray) windows = window_array_new();
    if (!find_mergeable(upkeep, part, level, MERGE_MAX_BYTES, windows))
        return false;
    Window parent = {.part = part, .level = level + 1};
    merge_windows(upkeep, (Window *)windows->data, windows->len,
                  (Merging){.pool_small = part == PART_FUNCTIONS}, &parent);
    for (guint i = 0; i < windows->len; i++)
        window_adopt(upkeep->db, &parent, &g_array_index(windows, Window, i));
    return true;
}

static bool sum_up(Upkeep *upkeep)
{
    for (unsigned level = 0; level < top_level(upkeep); level++)
        for (Part part = PART_TOTALS; part <= PART_FUNCTIONS; part++)
            if (is_due(upkeep, part, level, upkeep->now_ns))
                return sum_up_level(upkeep, part, level);
    return false;
}

/* The size at which a level's stacks last, within its share, for its lifetime. Minutes stand in for the
 * finest windows, and are sized for theirs. */
static uint64_t stack_budget(const Upkeep *upkeep, unsigned level, const GArray *windows)
{
    int64_t length = g_array_index(windows, Window, windows->len - 1).until_ns -
                     g_array_index(windows, Window, 0).since_ns;
    int64_t lifetime = MIN(lifetimes[level == 1 ? 0 : level], upkeep->settings.retention_ns);
    return 1 + share_bytes(upkeep, PART_STACKS, level) * ((double)MAX(length, 0) / lifetime);
}

bool upkeep_coarsen_stacks(Upkeep *upkeep, unsigned level, bool prune)
{
    g_autoptr(GArray) windows = window_array_new();
    uint64_t bytes = find_mergeable(upkeep, PART_STACKS, level,
                                    prune ? MERGE_MAX_PRUNED_BYTES : MERGE_MAX_UNPRUNED_BYTES, windows);
    if (!bytes)
        return false;
    uint64_t budget = stack_budget(upkeep, level + 1, windows);
    prune &= bytes > budget;
    merge_windows(upkeep, (Window *)windows->data, windows->len,
                  (Merging){.pool_small = prune, .max_bytes = prune ? budget : 0},
                  &(Window){.part = PART_STACKS, .level = level + 1});
    for (guint i = 0; i < windows->len; i++)
        window_delete(upkeep->db, &g_array_index(windows, Window, i));
    upkeep->names_orphaned |= prune;
    return true;
}

static bool drop_family(Upkeep *upkeep, Part part, unsigned level, int64_t before_ns)
{
    int64_t until_ns = 0, parent = windows_oldest_family(upkeep->db, part, level, &until_ns);
    if (!parent || until_ns > before_ns)
        return false;
    windows_delete_family(upkeep->db, part, level, parent);
    return true;
}

static bool age(Upkeep *upkeep)
{
    int64_t now = spans_trusted_time(upkeep->db), oldest = spans_extent(upkeep->db).since_ns;
    for (unsigned level = 0; level < top_level(upkeep) && now - oldest > lifetimes[level]; level++) {
        int64_t before = time_floor(now - lifetimes[level], level_length(level + 1));
        if (drop_family(upkeep, PART_TOTALS, level, before) ||
            drop_family(upkeep, PART_FUNCTIONS, level, before))
            return true;
        if (is_due(upkeep, PART_STACKS, level, before))
            return upkeep_coarsen_stacks(upkeep, level, false);
    }
    return false;
}

/* Queries see nothing from before the first span, so a period goes at once, and its windows in later steps.
 */
static bool expire(Upkeep *upkeep)
{
    int64_t oldest = spans_extent(upkeep->db).since_ns;
    int64_t now = spans_trusted_time(upkeep->db) + upkeep->unsaved_ns;
    int64_t horizon = time_floor(now - upkeep->settings.retention_ns, level_length(top_level(upkeep)));
    if (oldest && oldest < horizon) {
        spans_forget_before(upkeep->db, horizon);
        return true;
    }
    if (oldest == upkeep->cleared_ns)
        return false;
    g_autoptr(GArray) windows = window_array_new();
    for (Part part = 0; part < PART_COUNT; part++)
        for (unsigned level = 0; level < LEVEL_COUNT; level++)
            windows_find_roots(upkeep->db, part, level, (Period){0, oldest}, STEP_MAX_DELETIONS, windows);
    bool deleted = false;
    for (guint i = 0; i < windows->len; i++) {
        const Window *window = &g_array_index(windows, Window, i);
        if (window->until_ns <= oldest) {
            window_delete(upkeep->db, window);
            deleted = upkeep->names_orphaned = true;
        }
    }
    if (!deleted)
        upkeep->cleared_ns = oldest;
    return deleted;
}

static void fold_window(Upkeep *upkeep, const Window *window, const Merging *merging, unsigned folds)
{
    merge_windows(
        upkeep, window, 1, *merging,
        &(Window){.parent = window->parent, .part = window->part, .level = window->level, .folds = folds});
    window_delete(upkeep->db, window);
}

/* Shrinks one of the coarsest windows that has had fewer than `folds` folds: by half, if `merging` is NULL.
 */
static bool fold(Upkeep *upkeep, Part part, unsigned folds, const Merging *merging)
{
    for (unsigned level = LEVEL_COUNT; level-- > top_level(upkeep);) {
        g_autoptr(GArray) windows = window_array_new();
        windows_find_least_folded(upkeep->db, part, level, windows);
        const Window *window = (const Window *)windows->data;
        if (!windows->len || window->folds >= folds)
            continue;
        size_t half = window->folds + 1 < STACK_FOLDS ? window->bytes / 2 : 1;
        if (merging)
            fold_window(upkeep, window, merging, folds);
        else
            fold_window(upkeep, window, &(Merging){.pool_small = true, .max_bytes = half}, window->folds + 1);
        return upkeep->names_orphaned = true;
    }
    return false;
}

/* Summing the workers of a service together lets its fine windows last many times as long. Their parents
 * still tell the workers apart, and so does the newest third of the tier. */
static bool pool_family(Upkeep *upkeep, unsigned level)
{
    g_autoptr(GArray) family = window_array_new();
    uint64_t unpooled = windows_find_unfolded_family(upkeep->db, PART_FUNCTIONS, level, family);
    if (unpooled <= windows_bytes(upkeep->db, PART_FUNCTIONS, level) / UNPOOLED_ONE_IN)
        return false;
    for (guint i = 0; i < family->len; i++)
        fold_window(upkeep, &g_array_index(family, Window, i), &(Merging){.pool_all = true}, 1);
    return family->len > 0;
}

static bool fold_sums(Upkeep *upkeep)
{
    for (unsigned i = 0; i < G_N_ELEMENTS(last_folds); i++)
        if (fold(upkeep, last_folds[i].part, STACK_FOLDS + i + 1, &last_folds[i]))
            return true;
    return false;
}

static bool shrink_tier(Upkeep *upkeep, Part part, unsigned level, bool even_unfinished)
{
    bool top = level >= top_level(upkeep);
    if (part == PART_STACKS)
        return top ? fold(upkeep, part, STACK_FOLDS, NULL) : upkeep_coarsen_stacks(upkeep, level, true);
    return (part == PART_FUNCTIONS && level > 0 && pool_family(upkeep, level)) ||
           drop_family(upkeep, part, level, INT64_MAX) ||
           (even_unfinished && !top && sum_up_level(upkeep, part, level));
}

typedef struct {
    Part part;
    unsigned level;
    double fullness;
} Tier;

static int fullest_first(const void *left, const void *right)
{
    return COMPARE(((const Tier *)right)->fullness, ((const Tier *)left)->fullness);
}

static bool shrink_fullest_tier(Upkeep *upkeep, bool protect)
{
    Tier tiers[PART_COUNT * LEVEL_COUNT];
    for (unsigned i = 0; i < G_N_ELEMENTS(tiers); i++) {
        Tier *tier = &tiers[i];
        *tier = (Tier){i / LEVEL_COUNT, i % LEVEL_COUNT, 0};
        tier->fullness = (double)windows_bytes(upkeep->db, tier->part, tier->level) /
                         share_bytes(upkeep, tier->part, tier->level);
    }
    qsort(tiers, G_N_ELEMENTS(tiers), sizeof *tiers, fullest_first);
    double least = protect ? 1.0 / PROTECTED_SHARE : 0;
    for (unsigned i = 0; i < G_N_ELEMENTS(tiers) && tiers[i].fullness > least; i++)
        if (shrink_tier(upkeep, tiers[i].part, tiers[i].level, !protect))
            return true;
    return false;
}

static bool drop_oldest_period(Upkeep *upkeep)
{
    Period extent = spans_extent(upkeep->db);
    int64_t length = level_length(top_level(upkeep));
    int64_t horizon = MIN(time_floor(extent.since_ns, length) + length, extent.until_ns);
    spans_forget_before(upkeep->db, horizon);
    return horizon > extent.since_ns;
}

/* Not while anything waits to be written: a sweep would not see the names that it uses. */
static bool start_sweep(Upkeep *upkeep)
{
    if (!upkeep->names_orphaned || upkeep->unsaved_ns || names_unsaved_bytes(upkeep->names))
        return false;
    names_start_sweep(upkeep->names);
    upkeep->names_orphaned = false;
    upkeep->swept_ns = upkeep->now_ns;
    return upkeep->sweeping = true;
}

/* A sweep reads the whole store, so it runs once a day, and for room only if the names are worth it. Days are
 * the calendar's, so that short runs add up to one. */
static bool sweep(Upkeep *upkeep)
{
    if (!upkeep->sweeping) {
        upkeep->swept_ns = MIN(upkeep->swept_ns ?: INT64_MAX, upkeep->now_ns);
        int64_t day_ns = MIN(upkeep->settings.retention_ns, NS_PER_DAY);
        return upkeep->swept_ns < time_floor(upkeep->now_ns, day_ns) && start_sweep(upkeep);
    }
    upkeep->sweeping = names_sweep_step(upkeep->names, upkeep->decompressor);
    upkeep->names_swept = names_count(upkeep->names);
    return true;
}

static bool make_room(Upkeep *upkeep)
{
    uint64_t names = names_count(upkeep->names);
    bool many_names = names * BYTES_PER_NAME > size_limit(upkeep) / MANY_NAMES_ONE_IN;
    if (many_names && names / 2 > upkeep->names_swept && !upkeep->sweeping && start_sweep(upkeep))
        return true;
    if (shrink_fullest_tier(upkeep, true) || (upkeep->sweeping && sweep(upkeep)) || fold_sums(upkeep) ||
        shrink_fullest_tier(upkeep, false))
        return true;
    return many_names && upkeep->names_orphaned ? start_sweep(upkeep) : drop_oldest_period(upkeep);
}

static bool release_pages(Upkeep *upkeep, uint64_t file, uint64_t unused)
{
    if (unused <= file / FREE_PAGES_ONE_IN + DB_LOG_BYTES &&
        file <= size_limit(upkeep) + size_margin(upkeep) / 2)
        return false;
    db_run(upkeep->db, "PRAGMA incremental_vacuum(" G_STRINGIFY(STEP_MAX_PAGES) ")", BIND_NONE);
    return (uint64_t)db_number(upkeep->db, "PRAGMA page_count", BIND_NONE) * DB_PAGE_BYTES < file;
}

/* What the earlier run left for the next sweep is not known, so there is one. */
void upkeep_resume(Upkeep *upkeep)
{
    upkeep->swept_ns = spans_extent(upkeep->db).until_ns;
    upkeep->names_orphaned = upkeep->swept_ns != 0;
}

UpkeepState upkeep_step(Upkeep *upkeep, GError **error)
{
    Db *db = upkeep->db;
    db_begin(db);
    uint64_t file = db_number(db, "PRAGMA page_count", BIND_NONE) * DB_PAGE_BYTES;
    uint64_t unused = db_number(db, "PRAGMA freelist_count", BIND_NONE) * DB_PAGE_BYTES;
    bool crowded = file - unused > size_limit(upkeep);
    bool fed = !upkeep->unsaved_ns, expired = expire(upkeep);
    /* A merge may need a new name; nothing else does. */
    bool merged =
        !expired && ((fed && sum_up(upkeep)) || (crowded && make_room(upkeep)) || (fed && age(upkeep)));
    bool worked = expired || merged || release_pages(upkeep, file, unused) || (fed && sweep(upkeep));
    if (fed || merged)
        names_save(upkeep->names);
    if (!db_commit(db, error)) {
        names_cancel_sweep(upkeep->names);
        upkeep->names_orphaned |= upkeep->sweeping;
        upkeep->sweeping = false;
        upkeep->cleared_ns = 0;
        return UPKEEP_FAILED;
    }
    if (fed || merged)
        names_saved(upkeep->names);
    return !worked ? UPKEEP_DONE : crowded ? UPKEEP_URGENT : UPKEEP_MORE;
}
