/* The four ways to ask for samples, from the cheapest rows that can answer. */
#include "cli/fleet/search.h"

#include "proto/sample_type.h"

#include <inttypes.h>
#include <math.h>

/* Rows beyond a table's limit, so that the reducer can settle a tie for its last place by name. */
#define SPARE_ROWS 200
#define CODE_READ_ONLY 164
#define MAX_ROWS 5000000
#define MAX_STACKS 200000
/* Of each kind of GC pause. The others are merged with those within 4% of their length. */
#define PAUSES_APART 5000
#define PAUSE_CLASS "toUInt64(16 * log2(pause_ns / pause_count + 1))"
#define PAUSE_ARRAYS "starts AS pause_start, counts AS pause_count, lengths AS pause_ns"

static uint32_t row_limit(const Query *query)
{
    return query->limit && !query->step_ns ? query->limit + SPARE_ROWS : MAX_ROWS;
}

static Amount read_amount(Rows *rows)
{
    uint64_t count = rows_u64(rows);
    return (Amount){count, rows_u64(rows)};
}

static TagsId read_tags(Search *search, Rows *rows)
{
    Tags tags = search_read_tags(search, rows);
    return reducer_tags(search->reducer, &tags);
}

static bool check_rows(Search *search, const Rows *rows, uint64_t count, GError **error)
{
    if (count >= MAX_ROWS)
        profile_add_note(search->summary,
                         "there are too many rows for one answer, so the smallest are left out");
    return rows && rows_check(rows, error);
}

/* The rows that KIND_STACK merges, KIND_DETAIL tells apart. */
static RowKind stack_kind(const Query *query)
{
    uint32_t details =
        KEEP_TIERS | KEEP_VM_FRAMES | (query->group == GROUP_STACK ? KEEP_LINES | KEEP_THREAD : 0);
    return query->keep & details || query->group == GROUP_LINE || query->group == GROUP_THREAD ? KIND_DETAIL
                                                                                               : KIND_STACK;
}

static void note_thinning(Search *search, bool thinned)
{
    if (thinned)
        profile_add_note(search->summary,
                         "a host had more stacks than its --max-stacks, so the figures of rare "
                         "ones are estimates; plain `top` is exact");
}

bool search_totals(Search *search, GError **error)
{
    const Query *query = search->query;
    g_autofree char *tags = search_tag_columns(search), *step = search_step(search, "since");
    g_autofree char *from = search_from(search, query->focus ? stack_kind(query) : KIND_TOTAL, NULL);
    g_autofree char *focus = search_focus_condition(search, error);
    g_autoptr(Rows) rows =
        focus ? clickhouse_select(search->http, error,
                                  "SELECT %s%s AS at, sum(samples), sum(ns) AS weight, toUInt64(%s) %s%s "
                                  "AND type = %d GROUP BY %sat ORDER BY weight DESC LIMIT %u",
                                  tags, step, query->focus ? "max(thinned)" : "0", from, focus, SAMPLE_CPU,
                                  tags, query->focus ? MAX_ROWS : row_limit(query))
              : NULL;
    uint64_t count = 0;
    for (; rows && rows_next(rows); count++) {
        Entry entry = {.tags = read_tags(search, rows)};
        entry.time_ns = rows_time(rows);
        entry.self = read_amount(rows);
        note_thinning(search, rows_u64(rows));
        reducer_add(search->reducer, &entry);
    }
    return check_rows(search, rows, count, error);
}

/* Summing counts alone is quicker by far, and a fleet mostly has one rate: gives its period, else "period".
 */
static char *find_period(Search *search, GError **error)
{
    g_autofree char *from = search_from(search, KIND_FUNCTIONS, NULL);
    g_autoptr(Rows) rows = clickhouse_select(search->http, error, "SELECT min(period), max(period) %s", from);
    if (!rows)
        return NULL;
    uint64_t shortest = rows_u64(rows), longest = rows_u64(rows);
    return shortest == longest ? g_strdup_printf("%" PRIu64, shortest) : g_strdup("period");
}

