#include "daemon/profiler/pipeline.h"

#include "daemon/model/clock.h"
#include "daemon/profiler/code_heat.h"
#include "daemon/profiler/events.h"

#include <string.h>

static void on_drop(void *context, Process *process)
{
    Pipeline *pipeline = context;
    reports_keep(pipeline->exited, process->watcher);
    subject_free(process->watcher);
}

void pipeline_init(Pipeline *pipeline, Capture *capture, FrameTable *frames)
{
    Sampler *sampler = capture_sampler(capture);
    pipeline->capture = capture;
    pipeline->world =
        (SubjectWorld){.frames = frames, .binaries = binary_cache_new(frames), .sampler = sampler};
    pipeline->world.owner = pipeline;
    pipeline->processes = process_table_new(on_drop, pipeline);
    pipeline->unwinder = unwinder_new(sampler_rules(sampler));
    pipeline->namer = stack_namer_new(frames, sampler);
    pipeline->exited = reports_new();
}

void pipeline_clear(Pipeline *pipeline)
{
    g_clear_pointer(&pipeline->processes, process_table_free);
    g_clear_pointer(&pipeline->probes, probes_free);
    g_clear_pointer(&pipeline->exited, reports_free);
    g_clear_pointer(&pipeline->namer, stack_namer_free);
    g_clear_pointer(&pipeline->unwinder, unwinder_free);
    g_clear_pointer(&pipeline->world.binaries, binary_cache_free);
}

static void add_listed_mapping(void *context, const MappedFile *file)
{
    Subject *subject = context;
    Maps *maps = &subject->process->maps;
    const Mapping *known = maps_find(maps, file->start);
    if (known && known->file.inode == file->inode && known->file.end >= file->end &&
        known->file.start - known->file.offset == file->start - file->offset)
        return;
    Mapping *mapping = maps_add(maps, file);
    if (mapping)
        subject_add_mapping(subject, mapping);
}

static void read_maps(Pipeline *pipeline, Subject *subject, uint64_t time_ns)
{
    Process *process = subject->process;
    g_autofree char *text = target_read_proc(process->target, "maps", MAPS_MAX_TEXT, NULL);
    if (text && !capture_foresees_replacement(pipeline->capture, process->pid))
        maps_parse(text, add_listed_mapping, subject);
    process->maps_are_whole = true;
    subject->maps_read_ns = time_ns;
}

/* Readies a process's mappings and files for a sample with a user stack. */
static void look_inside(Pipeline *pipeline, Subject *subject, const RawSample *sample)
{
    Process *process = subject->process;
    /* Code can also appear without an event: mremap sends none. */
    if (!process->maps_are_whole || (!maps_find(&process->maps, sample->user->top.pc) &&
                                     sample->head->time_ns > subject->maps_read_ns + CLOCK_SECOND))
        read_maps(pipeline, subject, sample->head->time_ns);
    if (!subject->is_open)
        subject_open_mappings(subject);
}

static void settle_registration(Pipeline *pipeline, Subject *subject)
{
    Origin *origin = process_table_origin(pipeline->processes, subject->process);
    bool registered =
        pipeline->is_registered(pipeline->registration_context, origin, subject->runtime_class != NULL);
    /* Whether it holds a runtime takes a look at its files, which the next sample will bring. */
    bool is_undecided = !registered && !subject->is_open &&
                        pipeline->is_registered(pipeline->registration_context, origin, true);
    registered |= is_undecided;
    subject->is_stale |= registered != subject->registered;
    subject->registered = registered;
    subject->registration_is_settled = true;
}

void pipeline_reconsider(Pipeline *pipeline, Subject *subject)
{
    if (!subject->image && !subject->is_open)
        return;
    settle_registration(pipeline, subject);
    events_reconsider(pipeline, subject);
    subject_publish(subject);
}

static Subject *subject_of(Pipeline *pipeline, Process *process)
{
    return process->watcher ? process->watcher : subject_new(&pipeline->world, process, NULL, 0);
}

Subject *pipeline_open(Pipeline *pipeline, Process *process)
{
    Subject *subject = subject_of(pipeline, process);
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (!process->maps_are_whole)
        read_maps(pipeline, subject, now_ns);
    if (!subject->is_open)
        subject_open_mappings(subject);
    subject_follow_runtime(subject, now_ns);
    pipeline_reconsider(pipeline, subject);
    return subject;
}

