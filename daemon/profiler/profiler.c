#include "daemon/profiler/profiler.h"

#include "daemon/model/clock.h"
#include "daemon/profiler/events.h"
#include "proto/error.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>

#define BUSY_TICK_US 1000000
#define IDLE_TICK_US 4000000
#define TICK_ACCURACY_US 1000
/* Fewer samples than this in a tick, and the machine counts as idle. */
#define IDLE_SAMPLES 10
#define TICKS_PER_HOTPLUG_CHECK 2
#define TICKS_PER_TIDYING 30
#define TICKS_PER_AGEING 300
/* A process is still sampled for a while after its exit is reported, as the kernel takes it apart. */
#define AFTERLIFE_NS CLOCK_SECOND

struct Recording {
    unsigned stream;
};

struct Profiler {
    Pipeline pipeline;
    Capture *capture;
    sd_event_source *timer, *after_batch;
    uint64_t ticks;
    uint64_t samples_at_tick, samples_at_tidying;
    void (*on_tick)(void *context);
    void *tick_context;
};

#define FOR_EACH_PROCESS(profiler, process)                                                                  \
    GHashTableIter iterator;                                                                                 \
    g_hash_table_iter_init(&iterator, process_table_all((profiler)->pipeline.processes));                    \
    for (Process * process; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&process);)

static void report_losses(Profiler *profiler)
{
    Pipeline *pipeline = &profiler->pipeline;
    for (unsigned index = 0; index < ABI_STREAMS; index++) {
        const SampleSink *sink = &pipeline->streams[index].sink;
        uint64_t lost = sampler_take_lost(pipeline->world.sampler, index);
        pipeline->counters.lost += lost;
        if (lost && sink->lose)
            sink->lose(sink->context, clock_now_ns(CLOCK_REALTIME), lost);
    }
}

void profiler_flush(Profiler *profiler)
{
    capture_flush(profiler->capture);
    report_losses(profiler);
    probes_settle(profiler->pipeline.probes);
}

/* Gives back to the system what a burst of work has left free. */
static void tidy(Profiler *profiler)
{
    Pipeline *pipeline = &profiler->pipeline;
    if (pipeline->counters.samples - profiler->samples_at_tidying < IDLE_SAMPLES * TICKS_PER_TIDYING)
        return;
    profiler->samples_at_tidying = pipeline->counters.samples;
    malloc_trim(0);
}

/* Rare samples reach ever more functions. Without this, their names would pile up for days. */
static void age_names(Pipeline *pipeline)
{
    machine_names_age(stack_namer_machine_names(pipeline->namer));
    binary_cache_forget_names(pipeline->world.binaries);
}

