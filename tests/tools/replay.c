/* replay SECONDS STATE-DIR
 *
 * Captures the samples of whatever runs for SECONDS, then feeds them through the daemon's pipeline and store
 * again and again, as fast as one core can, and prints that rate in samples per CPU second. The processes
 * that were sampled must live on meanwhile. */
#include "daemon/capture/perf_event.h"
#include "daemon/model/clock.h"
#include "daemon/profiler/pipeline.h"
#include "daemon/store/store.h"

#include <stdio.h>

#define HZ 997
#define REPLAY_CPU_NS (3 * CLOCK_SECOND)
/* The replay's clock runs as on a host with this many busy cores at 99 Hz. */
#define CORES 512
#define SAMPLES_PER_SECOND (CORES * 99)

typedef struct {
    Pipeline pipeline;
    GPtrArray *records;
    SampleSink history;
    int64_t replay_ns; /* 0 while capturing */
} Replay;

static bool everyone(void *context G_GNUC_UNUSED, const Origin *origin G_GNUC_UNUSED,
                     bool interpreted G_GNUC_UNUSED)
{
    return true;
}

static bool on_event(void *context, const ProcessEvent *event)
{
    CaptureHandler handler = pipeline_handler(&((Replay *)context)->pipeline);
    return handler.on_event(handler.context, event);
}

static void on_sample(void *context, const RawSample *sample)
{
    Replay *replay = context;
    CaptureHandler handler = pipeline_handler(&replay->pipeline);
    handler.on_sample(handler.context, sample);
    if (!replay->replay_ns && sample->user)
        g_ptr_array_add(replay->records, g_bytes_new(sample->head, sample->stack + sample->user->stack_size -
                                                                       (const __u8 *)sample->head));
}

static void store_sample(void *context, const Sample *sample)
{
    Replay *replay = context;
    Sample moved = *sample;
    moved.time_ns = replay->replay_ns ? replay->replay_ns : sample->time_ns;
    replay->history.add(replay->history.context, &moved);
}

static double replay_rate(Replay *replay, Store *store)
{
    replay->replay_ns = clock_now_ns(CLOCK_REALTIME);
    int64_t start_ns = clock_now_ns(CLOCK_PROCESS_CPUTIME_ID);
    uint64_t count = 0;
    do {
        for (unsigned i = 0; i < SAMPLES_PER_SECOND; i++, count++) {
            size_t size = 0;
            const void *bytes = g_bytes_get_data(replay->records->pdata[count % replay->records->len], &size);
            RawSample sample;
            if (raw_sample_parse(&sample, bytes, size))
                on_sample(replay, &sample);
            replay->replay_ns += CLOCK_SECOND / SAMPLES_PER_SECOND;
        }
        store_tick(store, replay->replay_ns);
        store_settle(store);
    } while (clock_now_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns < REPLAY_CPU_NS);
    return (double)count * CLOCK_SECOND / (double)(clock_now_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns);
}

static void insist(bool succeeded, GError *const *error)
{
    if (succeeded)
        return;
    fprintf(stderr, "replay: %s\n",
            *error ? (*error)->message : "usage: replay SECONDS STATE-DIR, beside a busy process");
    exit(1);
}

int main(int argc, char **argv)
{
    static Replay replay;
    GError *error = NULL;
    sd_event *loop = NULL;
    insist(argc == 3 && perf_event_start_helper(&error) >= 0 && sd_event_new(&loop) >= 0, &error);
    StoreSettings settings = {INT64_MAX / 2, UINT64_C(1) << 30, HZ, CORES};
    Store *store = store_open(loop, argv[2], &settings, clock_now_ns(CLOCK_REALTIME), &error);
    Capture *capture =
        store ? capture_new(loop, HZ, (CaptureHandler){on_event, on_sample, &replay}, &error) : NULL;
    insist(capture, &error);

    replay.records = g_ptr_array_new();
    replay.history = store_sink(store);
    pipeline_init(&replay.pipeline, capture, frame_table_new());
    replay.pipeline.world.introspect = true;
    replay.pipeline.is_registered = everyone;
    replay.pipeline.streams[ABI_STREAM_HISTORY] = (PipelineStream){
        .sink = {store_sample, NULL, &replay}, .period_ns = CLOCK_SECOND / HZ, .introspect = true};
    insist(capture_start_stream(capture, ABI_STREAM_HISTORY, CLOCK_SECOND / HZ, &error), &error);
    for (int64_t end_ns = clock_now_ns(CLOCK_MONOTONIC) + strtol(argv[1], NULL, 10) * CLOCK_SECOND;
         clock_now_ns(CLOCK_MONOTONIC) < end_ns; store_tick(store, clock_now_ns(CLOCK_REALTIME)))
        sd_event_run(loop, G_USEC_PER_SEC);
    capture_stop_stream(capture, ABI_STREAM_HISTORY);
    capture_flush(capture);
    insist(replay.records->len > 0, &error);

    printf("%.0f\n", replay_rate(&replay, store));
    store_close(store);
    return 0;
}