static Rows *select_functions(Search *search, const char *id, const char *step, uint32_t limit,
                              GError **error)
{
    g_autofree char *period = find_period(search, error);
    g_autofree char *markers = period ? search_markers_first(search, "row_id", error) : NULL;
    if (!markers)
        return NULL;
    g_autofree char *from = search_from(
        search, KIND_FUNCTIONS, "functions AS function_id, self_samples AS own, total_samples AS whole");
    const char *weighed = g_str_equal(period, "period") ? " * period)" : ") * ";
    const char *factor = g_str_equal(period, "period") ? "" : period;
    const char *order = search->query->by_total ? "whole_ns DESC, own_ns DESC" : "own_ns DESC, whole_ns DESC";
    g_autofree char *sql =
        g_strdup_printf("SELECT %s AS row_id, %s AS at, sum(own), sum(own%s%s AS own_ns, "
                        "sum(whole), sum(whole%s%s AS whole_ns "
                        "%s%s GROUP BY row_id%s ORDER BY %s%s LIMIT %u",
                        id, step ?: "toInt64(0)", weighed, factor, weighed, factor, from,
                        step ? " AND own > 0" : "", step ? ", at" : "", markers, order, limit);
    /* Blocks of such long rows must be small to stay in the cache; a user with readonly = 1 may not say so.
     */
    g_autoptr(GError) cause = NULL;
    Rows *rows = clickhouse_select(search->http, &cause, "%s SETTINGS max_block_size = 32", sql);
    if (clickhouse_code(cause) == CODE_READ_ONLY)
        return clickhouse_select(search->http, error, "%s", sql);
    if (!rows)
        g_propagate_error(error, g_steal_pointer(&cause));
    return rows;
}

typedef struct {
    uint64_t id;
    int64_t time_ns;
    Amount self, total;
} FunctionRow;

static FunctionRow read_function(Rows *rows)
{
    FunctionRow row = {.id = rows_u64(rows)};
    row.time_ns = rows_time(rows);
    row.self = read_amount(rows);
    row.total = read_amount(rows);
    return row;
}

/* With steps and a limit, the functions that miss it share the id 0, which is [other]. */
static char *choose_functions(Search *search, GError **error)
{
    uint32_t limit = search->query->limit;
    if (!search->query->step_ns || !limit || limit > SEARCH_MAX_IDS)
        return g_strdup("function_id");
    g_autoptr(Rows) rows = select_functions(search, "function_id", NULL, limit, error);
    g_autoptr(GString) sql = g_string_new("if(function_id IN (0");
    while (rows && rows_next(rows))
        g_string_append_printf(sql, ",%" PRIu64, read_function(rows).id);
    search->rest.limit = 0;
    return rows && rows_check(rows, error) ? g_strconcat(sql->str, "), function_id, 0)", NULL) : NULL;
}

bool search_functions(Search *search, GError **error)
{
    g_autofree char *id = choose_functions(search, error);
    g_autofree char *step = search->query->step_ns ? search_step(search, "since") : NULL;
    g_autoptr(Rows) rows = id ? select_functions(search, id, step, row_limit(search->query), error) : NULL;
    uint64_t count = 0;
    for (; rows && rows_next(rows); count++)
        search_want_frame(search, read_function(rows).id);
    if (!check_rows(search, rows, count, error) || !search_name_frames(search, error))
        return false;
    for (rows_rewind(rows); rows_next(rows);) {
        FunctionRow row = read_function(rows);
        reducer_add_function(search->reducer, search_frame(search, row.id), row.time_ns, row.self, row.total);
    }
    return true;
}

typedef struct {
    Entry entry;
    double priority;
    bool thinned;
} StackRow;

/* The first pass only says which frames are wanted. */
static StackRow read_stack(Search *search, Rows *rows, bool named)
{
    StackRow row = {.entry.tags = read_tags(search, rows)};
    row.entry.time_ns = rows_time(rows);
    row.entry.type = rows_u64(rows);
    row.entry.type = MIN(row.entry.type, SAMPLE_TYPE_COUNT);
    row.entry.detail = rows_text(rows);
    for (size_t depth = rows_length(rows); depth > 0 && !rows->failed; depth--) {
        uint64_t id = rows_u64(rows);
        if (named)
            row.entry.stack = reducer_push(search->reducer, row.entry.stack, search_frame(search, id));
        else
            search_want_frame(search, id);
    }
    row.entry.self = read_amount(rows);
    row.thinned = rows_u64(rows);
    row.priority = (double)rows_u64(rows);
    return row;
}

/* Priority sampling (Duffield, Lund and Thorup): a stack's priority is its count over a uniform random
 * number. If some are left out, one that stays counts as at least the highest priority among those. That
 * gives every function and every branch of the tree its true sum, on average. */
#define PRIORITY_SCALE 1024
#define PRIORITY                                                                                             \
    "toUInt64(sum(samples) * %d / ((cityHash64(%sat, detail, frames) %% 16777216 + 1) / 16777216))"

static Amount raise_to(Amount amount, double least, GRand *random)
{
    if ((double)amount.count >= least || !amount.count)
        return amount;
    uint64_t count = (uint64_t)(least + g_rand_double(random));
    return (Amount){count, amount.weight_ns / amount.count * count};
}

