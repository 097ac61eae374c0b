#include "daemon/server/recorder.h"

#include "daemon/model/clock.h"
#include "proto/builder.h"

struct Recorder {
    Profiler *profiler;
    Recording *recording;
    ProfileBuilder *builder;
};

/* So an array of frames is an array of their descriptions. */
G_STATIC_ASSERT(offsetof(Frame, info) == 0);

static void add(void *context, const Sample *sample)
{
    const Origin *origin = sample->origin;
    const Tags tags = {
        .pid = origin->pid,
        .tid = sample->tid,
        .comm = origin->comm,
        .thread = sample->thread,
        .program = origin->program,
        .service = origin->service,
        .unit = origin->unit,
        .container = origin->container,
        .labels = (const char *const *)origin->labels,
    };
    const BuilderSample entry = {
        .type = sample->type,
        .time_ns = sample->time_ns,
        .amount = {sample->count, sample->weight_ns},
        .detail = sample->detail,
        .tags = &tags,
        .frames = (const FrameInfo *const *)sample->frames,
        .depth = sample->depth,
    };
    profile_builder_add(((Recorder *)context)->builder, &entry);
}

static void lose(void *context, int64_t time_ns G_GNUC_UNUSED, uint64_t count)
{
    profile_builder_lose(((Recorder *)context)->builder, count);
}

Recorder *recorder_new(Profiler *profiler, const RecordingSettings *settings, unsigned cpus, GError **error)
{
    g_autoptr(Recorder) recorder = g_new0(Recorder, 1);
    recorder->profiler = profiler;
    recorder->builder = profile_builder_new(clock_now_ns(CLOCK_REALTIME), settings->hz, cpus);
    recorder->recording =
        profiler_start_recording(profiler, settings, (SampleSink){add, lose, recorder}, error);
    return recorder->recording ? g_steal_pointer(&recorder) : NULL;
}

void recorder_free(Recorder *recorder)
{
    if (!recorder)
        return;
    if (recorder->recording)
        profiler_stop_recording(recorder->profiler, recorder->recording);
    profile_builder_free(recorder->builder);
    g_free(recorder);
}

void recorder_forget_frames(Recorder *recorder)
{
    profile_builder_forget_frames(recorder->builder);
}

uint64_t recorder_samples(const Recorder *recorder)
{
    return profile_builder_samples(recorder->builder);
}

Profile *recorder_finish(Recorder *recorder)
{
    profiler_stop_recording(recorder->profiler, g_steal_pointer(&recorder->recording));
    return profile_builder_finish(recorder->builder, clock_now_ns(CLOCK_REALTIME));
}
