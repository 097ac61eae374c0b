/* store_week RECORDING.pprof DIRECTORY: builds a week of a busy host at the default settings, then times and
 * checks queries on it. Exits 1 if a total is wrong, a period is missing or the cap was passed.
 *
 * All 3.8 billion samples would take hours, so only the first hour and the last 27 minutes go through the
 * sink. The time between is filled with copies of the first hour's minutes, as the store had summed them up
 * and pruned them; its own upkeep then treats them like any others. No window is longer than an hour, so none
 * holds the same minute twice, and the copying makes no window smaller. It does make the table of names
 * smaller than a real week's, in which deploys bring new names. */
#include "daemon/store/upkeep.h"
#include "proto/pprof.h"
#include "tests/bench/store_host.h"
#include "tests/bench/store_replay.h"

#include <stdio.h>

#define MINUTES 60
#define COPIES 167
#define LAST_SECONDS 1620
#define MEASURED_SECONDS 600
#define REPEATS 5
#define MIB (1024.0 * 1024)

typedef struct {
    Window window;
    GBytes *blob;
} Minute;

static double per_sample_us(int64_t spent_ns, unsigned seconds)
{
    return spent_ns / 1000.0 / seconds / STORE_HOST_HZ / STORE_HOST_CORES;
}

static void commit(Upkeep *upkeep)
{
    g_autoptr(GError) error = NULL;
    names_save(upkeep->names);
    db_commit(upkeep->db, &error);
    g_assert_no_error(error);
    names_saved(upkeep->names);
}

static GArray *read_minutes(Upkeep *upkeep)
{
    for (bool more = true; more; commit(upkeep)) {
        db_begin(upkeep->db);
        more = upkeep_coarsen_stacks(upkeep, 0, true);
    }
    GArray *minutes = g_array_new(FALSE, FALSE, sizeof(Minute));
    g_autoptr(Rows) rows =
        db_select(upkeep->db,
                  "SELECT part, since, until, losses, data FROM windows JOIN blob USING (id) "
                  "WHERE level = 1 ORDER BY since",
                  BIND_NONE);
    while (db_next(upkeep->db, rows)) {
        Minute minute = {.window = {.part = sqlite3_column_int(rows, 0),
                                    .level = 1,
                                    .since_ns = sqlite3_column_int64(rows, 1),
                                    .until_ns = sqlite3_column_int64(rows, 2),
                                    .losses = sqlite3_column_int(rows, 3)}};
        const void *data = sqlite3_column_blob(rows, 4);
        minute.blob = g_bytes_new(data, sqlite3_column_bytes(rows, 4));
        g_array_append_val(minutes, minute);
    }
    return minutes;
}

/* Returns the largest size on disk. */
static uint64_t copy_hour(Upkeep *upkeep, const GArray *minutes, int64_t shift_ns)
{
    uint64_t peak = 0;
    for (guint next = 0; next < minutes->len;) {
        Span span = {upkeep->now_ns, upkeep->now_ns + NS_PER_MINUTE, STORE_HOST_HZ, STORE_HOST_CORES};
        db_begin(upkeep->db);
        spans_add(upkeep->db, &span, NS_PER_DAY);
        for (; next < minutes->len; next++) {
            Minute minute = g_array_index(minutes, Minute, next);
            minute.window.since_ns += shift_ns;
            minute.window.until_ns += shift_ns;
            if (minute.window.since_ns >= span.until_ns)
                break;
            window_insert(upkeep->db, &minute.window, minute.blob);
        }
        commit(upkeep);
        upkeep->now_ns = span.until_ns;
        g_autoptr(GError) error = NULL;
        while (upkeep_step(upkeep, &error) != UPKEEP_DONE) {
            g_assert_no_error(error);
            peak = MAX(peak, db_file_bytes(upkeep->db));
        }
    }
    return peak;
}

static uint64_t fill_week(History *history)
{
    g_autoptr(Db) db = db_open(history->directory, NULL);
    Upkeep upkeep = {db,
                     names_new(db),
                     blob_compressor_new(),
                     ZSTD_createDCtx(),
                     history->settings,
                     .now_ns = history->now_ns};
    db_run(db, "PRAGMA synchronous = OFF", BIND_NONE);
    g_autoptr(GArray) minutes = read_minutes(&upkeep);
    uint64_t peak = 0;
    for (unsigned copy = 1; copy <= COPIES; copy++) {
        uint64_t bytes = copy_hour(&upkeep, minutes, copy * NS_PER_HOUR);
        peak = MAX(peak, bytes);
    }
    history->now_ns = upkeep.now_ns;
    for (guint i = 0; i < minutes->len; i++)
        g_bytes_unref(g_array_index(minutes, Minute, i).blob);
    names_free(upkeep.names);
    ZSTD_freeCCtx(upkeep.compressor);
    ZSTD_freeDCtx(upkeep.decompressor);
    return peak;
}

static void print_tiers(History *history)
{
    static const char *const parts[PART_COUNT] = {"totals", "functions", "stacks"};
    g_autoptr(Db) db = db_open(history->directory, NULL);
    g_autoptr(Rows) rows =
        db_select(db, "SELECT part, level, sum(bytes), sum(until - since) FROM windows GROUP BY part, level",
                  BIND_NONE);
    while (db_next(db, rows))
        printf("%-10s in windows of %4.0f s: %5.1f hours, %5.1f MiB\n", parts[sqlite3_column_int(rows, 0)],
               (double)level_length(sqlite3_column_int(rows, 1)) / NS_PER_SECOND,
               sqlite3_column_double(rows, 3) / NS_PER_HOUR, sqlite3_column_double(rows, 2) / MIB);
}

