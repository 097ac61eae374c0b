/* Who reported, and for what time. */
#include "cli/fleet/search.h"

#include "cli/fleet/parcel.h"
#include "proto/sample_type.h"

#include <math.h>
#include <string.h>

/* Below this share of the period, averaged over the hosts, a note says that some are missing. */
#define WELL_COVERED 0.9

static void add_notes(Search *search, const char *const *notes)
{
    for (; *notes; notes++) {
        if (strstr(*notes, FRAME_NAME_PRUNED))
            profile_add_note(search->summary, "some history was coarsened before it was sent, so its rare "
                                              "stacks and their functions count as " FRAME_NAME_PRUNED);
        else if (!g_str_equal(*notes, NOTE_ESTIMATES) || search->query->types > 1 << SAMPLE_CPU)
            profile_add_note(search->summary, *notes);
    }
}

static bool read_windows(Search *search, GError **error)
{
    Coverage *coverage = &search->summary->coverage;
    g_autofree char *from = search_from(search, KIND_WINDOW, NULL);
    g_autoptr(Rows) rows = clickhouse_select(
        search->http, error,
        "SELECT uniqExact(store), min(since), max(until), max(until - since), sum(samples), sum(lost), "
        "minIf(hz, hz != 0), max(hz), groupUniqArrayArray(notes) %s",
        from);
    if (!rows || !rows_next(rows))
        return rows;
    coverage->hosts = rows_u64(rows);
    coverage->since_ns = rows_time(rows);
    coverage->until_ns = rows_time(rows);
    int64_t longest_ns = rows_time(rows);
    coverage->resolution_ns = MAX(parcel_floor(longest_ns + PARCEL_NS - 1), PARCEL_NS);
    coverage->taken = rows_u64(rows);
    coverage->lost = rows_u64(rows);
    uint64_t lowest_hz = rows_u64(rows);
    coverage->hz = lowest_hz == rows_u64(rows) ? lowest_hz : 0;
    add_notes(search, rows_texts(rows));
    return rows_check(rows, error);
}

static bool read_runs(Search *search, GError **error)
{
    Coverage *coverage = &search->summary->coverage;
    g_autofree char *from = search_from(search, KIND_WINDOW, "starts AS run_start, lengths AS run_ns");
    g_autoptr(Rows) rows = clickhouse_select(
        search->http, error,
        "SELECT run_start, run_ns, count(), sum(cpus) %s GROUP BY run_start, run_ns ORDER BY run_start",
        from);
    int64_t reached_ns = coverage->since_ns;
    double sampled_ns = 0, host_ns = 0, cpu_ns = 0;
    while (rows && rows_next(rows)) {
        int64_t start_ns = rows_time(rows), length_ns = rows_time(rows);
        host_ns += (double)length_ns * (double)rows_u64(rows);
        cpu_ns += (double)length_ns * (double)rows_u64(rows);
        profile_add_gap(search->summary, reached_ns, start_ns);
        sampled_ns += (double)MAX(start_ns + length_ns - MAX(reached_ns, start_ns), 0);
        reached_ns = MIN(MAX(reached_ns, start_ns + length_ns), TIME_MAX_NS);
    }
    profile_add_gap(search->summary, reached_ns, coverage->until_ns);
    double hosts = host_ns / MAX(sampled_ns, 1);
    coverage->cpus = (uint32_t)fmin(round(cpu_ns / MAX(sampled_ns, 1)), UINT32_MAX);
    if (hosts < WELL_COVERED * coverage->hosts) {
        g_autofree char *note = g_strdup_printf("some hosts reported only a part of this period: on average "
                                                "%.1f of the %u did; see `top --by host`",
                                                hosts, coverage->hosts);
        profile_add_note(search->summary, note);
    }
    return rows && rows_check(rows, error);
}

static bool read_selected(Search *search, GError **error)
{
    Amount *selected = &search->summary->coverage.selected;
    g_autofree char *from = search_from(search, KIND_TOTAL, NULL);
    g_autoptr(Rows) rows = clickhouse_select(search->http, error, "SELECT sum(samples), sum(ns) %s", from);
    if (rows && rows_next(rows)) {
        selected->count = rows_u64(rows);
        selected->weight_ns = rows_u64(rows);
    }
    return rows && rows_check(rows, error);
}

static void set_conditions(Search *search, int64_t since_ns, uint32_t selectors)
{
    search->first_slot_ns = parcel_floor(MAX(since_ns, 0));
    search_append_conditions(g_string_truncate(search->where, 0), search, selectors);
}

bool search_coverage(Search *search, GError **error)
{
    Coverage *coverage = &search->summary->coverage;
    set_conditions(search, search->query->since_ns - PARCEL_MAX_NS, 1 << SELECT_HOST);
    if (!read_windows(search, error))
        return false;
    if (!coverage->hosts) {
        coverage->since_ns = coverage->until_ns = 0;
        return true;
    }
    if (!read_runs(search, error))
        return false;
    set_conditions(search, coverage->since_ns, UINT32_MAX);
    return read_selected(search, error);
}
