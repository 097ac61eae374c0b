/* The main thread's side of the store: cuts time into batches, and hands them and the queries on. */
#include "daemon/store/store.h"

#include "daemon/store/queries.h"

/* A window whose batch grows past this is saved in several. */
#define BATCH_MAX_BYTES(cpus) ((768U << 10) + MIN(cpus, 128) * (112U << 10))
/* Time without a sample is saved only this often, so that an idle machine's disk and writer rest. */
#define IDLE_BATCH_NS (30 * NS_PER_SECOND)
/* Longer silence, or a longer step back, is no delay: the machine slept, or its clock was set. */
#define MAX_SILENCE_NS (10 * NS_PER_SECOND)
#define MAX_LATENESS_NS (3 * NS_PER_SECOND)

struct Store {
    Writer *writer;
    Queries *queries;
    StoreSettings settings;
    Batch *batch;
    int64_t now_ns;        /* everything before this has been delivered */
    int64_t window_end_ns; /* where the batch's window ends at the latest */
};

static void enter_window(Store *store, int64_t time_ns)
{
    int64_t start = time_floor(time_ns, HISTORY_WINDOW_NS);
    store->batch->window_ns = MAX(store->batch->span.since_ns, start);
    store->window_end_ns = start + HISTORY_WINDOW_NS;
}

static void open_batch(Store *store, int64_t since_ns)
{
    store->batch = batch_new(since_ns);
    store->now_ns = since_ns;
    enter_window(store, since_ns);
}

static bool is_idle(const Batch *batch)
{
    return !batch->samples && !batch->lost;
}

/* Returns where the batch ends: late samples may be all that it has, and still need a moment to lie in. */
static int64_t close_batch(Store *store, int64_t until_ns)
{
    Batch *batch = g_steal_pointer(&store->batch);
    until_ns = MAX(until_ns, batch->window_ns + !is_idle(batch));
    batch->span.hz = store->settings.hz;
    batch->span.cpus = store->settings.cpus;
    batch_seal(batch, until_ns);
    if (until_ns > batch->span.since_ns)
        writer_save(store->writer, batch);
    else
        batch_free(batch);
    return until_ns;
}

static void cut(Store *store, int64_t time_ns)
{
    open_batch(store, close_batch(store, time_ns));
}

static void advance(Store *store, int64_t time_ns)
{
    time_ns = CLAMP(time_ns, 1, TIME_MAX_NS);
    if (time_ns > store->now_ns + MAX_SILENCE_NS || time_ns < store->now_ns - MAX_LATENESS_NS) {
        close_batch(store, store->now_ns);
        open_batch(store, time_ns);
    } else if (time_ns >= store->window_end_ns) {
        if (!is_idle(store->batch))
            cut(store, store->window_end_ns);
        else if (time_ns - store->batch->span.since_ns >= IDLE_BATCH_NS)
            cut(store, time_floor(time_ns, HISTORY_WINDOW_NS));
        enter_window(store, time_ns);
    }
    store->now_ns = MAX(store->now_ns, time_ns);
}

/* Only a CPU sample can tell that the clock went back: an event may carry the time at which it began. */
static void add_sample(void *context, const Sample *sample)
{
    Store *store = context;
    if (!sample->count)
        return;
    advance(store, sample->type == SAMPLE_CPU ? sample->time_ns : MAX(sample->time_ns, store->now_ns));
    batch_add(store->batch, sample);
    if (batch_bytes(store->batch) > BATCH_MAX_BYTES(store->settings.cpus))
        cut(store, store->now_ns);
}

static void lose_samples(void *context, int64_t time_ns, uint64_t count)
{
    Store *store = context;
    advance(store, MAX(time_ns, store->now_ns));
    store->batch->lost += count;
}

Store *store_open(sd_event *loop, const char *directory, const StoreSettings *settings, int64_t now_ns,
                  GError **error)
{
    g_autoptr(Store) store = g_new0(Store, 1);
    store->settings = *settings;
    if (!(store->writer = writer_open(directory, settings, error)) ||
        !(store->queries = queries_new(loop, store->writer, error)))
        return NULL;
    open_batch(store, CLAMP(now_ns, 1, TIME_MAX_NS));
    return g_steal_pointer(&store);
}

void store_close(Store *store)
{
    if (!store)
        return;
    if (store->batch)
        close_batch(store, store->now_ns);
    queries_free(store->queries);
    writer_close(store->writer);
    g_free(store);
}

void store_configure(Store *store, const StoreSettings *settings)
{
    writer_configure(store->writer, settings);
    cut(store, store->now_ns);
    store->settings = *settings;
}

SampleSink store_sink(Store *store)
{
    return (SampleSink){add_sample, lose_samples, store};
}

void store_tick(Store *store, int64_t now_ns)
{
    writer_reclaim(store->writer);
    advance(store, now_ns);
}

/* Cutting the window here gives the query the newest samples, and keeps later ones out of its period for
 * good. */
StoreQuery *store_query(Store *store, const Query *query, StoreAnswer *answer, void *context)
{
    if (!query->until_ns || query->until_ns > store->batch->span.since_ns)
        cut(store, store->now_ns);
    return queries_add(store->queries, query, store->now_ns, answer, context);
}

void store_settle(Store *store)
{
    writer_settle(store->writer);
}

StoreHealth store_health(Store *store)
{
    return writer_health(store->writer);
}
