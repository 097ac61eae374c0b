#include "daemon/store/scan.h"

#include "proto/reducer.h"
#include "proto/sample_type.h"

#define NO_FRAME UINT32_MAX
#define FUNCTION_HINTS (1U << 16)
/* A week can hold millions of processes. Past this many, a table lists a new one only if it has a sample for
 * each PROCESSES_PER_SAMPLE that the table is over; the others share the PID 0 of their program. */
#define MANY_PROCESSES 200000
#define PROCESSES_PER_SAMPLE 100
/* A function that is on one stack in so many may be a marker, which the reducer must see whatever its rank.
 */
#define COMMON_ONE_IN 100

typedef struct {
    StoredFrame stored; /* the key */
    uint64_t id;        /* 1 + its FrameId */
} KnownFrame;

struct Scan {
    const Query *query;
    Part part;
    bool needs_pids;
    bool shows_pids; /* or threads */
    NameReader *names;
    Reducer *reducer;
    InternTable frames;    /* KnownFrame */
    InternTable processes; /* SeriesKey */
    bool estimated;
    bool crowded;

    /* Functions are summed here first, so that only those in the answer have their names read. */
    InternTable functions; /* FunctionSum */
    uint32_t *hints; /* by the low bits of an id, where it was last found: ids are dense, so mostly right */
    int64_t functions_step;
    int64_t functions_time_ns;

    /* Of the blob and series being read. */
    const Blob *blob;
    Buffer frame_ids; /* FrameId, by the blob's numbers */
    Buffer path;      /* StackId, by depth */
    Entry entry;
    Tags program;      /* series come by program, so these serve a run of them */
    NameId program_id; /* 0 if they are not set */
};

Part scan_part(const Query *query)
{
    return query_needs_stacks(query)        ? PART_STACKS
           : query->group == GROUP_FUNCTION ? PART_FUNCTIONS
                                            : PART_TOTALS;
}

bool scan_needs_pids(const Query *query)
{
    char **pids = query->select[SELECT_PID];
    return (pids && *pids) || query->group == GROUP_PROCESS || query->group == GROUP_THREAD;
}

static void init_frames(Scan *scan)
{
    intern_init(&scan->frames, sizeof(KnownFrame), sizeof(StoredFrame));
}

static void init_functions(Scan *scan)
{
    intern_init(&scan->functions, sizeof(FunctionSum), sizeof(uint64_t));
}

Scan *scan_new(const Query *query, NameReader *names)
{
    Scan *scan = g_new(Scan, 1);
    *scan = (Scan){
        .query = query, .names = names, .part = scan_part(query), .needs_pids = scan_needs_pids(query)};
    scan->shows_pids =
        scan->needs_pids || (query->group == GROUP_STACK && query->keep & (KEEP_ORIGIN | KEEP_THREAD));
    scan->reducer = reducer_new(query);
    scan->hints = g_new0(uint32_t, scan->part == PART_FUNCTIONS ? FUNCTION_HINTS : 0);
    intern_init(&scan->processes, sizeof(SeriesKey), sizeof(SeriesKey));
    init_frames(scan);
    init_functions(scan);
    return scan;
}

void scan_free(Scan *scan)
{
    if (!scan)
        return;
    reducer_free(scan->reducer);
    g_free(scan->hints);
    intern_clear(&scan->processes);
    intern_clear(&scan->frames);
    intern_clear(&scan->functions);
    buffer_clear(&scan->frame_ids);
    buffer_clear(&scan->path);
    g_free(scan);
}

static FrameId find_frame(Scan *scan, const StoredFrame *stored)
{
    KnownFrame *known = intern_at(&scan->frames, intern(&scan->frames, stored));
    if (!known->id) {
        FrameInfo frame = name_reader_frame(scan->names, stored);
        known->id = 1 + reducer_frame(scan->reducer, &frame);
    }
    return known->id - 1;
}