/* A child runs its parent's generated code, under the names that the parent gave it. */
static void inherit_names(Pipeline *pipeline, Process *child, uint64_t forked_ns)
{
    Process *parent = process_table_find(pipeline->processes, child->parent);
    for (guint i = 0; parent && !child->watcher && i < parent->maps.mappings->len; i++)
        if (maps_at(&parent->maps, i)->kind == MAPPING_GENERATED)
            subject_new(&pipeline->world, child, subject_of(pipeline, parent), forked_ns);
}

static bool on_event(void *context, const ProcessEvent *event)
{
    Pipeline *pipeline = context;
    pipeline->counters.events_lost += event->kind == PROCESS_EVENTS_LOST;
    if (event->kind == PROCESS_KERNEL_CODE)
        machine_names_note_kernel_code(stack_namer_machine_names(pipeline->namer), &event->file);
    Mapping *mapping = NULL;
    Process *process = process_table_apply(pipeline->processes, event, &mapping);
    if (process && event->kind == PROCESS_FORKED)
        inherit_names(pipeline, process, event->time_ns);
    Subject *subject = process ? process->watcher : NULL;
    if (!subject)
        return false;
    bool pressing = mapping && subject_add_mapping(subject, mapping);
    if (mapping && !subject->runtime)
        subject_follow_runtime(subject, event->time_ns);
    if (event->kind == PROCESS_RENAMED || !subject->registration_is_settled)
        pipeline_reconsider(pipeline, subject);
    events_reconsider(pipeline, subject);
    if (pressing)
        subject_publish(subject);
    return pressing;
}

/* An exec or a fork has gone unheard. */
static bool is_misknown(const Process *process, const RawSample *sample)
{
    const Subject *subject = process->watcher;
    return sample->user && subject && subject->image && subject->image != sample->head->image;
}

static Subject *subject_for(Pipeline *pipeline, const RawSample *sample)
{
    const struct record *head = sample->head;
    Process *process = process_table_get(pipeline->processes, (pid_t)head->pid);
    if (is_misknown(process, sample))
        process = process_table_readopt(pipeline->processes, process);
    if (!process->comm[0])
        memcpy(process->comm, head->thread, sizeof process->comm);
    Subject *subject = subject_of(pipeline, process);
    if (!subject->image && !(head->flags & RECORD_IN_EXEC)) {
        subject->image = head->image;
        /* /proc shows no arguments and no environment until the exec is over. */
        process_reread_origin(process);
    }
    if (!subject->registration_is_settled)
        settle_registration(pipeline, subject);
    if (sample->user && (subject->registered || process->recorded))
        look_inside(pipeline, subject, sample);
    if (!subject->registration_is_settled)
        settle_registration(pipeline, subject);
    /* Whichever stream this is: the kernel stops lending a child its parent's runtime once it is described.
     */
    if (subject->registered || process->recorded)
        subject_follow_runtime(subject, head->time_ns);
    return subject;
}

typedef struct {
    Subject *subject;
    Runtime *reader;
    JitMoment moment;
} CodeQuestion;

static uint64_t top_code_start(void *context, const Trace *trace)
{
    CodeQuestion *question = context;
    if (question->reader && question->reader->class->top_code_start)
        return question->reader->class->top_code_start(question->reader, trace);
    JitCode code;
    return subject_jit_code(question->subject, trace->top->pc, question->moment, &code) ? code.start : 0;
}

void pipeline_unwind(Pipeline *pipeline, Subject *subject, Runtime *reader, const RawSample *sample,
                     Trace *trace)
{
    CodeQuestion question = {
        .subject = subject,
        .reader = reader,
        .moment = {sample->head->time_ns, sample->user->perf_map_size},
    };
    UnwindScene scene = {
        .maps = &subject->process->maps,
        .memory = target_memory(subject->process->target),
        .runtime = &subject->described,
        .plain = subject->runtime && subject->runtime_class->unwinds_its_code,
        .irregular = subject->irregular,
        .top_code_start = top_code_start,
        .context = &question,
    };
    unwinder_run(pipeline->unwinder, &scene, sample, trace);
}