/* The period ends `ago_ns` before now. Prints the best of a few runs: the file is then in the page cache. */
static void time_query(History *history, const char *title, int64_t length_ns, int64_t ago_ns, Query query)
{
    query.until_ns = history->now_ns - ago_ns;
    query.since_ns = query.until_ns - length_ns;
    int64_t wall = INT64_MAX, cpu = INT64_MAX;
    g_autoptr(Profile) answer = NULL;
    for (unsigned run = 0; run < REPEATS && (run == 0 || cpu < NS_PER_SECOND); run++) {
        int64_t wall_start = clock_ns(CLOCK_MONOTONIC), cpu_start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        profile_free(answer);
        answer = history_ask(history, query);
        int64_t wall_spent = clock_ns(CLOCK_MONOTONIC) - wall_start;
        int64_t cpu_spent = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_start;
        wall = MIN(wall, wall_spent);
        cpu = MIN(cpu, cpu_spent);
    }
    const Coverage *coverage = &answer->coverage;
    printf("%-34s %7.1f ms CPU, %7.1f ms wall; covers %6.0f s, %7u entries\n", title, cpu / 1e6, wall / 1e6,
           (double)(coverage->until_ns - coverage->since_ns) / NS_PER_SECOND, answer->entries.count);
}

static void time_queries(History *history)
{
    const int64_t five_minutes = 5 * NS_PER_MINUTE, odd = SECONDS(1637); /* on no window's end */
    Query top = {.group = GROUP_FUNCTION, .limit = 30};
    time_query(history, "top, last 5 minutes", five_minutes, SECONDS(27), top);
    time_query(history, "top, 5 minutes 6 hours ago", five_minutes, 6 * NS_PER_HOUR + odd, top);
    time_query(history, "top, 5 minutes 30 hours ago", five_minutes, 30 * NS_PER_HOUR + odd, top);
    time_query(history, "top, 5 minutes 6 days ago", five_minutes, 6 * NS_PER_DAY + odd, top);
    time_query(history, "top, last 24 hours", NS_PER_DAY, SECONDS(27), top);
    time_query(history, "top, the week", 7 * NS_PER_DAY, 0, top);
    time_query(history, "top with all rows, last 5 minutes", five_minutes, SECONDS(27),
               (Query){.group = GROUP_FUNCTION});
    time_query(history, "top by process, last 24 hours", NS_PER_DAY, 0,
               (Query){.group = GROUP_PROCESS, .limit = 30});
    time_query(history, "timeline by service, last 24 hours", NS_PER_DAY, 0,
               (Query){.group = GROUP_SERVICE, .step_ns = 10 * NS_PER_MINUTE});
    Query stacks = {.select[SELECT_SERVICE] = VALUES("service-1"), .limit = 100000};
    time_query(history, "a service's stacks, last 5 minutes", five_minutes, 0, stacks);
    time_query(history, "the same 6 hours ago", five_minutes, 6 * NS_PER_HOUR, stacks);
    time_query(history, "all stacks, last 24 hours", NS_PER_DAY, 0, (Query){.limit = 100000});
}

static bool check_week(History *history, const StoreHost *host, uint64_t peak)
{
    g_autoptr(Profile) functions = history_ask(history, (Query){.group = GROUP_FUNCTION});
    g_autoptr(Profile) processes = history_ask(history, (Query){.group = GROUP_PROCESS});
    const Coverage *coverage = &functions->coverage;
    uint64_t bytes = store_health(history->store).bytes;
    printf("%.1f hours, %u gaps, %.2f billion samples: %.0f MiB now, %.0f MiB at most\n",
           (double)(coverage->until_ns - coverage->since_ns) / NS_PER_HOUR, coverage->gaps->len,
           coverage->selected.count / 1e9, bytes / MIB, MAX(bytes, peak) / MIB);
    unsigned wrong =
        store_host_check_functions(host, functions) + store_host_check_processes(host, processes);
    return !wrong && coverage->since_ns == AT(0) && !coverage->gaps->len &&
           MAX(bytes, peak) <= history->settings.max_bytes;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: store_week RECORDING.pprof DIRECTORY\n");
        return 2;
    }
    setlinebuf(stdout);
    g_autoptr(GError) error = NULL;
    g_autofree char *bytes = NULL;
    gsize size = 0;
    g_autoptr(Profile) recording =
        g_file_get_contents(argv[1], &bytes, &size, &error) ? pprof_decode(bytes, size, &error) : NULL;
    if (!recording) {
        fprintf(stderr, "store_week: %s\n", error->message);
        return 1;
    }
    g_autoptr(StoreStacks) stacks = store_stacks_new(recording);
    store_stacks_compare(stacks);
    store_replay(recording, stacks, argv[2]);

    g_autoptr(History) history = history_new_in(argv[2]);
    history->settings.hz = STORE_HOST_HZ;
    history->settings.cpus = STORE_HOST_CORES;
    g_autoptr(StoreHost) host = store_host_new(history, recording, stacks);
    history_open(history);
    int64_t spent = store_host_run(host, MINUTES * 60, 1 + COPIES);
    printf("with room to spare: %.2f us and %.1f bytes a sample\n", per_sample_us(spent, MINUTES * 60),
           store_health(history->store).bytes / (MINUTES * 60.0 * STORE_HOST_HZ * STORE_HOST_CORES));
    history_close(history);

    uint64_t peak = fill_week(history);
    history_open(history);
    store_host_run(host, LAST_SECONDS - MEASURED_SECONDS, 1);
    spent = store_host_run(host, MEASURED_SECONDS, 1);
    printf("at the cap: %.2f us a sample\n", per_sample_us(spent, MEASURED_SECONDS));

    bool good = check_week(history, host, peak);
    time_queries(history);
    history_close(history);
    print_tiers(history);
    return !good;
}
