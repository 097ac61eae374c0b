#include "daemon/profiler/events.h"

#include "daemon/model/clock.h"
#include "proto/error.h"

#define FRAME_NAME_NO_SCRIPT "[no script running]"

/* A bit for each stream that takes the process's events. */
static uint32_t streams_of(const Pipeline *pipeline, const Subject *subject)
{
    uint32_t streams = subject->process->recorded | (uint32_t)subject->registered << ABI_STREAM_HISTORY;
    for (unsigned index = 0; streams >> index; index++)
        if (!pipeline->streams[index].introspect)
            streams &= ~(1U << index);
    return streams;
}

static void deliver(void *context, const Sample *event)
{
    Subject *subject = context;
    Pipeline *pipeline = subject->world->owner;
    Sample sample = *event;
    sample.origin = process_table_origin(pipeline->processes, subject->process);
    uint32_t streams = streams_of(pipeline, subject);
    for (unsigned index = 0; streams >> index; index++)
        if (streams >> index & 1)
            pipeline->streams[index].sink.add(pipeline->streams[index].sink.context, &sample);
}

static ProbeWish wish_for(const Pipeline *pipeline, const Subject *subject)
{
    if (!pipeline->wants_probes || !subject_reader(subject) || subject->process->exited_ns)
        return PROBES_UNWANTED;
    uint32_t streams = streams_of(pipeline, subject);
    return streams & ~(1U << ABI_STREAM_HISTORY) ? PROBES_AT_ONCE
           : streams                             ? PROBES_IF_IT_LASTS
                                                 : PROBES_UNWANTED;
}

void events_reconsider(Pipeline *pipeline, Subject *subject)
{
    if (!subject->runtime_class || !subject->runtime_class->probes)
        return;
    ProbeWish wish = wish_for(pipeline, subject);
    if (!subject->probes && wish != PROBES_UNWANTED) {
        ProbeTarget target = {
            .class = subject->runtime_class->probes,
            .home = &subject->home,
            .maps = &subject->process->maps,
            .started_ns = subject->process->program_started_ns,
            .sink = {.add = deliver, .context = subject},
        };
        subject->probes = probe_set_new(pipeline->probes, &target);
        /* So that the kernel knows the traps before the first is set, if it has sampled the process yet. */
        subject->is_stale = true;
        subject_publish(subject);
    }
    if (subject->probes)
        probe_set_wish(subject->probes, wish);
}

/* A pause is the doing of the script that was running, not of the collector's own frames. */
static uint32_t first_script_frame(NamedStack stack)
{
    uint32_t first = 0;
    while (first < stack.depth && stack.frames[first]->info.kind != FRAME_SCRIPT &&
           stack.frames[first]->info.kind != FRAME_MARKER)
        first++;
    return first;
}

/* The event's own frames, then its callers. The caller frees them. */
static Frame **name_event(Pipeline *pipeline, Subject *subject, const RawSample *sample, Trace trace,
                          const RuntimeEvent *event, uint32_t *depth)
{
    if (event->depth > 0 && trace.depth > 0) {
        trace.frames++;
        trace.depth--;
    }
    NamedStack stack = stack_namer_name(pipeline->namer, subject, subject_reader(subject), sample, &trace);
    uint32_t first = event->type == SAMPLE_GC ? first_script_frame(stack) : 0;
    *depth = event->depth + stack.depth - first;
    Frame **frames = g_new(Frame *, *depth + 1);
    memcpy(frames, event->frames, event->depth * sizeof(Frame *));
    memcpy(frames + event->depth, stack.frames + first, (stack.depth - first) * sizeof(Frame *));
    if (*depth == 0)
        frames[(*depth)++] = frame_table_intern(
            pipeline->world.frames, &(FrameInfo){.name = FRAME_NAME_NO_SCRIPT, .kind = FRAME_MARKER});
    return frames;
}

static void take_event(Pipeline *pipeline, Subject *subject, const RawSample *sample, ProbeKind kind,
                       const struct probe_hit *hit)
{
    Runtime *reader = subject_reader(subject);
    if (!reader)
        return;
    Trace trace;
    pipeline_unwind(pipeline, subject, reader, sample, &trace);
    RuntimeEvent event = {0};
    if (!reader->class->probes->read_event(reader, kind, hit, &trace, &event))
        return;

    g_autofree char *thread = g_utf8_make_valid(sample->head->thread, -1);
    Sample named = {
        .type = event.type,
        .time_ns = (int64_t)sample->head->time_ns + clock_to_wall_ns(CLOCK_MONOTONIC),
        .count = 1,
        .weight_ns = event.weight_ns,
        .detail = event.detail,
        .tid = (int32_t)sample->head->tid,
        .thread = thread,
    };
    g_autofree Frame **frames = name_event(pipeline, subject, sample, trace, &event, &named.depth);
    named.frames = frames;
    deliver(subject, &named);
    probe_set_note_event(subject->probes, kind, hit, &named);
}

void events_take(Pipeline *pipeline, Subject *subject, const RawSample *sample)
{
    const struct probe_hit *hit = (const struct probe_hit *)sample->kernel;
    ProbeKind kind;
    if (!subject->probes || !probe_set_kind_of(subject->probes, hit, &kind))
        return;
    pipeline->counters.probe_hits++;
    if (kind == PROBE_SURVEY) {
        probe_set_note_survey(subject->probes, sample->notes, sample->user->note_count);
        return;
    }
    /* The hit is no kernel stack. And the top needs no check: it is a function's entry, or a call. */
    struct record head = *sample->head;
    RawSample plain = *sample;
    head.kernel_depth = 0;
    plain.head = &head;
    plain.top = NULL;
    take_event(pipeline, subject, &plain, kind, hit);
}

static const char *obstacle(const Pipeline *pipeline, const Subject *subject)
{
    if (!pipeline->wants_probes)
        return "profd runs with --no-probes";
    if (!pipeline->world.introspect)
        return "profd runs with --no-introspect";
    if (!subject->runtime_class || !subject->runtime_class->probes)
        return "it does not run Node.js";
    if (!subject_reader(subject))
        return subject->runtime_problem ?: "its runtime is still starting";
    if (wish_for(pipeline, subject) == PROBES_UNWANTED)
        return "it is not registered; see `profctl register`";
    return NULL;
}

Survey *events_start_survey(Pipeline *pipeline, Subject *subject, GError **error)
{
    const char *cause = obstacle(pipeline, subject);
    if (cause)
        error_set(error, "%s", cause);
    Survey *survey = cause ? NULL : survey_start(subject->probes, error);
    if (!survey)
        g_prefix_error(error, "cannot watch the allocation sites of process %d: ", subject->process->pid);
    return survey;
}