static int on_timer(sd_event_source *source, uint64_t now_us G_GNUC_UNUSED, void *context)
{
    Profiler *profiler = context;
    Pipeline *pipeline = &profiler->pipeline;
    profiler_flush(profiler);
    process_table_reap(pipeline->processes, clock_now_ns(CLOCK_MONOTONIC) - AFTERLIFE_NS);
    binary_cache_trim(pipeline->world.binaries);
    sampler_age_sightings(pipeline->world.sampler);
    bool idle = pipeline->counters.samples - profiler->samples_at_tick < IDLE_SAMPLES;
    if (++profiler->ticks % TICKS_PER_HOTPLUG_CHECK == 0 || idle)
        capture_follow_hotplug(profiler->capture);
    if (profiler->on_tick)
        profiler->on_tick(profiler->tick_context);
    if (profiler->ticks % TICKS_PER_AGEING == 0)
        age_names(pipeline);
    if (profiler->ticks % TICKS_PER_TIDYING == 0)
        tidy(profiler);

    profiler->samples_at_tick = pipeline->counters.samples;
    sd_event_source_set_time_relative(source, idle ? IDLE_TICK_US : BUSY_TICK_US);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static int on_batch_done(sd_event_source *source G_GNUC_UNUSED, void *context)
{
    machine_names_work(stack_namer_machine_names(((Profiler *)context)->pipeline.namer));
    return 0;
}

void profiler_on_tick(Profiler *profiler, void (*tick)(void *context), void *context)
{
    profiler->on_tick = tick;
    profiler->tick_context = context;
}

static uint64_t period_of(unsigned hz)
{
    return CLOCK_SECOND / hz;
}

bool profiler_configure(Profiler *profiler, const ProfilerSettings *settings, GError **error)
{
    Pipeline *pipeline = &profiler->pipeline;
    PipelineStream *history = &pipeline->streams[ABI_STREAM_HISTORY];
    profiler_flush(profiler);
    uint64_t period_ns = period_of(settings->hz);
    if (period_ns != history->period_ns &&
        !capture_start_stream(profiler->capture, ABI_STREAM_HISTORY, period_ns, error))
        return false;
    history->period_ns = period_ns;
    pipeline->wants_probes = settings->probes;
    pipeline->is_registered = settings->is_registered;
    pipeline->registration_context = settings->context;
    process_table_set_labels(pipeline->processes, settings->labels);

    if (settings->introspect != pipeline->world.introspect) {
        pipeline->world.introspect = history->introspect = settings->introspect;
        FOR_EACH_PROCESS (profiler, process)
            if (process->watcher)
                subject_reset_runtime(process->watcher);
    }
    profiler_registration_changed(profiler);
    return true;
}

Profiler *profiler_new(sd_event *loop, FrameTable *frames, const ProfilerSettings *settings,
                       SampleSink history, GError **error)
{
    g_autoptr(Profiler) profiler = g_new0(Profiler, 1);
    profiler->capture = capture_new(loop, settings->buffer_hz, pipeline_handler(&profiler->pipeline), error);
    if (!profiler->capture)
        return NULL;
    pipeline_init(&profiler->pipeline, profiler->capture, frames);
    profiler->pipeline.streams[ABI_STREAM_HISTORY].sink = history;
    int result = sd_event_add_time_relative(loop, &profiler->timer, CLOCK_MONOTONIC, BUSY_TICK_US,
                                            TICK_ACCURACY_US, on_timer, profiler);
    if (result >= 0)
        result = sd_event_add_post(loop, &profiler->after_batch, on_batch_done, profiler);
    if (result >= 0 && !(profiler->pipeline.probes = probes_new(loop, profiler->capture)))
        result = -errno;
    if (result < 0) {
        error_set(error, "cannot set a timer: %s", g_strerror(-result));
        return NULL;
    }
    if (!profiler_configure(profiler, settings, error))
        return NULL;
    /* Loading the program parses the kernel's BTF, several megabytes of it. */
    malloc_trim(0);
    return g_steal_pointer(&profiler);
}

void profiler_free(Profiler *profiler)
{
    if (!profiler)
        return;
    sd_event_source_disable_unref(profiler->timer);
    sd_event_source_disable_unref(profiler->after_batch);
    pipeline_clear(&profiler->pipeline);
    capture_free(profiler->capture);
    g_free(profiler);
}

void profiler_registration_changed(Profiler *profiler)
{
    /* Working out an origin adopts no process, so the table holds still. */
    FOR_EACH_PROCESS (profiler, process)
        if (process->watcher)
            pipeline_reconsider(&profiler->pipeline, process->watcher);
}

static Process *live_process(Profiler *profiler, pid_t pid)
{
    profiler_flush(profiler);
    g_autoptr(Target) target = target_new(pid);
    size_t size = 0;
    g_autofree char *status = pid > 0 ? target_read_proc(target, "status", 1024, &size) : NULL;
    /* /proc answers for threads too. */
    const char *group = status ? strstr(status, "\nTgid:") : NULL,
               *own = status ? strstr(status, "\nPid:") : NULL;
    if (!group || !own || strtol(strchr(group, ':') + 1, NULL, 10) != strtol(strchr(own, ':') + 1, NULL, 10))
        return NULL;
    return process_table_get(profiler->pipeline.processes, pid);
}

Origin *profiler_find_process(Profiler *profiler, pid_t pid)
{
    Process *process = live_process(profiler, pid);
    return process ? process_table_origin(profiler->pipeline.processes, process) : NULL;
}

static void set_recorded(Pipeline *pipeline, Process *process, uint32_t recorded)
{
    Subject *subject = process->watcher;
    bool changed = recorded != process->recorded;
    process->recorded = recorded;
    if (subject && changed) {
        subject->is_stale = true;
        events_reconsider(pipeline, subject);
        subject_publish(subject);
    }
}

Recording *profiler_start_recording(Profiler *profiler, const RecordingSettings *settings, SampleSink sink,
                                    GError **error)
{
    Pipeline *pipeline = &profiler->pipeline;
    unsigned index = ABI_STREAM_HISTORY;
    while (index < ABI_STREAMS && pipeline->streams[index].sink.add)
        index++;
    if (index == ABI_STREAMS) {
        error_set(error, "%d recordings are running, which is the limit; wait for one to end",
                  ABI_STREAMS - 1);
        return NULL;
    }
    Process *root = live_process(profiler, settings->pid);
    if (!root) {
        error_set(error, "no such process: PID %d; `profctl ps` lists those that have been sampled",
                  settings->pid);
        return NULL;
    }
    PipelineStream stream = {sink, period_of(settings->hz), clock_now_ns(CLOCK_MONOTONIC),
                             settings->introspect, settings->code_heat};
    if (!capture_start_stream(profiler->capture, index, stream.period_ns, error))
        return NULL;
    pipeline->streams[index] = stream;

    root->recorded_after_exec |= settings->from_exec << index;
    FOR_EACH_PROCESS (profiler, process)
        if (!settings->from_exec && process_table_descends(pipeline->processes, process, root->pid))
            set_recorded(pipeline, process, process->recorded | 1u << index);
    if (!settings->from_exec)
        pipeline_open(pipeline, root);
    Recording *recording = g_new(Recording, 1);
    recording->stream = index;
    return recording;
}

void profiler_stop_recording(Profiler *profiler, Recording *recording)
{
    uint32_t others = ~(1u << recording->stream);
    capture_stop_stream(profiler->capture, recording->stream);
    profiler_flush(profiler);
    profiler->pipeline.streams[recording->stream] = (PipelineStream){0};
    FOR_EACH_PROCESS (profiler, process) {
        process->recorded_after_exec &= others;
        set_recorded(&profiler->pipeline, process, process->recorded & others);
    }
    g_free(recording);
}

Survey *profiler_start_survey(Profiler *profiler, pid_t pid, GError **error)
{
    Pipeline *pipeline = &profiler->pipeline;
    Process *process = live_process(profiler, pid);
    if (!process)
        error_set(error, "process %d has exited", pid);
    return process ? events_start_survey(pipeline, pipeline_open(pipeline, process), error) : NULL;
}

json_t *profiler_stop_survey(Profiler *profiler, Survey *survey)
{
    profiler_flush(profiler);
    return survey_finish(survey);
}

void profiler_visit_processes(Profiler *profiler, void (*visit)(void *context, const ProcessReport *report),
                              void *context)
{
    FOR_EACH_PROCESS (profiler, process)
        if (process->watcher)
            report_subject(process->watcher, visit, context);
    reports_visit(profiler->pipeline.exited, visit, context);
}

void profiler_visit_counters(Profiler *profiler,
                             void (*visit)(void *context, CounterGroup group, const char *name,
                                           uint64_t value),
                             void *context)
{
    const Pipeline *pipeline = &profiler->pipeline;
    const PipelineCounters *counters = &pipeline->counters;
    visit(context, COUNTER_LOST, "buffer_full", counters->lost);
    visit(context, COUNTER_CUT, "too_deep", counters->cut[WALK_TOO_DEEP]);
    visit(context, COUNTER_CUT, "stack_unreadable", counters->cut[WALK_UNREADABLE]);
    visit(context, COUNTER_CUT, "no_unwind_rule", counters->cut[WALK_NO_RULE]);
    visit(context, COUNTER_CUT, "runtime_frames_missing", counters->cut[WALK_WHOLE]);
    visit(context, COUNTER_CUT, "too_costly", counters->too_costly);
    visit(context, COUNTER_INFO, "samples", counters->samples);
    visit(context, COUNTER_INFO, "deferred", counters->deferred);
    visit(context, COUNTER_INFO, "event_gaps", counters->events_lost);
    visit(context, COUNTER_INFO, "processes", g_hash_table_size(process_table_all(pipeline->processes)));
    visit(context, COUNTER_INFO, "probed_processes", probes_count(pipeline->probes));
    visit(context, COUNTER_INFO, "probe_hits", counters->probe_hits);
    visit(context, COUNTER_INFO, "cpus", capture_online_cpus(profiler->capture));
    visit(context, COUNTER_INFO, "bpf_map_bytes", sampler_map_bytes(pipeline->world.sampler));
}