static NamedStack name_with_user_stack(Pipeline *pipeline, Subject *subject, const RawSample *sample)
{
    Runtime *reader = pipeline->streams[sample->head->stream].introspect ? subject_reader(subject) : NULL;
    Trace trace;
    pipeline_unwind(pipeline, subject, reader, sample, &trace);
    if (trace.depth > 0 && trace.end != WALK_TOO_DEEP &&
        (trace.frames[0].flags | trace.frames[trace.depth - 1].flags) & WALK_FRAME_GENERATED)
        subject_count_walk(subject, trace.end == WALK_WHOLE);

    /* Before naming, which is slow the first time: until then the kernel defers every sample. */
    subject_publish(subject);
    NamedStack stack = stack_namer_name(pipeline->namer, subject, reader, sample, &trace);
    pipeline->counters.deferred += sample->user->end == WALK_DEFERRED;
    pipeline->counters.cut[trace.end] += stack.is_cut;
    CodeHeat *heat = pipeline->streams[sample->head->stream].code_heat;
    if (heat)
        code_heat_add(heat,
                      (CodeSite){subject,
                                 reader,
                                 stack_namer_machine_names(pipeline->namer),
                                 {trace.time_ns, sample->user->perf_map_size},
                                 &trace,
                                 NULL},
                      stack);
    return stack;
}

static NamedStack name_sample(Pipeline *pipeline, Subject *subject, const RawSample *sample)
{
    if (!sample->user)
        return stack_namer_name(pipeline->namer, subject, NULL, sample, NULL);
    if (!allowance_begin(&subject->allowance, sample->head->time_ns)) {
        pipeline->counters.too_costly++;
        return stack_namer_name(pipeline->namer, subject, NULL, sample, &(Trace){.end = WALK_NO_RULE});
    }
    NamedStack stack = name_with_user_stack(pipeline, subject, sample);
    allowance_end(&subject->allowance);
    return stack;
}

static int64_t wall_time(Pipeline *pipeline, uint64_t time_ns)
{
    if (time_ns > pipeline->to_wall_read_ns) {
        pipeline->to_wall_ns = clock_to_wall_ns(CLOCK_MONOTONIC);
        pipeline->to_wall_read_ns = clock_now_ns(CLOCK_MONOTONIC);
    }
    return (int64_t)time_ns + pipeline->to_wall_ns;
}

static void deliver(Pipeline *pipeline, Subject *subject, const struct record *head, NamedStack stack)
{
    const PipelineStream *stream = &pipeline->streams[head->stream];
    g_autofree char *mended =
        g_utf8_validate(head->thread, -1, NULL) ? NULL : g_utf8_make_valid(head->thread, -1);
    Sample sample = {
        .type = SAMPLE_CPU,
        .time_ns = wall_time(pipeline, head->time_ns),
        .count = 1,
        .weight_ns = stream->period_ns,
        .origin = process_table_origin(pipeline->processes, subject->process),
        .tid = (int32_t)head->tid,
        .thread = mended ? mended : head->thread,
        .frames = stack.frames,
        .depth = stack.depth,
    };
    stream->sink.add(stream->sink.context, &sample);
    pipeline->counters.samples++;
    subject->samples++;
}

static void on_sample(void *context, const RawSample *sample)
{
    Pipeline *pipeline = context;
    const struct record *head = sample->head;
    const PipelineStream *stream = &pipeline->streams[head->stream];
    if (!stream->sink.add || head->time_ns < stream->started_ns)
        return;

    Subject *subject = subject_for(pipeline, sample);
    bool is_history = head->stream == ABI_STREAM_HISTORY;
    bool wanted = is_history ? subject->registered : subject->process->recorded >> head->stream & 1;
    if (head->flags & RECORD_EVENT) {
        events_take(pipeline, subject, sample);
    } else if (wanted && !(head->flags & RECORD_UNWANTED)) {
        NamedStack stack = name_sample(pipeline, subject, sample);
        subject->named += !stack.is_cut && !stack.has_unknown;
        deliver(pipeline, subject, head, stack);
    } else if (is_history) {
        deliver(pipeline, subject, head, stack_namer_unregistered(pipeline->namer));
    }
    events_reconsider(pipeline, subject);
    subject_publish(subject);
}

CaptureHandler pipeline_handler(Pipeline *pipeline)
{
    return (CaptureHandler){on_event, on_sample, pipeline};
}