bool search_stacks(Search *search, bool cpu, GError **error)
{
    const Query *query = search->query;
    g_autofree char *tags = search_tag_columns(search), *step = search_step(search, "since");
    g_autofree char *from = search_from(search, stack_kind(query), NULL);
    g_autofree char *focus = search_focus_condition(search, error);
    uint32_t types = cpu ? 1 << SAMPLE_CPU : query->types & ~(1u << SAMPLE_CPU);
    g_autoptr(Rows) rows =
        focus
            ? clickhouse_select(search->http, error,
                                "SELECT %s%s AS at, type, detail, frames, sum(samples), sum(ns), "
                                "toUInt64(max(thinned)), " PRIORITY " AS priority %s%s AND bitTest(%u, type) "
                                "GROUP BY %sat, type, detail, frames ORDER BY priority DESC LIMIT %d",
                                tags, step, PRIORITY_SCALE, tags, from, focus, types, tags, MAX_STACKS + 1)
            : NULL;
    uint64_t count = 0;
    StackRow last = {0};
    for (; rows && rows_next(rows); count++) {
        last = read_stack(search, rows, false);
        note_thinning(search, last.thinned);
    }
    if (!rows || !rows_check(rows, error) || !search_name_frames(search, error))
        return false;
    double least = count > MAX_STACKS ? last.priority / PRIORITY_SCALE : 0;
    if (least > 0)
        profile_add_note(search->summary,
                         "there are too many stacks for one answer, so the figures of rare ones "
                         "are estimates; for exact ones, take a shorter period or one service");
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    rows_rewind(rows);
    for (uint64_t i = 0; i < MAX_STACKS && rows_next(rows); i++) {
        StackRow row = read_stack(search, rows, true);
        row.entry.self = raise_to(row.entry.self, least, random);
        reducer_add(search->reducer, &row.entry);
    }
    return true;
}

/* The condition for the longest pauses of each kind, from how many there are of each length. */
static char *choose_pauses(Search *search, const char *from, GError **error)
{
    g_autoptr(Rows) rows = clickhouse_select(search->http, error,
                                             "SELECT detail, " PAUSE_CLASS " AS class, count() %s "
                                             "GROUP BY detail, class ORDER BY detail, class DESC",
                                             from);
    g_autoptr(GString) sql = g_string_new("(pause_ns >= 0");
    g_autofree char *kind = NULL;
    for (uint64_t longer = 0; rows && rows_next(rows);) {
        const char *detail = rows_text(rows) ?: "";
        uint64_t class = rows_u64(rows), count = rows_u64(rows);
        if (g_strcmp0(kind, detail) != 0) {
            g_free(kind);
            kind = g_strdup(detail);
            longer = 0;
        }
        if (longer && longer + count > PAUSES_APART && longer != UINT32_MAX) {
            clickhouse_append_literal(g_string_append(sql, " AND (detail != "), detail);
            g_string_append_printf(sql, " OR " PAUSE_CLASS " > %" PRIu64 ")", class);
            profile_add_note(search->summary, NOTE_MERGED_PAUSES);
            longer = UINT32_MAX; /* this kind is settled */
        }
        longer += longer != UINT32_MAX ? count : 0;
    }
    return rows && rows_check(rows, error) ? g_strconcat(sql->str, ")", NULL) : NULL;
}

bool search_pauses(Search *search, GError **error)
{
    g_autofree char *from = search_from(search, KIND_PAUSES, PAUSE_ARRAYS);
    g_autofree char *apart = choose_pauses(search, from, error);
    g_autoptr(Rows) rows =
        apart
            ? clickhouse_select(
                  search->http, error,
                  "SELECT if(%s AS apart, pid, 0) AS its_pid, if(apart, comm, '') AS its_comm, "
                  "if(apart, program, '') AS its_program, if(apart, host, '') AS its_host, "
                  "toInt64(if(apart, pause_start, %" PRId64 " + toInt64(" PAUSE_CLASS "))) AS at, detail, "
                  "sum(pause_count), sum(pause_ns) %s GROUP BY its_pid, its_comm, its_program, its_host, at, "
                  "detail LIMIT %d",
                  apart, MAX(search->query->since_ns, search->summary->coverage.since_ns), from, MAX_ROWS)
            : NULL;
    uint64_t count = 0;
    for (; rows && rows_next(rows); count++) {
        Entry entry = {.tags = read_tags(search, rows), .type = SAMPLE_GC};
        entry.time_ns = rows_time(rows);
        entry.detail = rows_text(rows);
        entry.self = read_amount(rows);
        reducer_add(search->reducer, &entry);
    }
    return check_rows(search, rows, count, error);
}
