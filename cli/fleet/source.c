/* The fleet as a source of answers. */
#include "cli/source.h"

#include "cli/fleet/parcel.h"
#include "cli/fleet/search.h"
#include "proto/error.h"
#include "proto/sample_type.h"

#include <string.h>

#define PATIENCE_SECONDS 600

typedef struct {
    Source source;
    Http *http;
    GMutex busy; /* the live view asks from threads */
} FleetSource;

static bool search_samples(Search *search, GError **error)
{
    const Query *query = search->query;
    bool cpu = query_wants_type(query, SAMPLE_CPU), events = query->types > 1 << SAMPLE_CPU;
    if (query->types == 1 << SAMPLE_GC && query->group == GROUP_PROCESS && !query->focus &&
        query->step_ns == QUERY_EXACT_TIMES)
        return search_pauses(search, error);
    if (query->group >= GROUP_PROCESS && !events) {
        search->rest.focus = NULL; /* these rows come without stacks */
        return search_totals(search, error);
    }
    if (!query_needs_stacks(query) && !events && !query->select[SELECT_PID])
        return search_functions(search, error);
    return (!cpu || search_stacks(search, true, error)) && (!events || search_stacks(search, false, error));
}

static Profile *finish(Search *search)
{
    Profile *answer = reducer_finish(search->reducer);
    Coverage own = answer->coverage, *summary = &search->summary->coverage;
    answer->coverage = *summary;
    answer->coverage.focused = search->query->focus ? own.focused : summary->selected;
    memcpy(answer->coverage.marked, own.marked, sizeof own.marked);
    *summary = own;
    for (guint i = 0; i < own.notes->len; i++)
        profile_add_note(answer, own.notes->pdata[i]);
    return answer;
}

static Profile *query_fleet(Source *source, const Query *query, GError **error)
{
    FleetSource *fleet = (FleetSource *)source;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&fleet->busy);
    g_autoptr(Profile) summary = profile_new();
    g_autoptr(GString) where = g_string_new(NULL);
    Search search = {fleet->http, query, *query, .summary = summary, .where = where};
    memset(search.rest.select, 0, sizeof search.rest.select);
    g_autoptr(Reducer) reducer = reducer_new(&search.rest);
    search.reducer = reducer;
    intern_init(&search.frame_ids, sizeof(NamedFrame), sizeof(uint64_t));
    g_autoptr(GError) cause = NULL;
    bool done =
        search_coverage(&search, &cause) && (!summary->coverage.hosts || search_samples(&search, &cause));
    intern_clear(&search.frame_ids);
    if (clickhouse_lacks_tables(cause))
        error_set(error, "nothing has been sent to %s yet; run `profctl push` on the hosts", source->name);
    else if (!done)
        g_propagate_error(error, g_steal_pointer(&cause));
    return done ? finish(&search) : NULL;
}

static void free_fleet(Source *source)
{
    FleetSource *fleet = (FleetSource *)source;
    http_free(fleet->http);
    g_mutex_clear(&fleet->busy);
    g_free(fleet);
}

Source *source_new_fleet(const char *url, const char *credentials_file, const char *ca_file, GError **error)
{
    g_autoptr(Endpoint) endpoint = endpoint_open(url, credentials_file, ca_file, error);
    if (endpoint && endpoint->engine != ENGINE_CLICKHOUSE) {
        error_set_usage(error, "profctl reads a fleet from ClickHouse only; for Pyroscope, use Grafana");
        return NULL;
    }
    Http *http = endpoint ? http_new(g_steal_pointer(&endpoint), PATIENCE_SECONDS, error) : NULL;
    if (!http)
        return NULL;
    FleetSource *fleet = g_new0(FleetSource, 1);
    fleet->source = (Source){.query = query_fleet,
                             .free = free_fleet,
                             .name = http_endpoint(http)->name,
                             .live = true,
                             .fleet = true,
                             .step_ns = PARCEL_NS};
    fleet->http = http;
    g_mutex_init(&fleet->busy);
    return &fleet->source;
}