static void scan_stack(void *context, const Stack *stack)
{
    Scan *scan = context;
    FrameId *frames = (FrameId *)scan->frame_ids.data;
    StackId *path = (StackId *)buffer_reserve(&scan->path, (stack->depth + 1) * sizeof *path);
    path[0] = STACK_ROOT;
    for (uint32_t i = stack->shared; i < stack->depth; i++) {
        uint32_t number = stack->frames[i];
        if (frames[number] == NO_FRAME)
            frames[number] = find_frame(scan, &g_array_index(scan->blob->frames, StoredFrame, number));
        path[i + 1] = reducer_push(scan->reducer, path[i], frames[number]);
    }
    scan->entry.stack = path[stack->depth];
    scan->entry.self = stack->amount;
    reducer_add(scan->reducer, &scan->entry);
}

static void add_total(Scan *scan, Amount amount)
{
    scan->entry.stack = STACK_ROOT;
    scan->entry.self = amount;
    reducer_add(scan->reducer, &scan->entry);
}

static uint64_t rank_of(const Scan *scan, const FunctionSum *sum)
{
    return amount_size(scan->query->by_total ? sum->total : sum->self);
}

static int hottest_first(gconstpointer left, gconstpointer right, gpointer scan)
{
    const FunctionSum *a = left, *b = right;
    return COMPARE(rank_of(scan, b), rank_of(scan, a));
}

static void flush_functions(Scan *scan)
{
    const Query *query = scan->query;
    g_autoptr(GArray) sums = g_array_new(FALSE, FALSE, sizeof(FunctionSum));
    g_array_append_vals(sums, scan->functions.records, scan->functions.count);
    uint64_t least = 0, all = 0;
    for (guint i = 0; i < sums->len; i++)
        all += amount_size(g_array_index(sums, FunctionSum, i).self);
    if (query->limit && query->limit < sums->len && !query->step_ns) {
        g_array_sort_with_data(sums, hottest_first, scan);
        least = rank_of(scan, &g_array_index(sums, FunctionSum, query->limit - 1));
    }
    for (guint i = 0; i < sums->len; i++) {
        const FunctionSum *sum = &g_array_index(sums, FunctionSum, i);
        if (rank_of(scan, sum) >= least || amount_size(sum->total) >= all / COMMON_ONE_IN)
            reducer_add_function(scan->reducer, find_frame(scan, &(StoredFrame){.function = sum->function}),
                                 scan->functions_time_ns, sum->self, sum->total);
    }
    intern_clear(&scan->functions);
    init_functions(scan);
}

static FunctionSum *find_function(Scan *scan, uint64_t function)
{
    uint32_t *hint = &scan->hints[function % FUNCTION_HINTS];
    if (*hint >= scan->functions.count ||
        ((FunctionSum *)scan->functions.records)[*hint].function != function)
        *hint = intern(&scan->functions, &function);
    return (FunctionSum *)scan->functions.records + *hint;
}

static void scan_functions(Scan *scan, Series series)
{
    add_total(scan, series_own_amount(&series));
    for (FunctionSum more = {0}; series_next_function(&series, &more);) {
        if (scan->query->step_ns && !more.self.count)
            continue;
        FunctionSum *sum = find_function(scan, more.function);
        amount_add(&sum->self, more.self);
        amount_add(&sum->total, more.total);
    }
}

static void scan_totals(Scan *scan, Series series)
{
    if (!scan->query->step_ns || !cursor_left(&series.payload)) {
        add_total(scan, series.amount);
        return;
    }
    for (Pause pause = {0}; series_next_pause(&series, &pause);) {
        scan->entry.time_ns = pause.time_us * 1000;
        add_total(scan, pause.amount);
    }
}

/* For the samples of a process whose own stacks or functions cannot be told from those of its pool. */
static void add_pruned(Scan *scan, Amount amount)
{
    FrameId pruned =
        reducer_frame(scan->reducer, &(FrameInfo){.name = FRAME_NAME_PRUNED, .kind = FRAME_MARKER});
    if (scan->part == PART_FUNCTIONS) {
        add_total(scan, amount);
        reducer_add_function(scan->reducer, pruned, scan->entry.time_ns, amount, amount);
        return;
    }
    scan->entry.stack = reducer_push(scan->reducer, STACK_ROOT, pruned);
    scan->entry.self = amount;
    reducer_add(scan->reducer, &scan->entry);
}

