#include "daemon/runtimes/v8/events.h"

#include "daemon/runtimes/v8/pretenuring.h"
#include "daemon/runtimes/v8/probe_sites.h"
#include "daemon/runtimes/v8/v8.h"
#include "proto/deopt.h"

#define KIND_EAGER 0
#define NS_PER_MILLISECOND 1e6
#define NS_PER_MICROSECOND 1e3
#define LONGEST_PAUSE_NS 3600e9

static const ProbeSite *sites(const RuntimeHome *home)
{
    return v8_probe_sites(home)->sites;
}

static bool find_exit(const V8ProbeRow *row, V8Heap *heap, V8Compiled *compiled, uint64_t from,
                      V8DeoptExit *found)
{
    if (!v8_compiled_refresh(compiled, heap))
        return false;
    const V8Code *code = &compiled->code;
    uint64_t stream = code->start - heap->layout->stream_instructions + V8_TAG;
    uint64_t array = row->code_reloc ? v8_heap_field(heap, code->object, row->code_reloc)
                                     : v8_heap_field(heap, stream, row->stream_reloc);
    g_autoptr(GBytes) records = v8_heap_bytes(heap, array, V8_ARRAY_DATA);
    return records && v8_heap_epoch(heap) == compiled->current &&
           v8_reloc_find_exit(row->modes, g_bytes_get_data(records, NULL), g_bytes_get_size(records),
                              from - code->start, found);
}

static bool read_reason(const RuntimeHome *home, uint8_t reason, char *text, size_t size)
{
    uint64_t entry = v8_probe_sites(home)->reasons + home->bias + reason * sizeof entry, address;
    if (!memory_read(home->memory, entry, &address, sizeof address))
        return false;
    text[home->memory->read(home->memory, address, text, size - 1)] = '\0';
    return *text && g_str_is_ascii(text);
}

/* Without its code a deopt still counts, for the function that its frame names. */
static void read_deopt(const V8StackContext *context, const Trace *trace, RuntimeEvent *event)
{
    const RuntimeHome *home = context->home;
    V8Isolate *isolate = context->isolate;
    uint64_t from = trace->top->r[WALK_ARGUMENT_3];
    V8CodeSearch search;
    V8Compiled *compiled = isolate ? v8_code_index_at(&isolate->codes, &isolate->catalog, from - 1,
                                                      isolate->moment, NULL, &search)
                                   : NULL;
    V8DeoptExit found;
    bool is_known = compiled && compiled->function &&
                    find_exit(v8_probe_sites(home)->row, &isolate->catalog.heap, compiled, from, &found);
    if (is_known && found.position.offset != V8_NO_OFFSET)
        event->depth =
            v8_compiled_frames(compiled, home->frames, found.position, event->frames, EVENT_MAX_FRAMES);

    event->type = SAMPLE_DEOPT;
    if ((uint8_t)trace->top->r[WALK_ARGUMENT_2] != KIND_EAGER)
        g_strlcpy(event->detail, DEOPT_LAZY_PREFIX "code invalidated during a call", sizeof event->detail);
    else if (!is_known || !read_reason(home, found.reason, event->detail, sizeof event->detail))
        g_strlcpy(event->detail, FRAME_NAME_UNKNOWN, sizeof event->detail);
}

/* V8's own two readings of the clock, which --trace-gc prints the difference of. */
static double pause_ns(const V8ProbeRow *row, ProbeKind kind, const struct probe_hit *hit, const Trace *trace)
{
    union {
        double milliseconds;
        uint64_t ticks;
    } times[2];
    memcpy(times, hit->object + row->pause_start, sizeof times);
    if (!row->has_ticks)
        return (times[1].milliseconds - times[0].milliseconds) * NS_PER_MILLISECOND;
    uint64_t end = kind == PROBE_MINOR_GC ? trace->top->r[WALK_ARGUMENT_3] : times[1].ticks;
    return (double)(end - times[0].ticks) * NS_PER_MICROSECOND;
}

static bool read_pause(const V8ProbeRow *row, ProbeKind kind, const struct probe_hit *hit, const Trace *trace,
                       RuntimeEvent *event)
{
    double length_ns = pause_ns(row, kind, hit, trace);
    if (!(length_ns >= 0 && length_ns < LONGEST_PAUSE_NS))
        return false;
    bool is_scavenge = (uint32_t)trace->top->r[WALK_ARGUMENT_2] == V8_SCAVENGER;
    event->type = SAMPLE_GC;
    event->weight_ns = MAX((uint64_t)length_ns, 1);
    g_strlcpy(event->detail,
              kind == PROBE_MAJOR_GC ? "mark-compact"
              : is_scavenge          ? "scavenge"
                                     : "minor mark-sweep",
              sizeof event->detail);
    return true;
}

static bool read_event(Runtime *runtime, ProbeKind kind, const struct probe_hit *hit, const Trace *trace,
                       RuntimeEvent *event)
{
    V8StackContext context = v8_enter(runtime, trace);
    if (kind != PROBE_DEOPT)
        return read_pause(v8_probe_sites(context.home)->row, kind, hit, trace, event);
    read_deopt(&context, trace, event);
    return true;
}

const RuntimeProbes v8_probes = {
    .sites = sites,
    .read_event = read_event,
    .survey_new = v8_survey_new,
    .survey_free = v8_survey_free,
    .survey_note = v8_survey_note,
    .survey_work = v8_survey_work,
    .survey_report = v8_survey_report,
};