static bool has_room_for(Scan *scan, const Series *series)
{
    SeriesKey key = {.program = series->key.program, .pid = series->key.pid};
    key.tid = scan->query->group == GROUP_THREAD ? series->key.tid : 0;
    uint32_t count = scan->processes.count;
    if (count < MANY_PROCESSES + series->amount.count * PROCESSES_PER_SAMPLE)
        intern(&scan->processes, &key);
    else if (intern_find(&scan->processes, &key) >= count)
        return false;
    return true;
}

static TagsId find_tags(Scan *scan, const Series *series)
{
    const SeriesKey *key = &series->key;
    if (!key->program || key->program != scan->program_id)
        scan->program = name_reader_program(scan->names, scan->program_id = key->program);
    else if (!scan->shows_pids)
        return scan->entry.tags;
    Tags tags = scan->program;
    tags.pid = MAX(key->pid, 0);
    if (!query_selects(scan->query, &tags))
        return TAGS_REJECTED;
    if (scan->needs_pids && scan->part == PART_TOTALS && !has_room_for(scan, series)) {
        scan->crowded = true;
        return reducer_tags(scan->reducer, &scan->program);
    }
    tags.tid = key->tid;
    tags.thread = name_reader_text(scan->names, key->thread);
    return reducer_tags(scan->reducer, &tags);
}

static bool scan_series(Scan *scan, const Series *series, int64_t time_ns)
{
    const SeriesKey *key = &series->key;
    bool wanted = query_wants_type(scan->query, key->type);
    if ((!wanted && key->type != SAMPLE_CPU) ||
        (scan->needs_pids ? key->pid == PID_POOL : !series_own_amount(series).count))
        return false;
    scan->entry = (Entry){.tags = find_tags(scan, series), .time_ns = time_ns, .type = key->type};
    if (scan->entry.tags == TAGS_REJECTED)
        return false;
    if (!wanted) { /* the header tells the CPU time of the selection all the same */
        add_total(scan, scan->needs_pids ? series->amount : series_own_amount(series));
        return false;
    }
    scan->entry.detail = name_reader_text(scan->names, key->detail);
    scan->estimated |= series->estimated && key->type != SAMPLE_CPU;
    if (scan->needs_pids && series->pooled.count)
        add_pruned(scan, series->pooled);
    if (scan->part == PART_STACKS)
        series_visit_stacks(series, scan->blob, scan_stack, scan);
    else if (scan->part == PART_FUNCTIONS)
        scan_functions(scan, *series);
    else
        scan_totals(scan, *series);
    return true;
}

bool scan_blob(Scan *scan, const Blob *blob, int64_t time_ns)
{
    const Query *query = scan->query;
    int64_t step = query->step_ns ? MAX(time_ns - query->since_ns, 0) / query->step_ns : 0;
    if (step != scan->functions_step && scan->functions.count)
        flush_functions(scan);
    scan->functions_step = step;
    scan->functions_time_ns = time_ns;

    scan->blob = blob;
    scan->program_id = 0;
    size_t size = blob->frames->len * sizeof(FrameId);
    memset(buffer_reserve(&scan->frame_ids, size), 0xff, size); /* NO_FRAME */
    bool selected = false;
    for (guint i = 0; i < blob->series->len; i++)
        selected |= scan_series(scan, &g_array_index(blob->series, Series, i), time_ns);
    if (reducer_compact(scan->reducer)) {
        intern_clear(&scan->frames);
        init_frames(scan);
    }
    return selected;
}

Profile *scan_finish(Scan *scan)
{
    flush_functions(scan);
    Profile *profile = reducer_finish(scan->reducer);
    if (scan->estimated)
        profile_add_note(profile, NOTE_ESTIMATES);
    if (scan->crowded)
        profile_add_note(profile,
                         "The period has too many processes to list: small ones were put under PID 0.");
    return profile;
}
