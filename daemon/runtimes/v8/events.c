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

static uint64_t reloc_of(const V8ProbeRow *row, V8Heap *heap, const V8Code *code)
{
    uint64_t stream = code->start - heap->layout->stream_instructions + V8_TAG;
    return row->code_reloc ? v8_heap_field(heap, code->object, row->code_reloc)
                           : v8_heap_field(heap, stream, row->stream_reloc);
}

static bool find_exit(const V8ProbeRow *row, V8Heap *heap, V8Compiled *compiled, uint64_t from,
                      V8DeoptExit *found)
{
    if (!v8_compiled_refresh(compiled, heap))
        return false;
    g_autoptr(GBytes) records = v8_heap_bytes(heap, reloc_of(row, heap, &compiled->code), V8_ARRAY_DATA);
    return records && v8_heap_epoch(heap) == compiled->current &&
           v8_reloc_find_exit(row->modes, g_bytes_get_data(records, NULL), g_bytes_get_size(records),
                              from - compiled->code.start - row->before_return, found);
}

/* The function in the frame that deopts, if the walker noted it. */
static V8Function *noted_function(V8Isolate *isolate, const Trace *trace)
{
    for (uint32_t i = 0; trace->depth > 0 && i < trace->note_count; i++) {
        const struct walk_note *note = &trace->notes[i];
        if (note->small >> V8_NOTE_SHIFT == V8_NOTE_IDENTITY && note->at == trace->frames[0].fp)
            return v8_catalog_find(&isolate->catalog, note->word[1], note->word[0], isolate->moment.epoch);
    }
    return NULL;
}

static uint64_t field_in_hit(const struct probe_hit *hit, size_t offset)
{
    uint64_t word;
    memcpy(&word, hit->object + offset - V8_TAG, sizeof word);
    return word;
}

/* Code that has lost its deoptimisation data no longer says what was inlined into it. The hit has the start
 * of the closure's code from before that, and the data lies intact until the next full collection. */
static uint32_t frames_by_dropped_data(const V8ProbeRow *row, V8Isolate *isolate, const struct probe_hit *hit,
                                       V8Code code, V8Position position, Frame **frames)
{
    V8Heap *heap = &isolate->catalog.heap;
    if (!row->closure_code || field_in_hit(hit, row->code_reloc) != reloc_of(row, heap, &code))
        return 0;
    code.data = field_in_hit(hit, heap->layout->code_deopt_data);
    code.optimization_id = 0;
    V8Compiled *whole = v8_compiled_new(&isolate->catalog, &code);
    bool holds = whole && whole->function && v8_heap_epoch(heap) == isolate->moment.epoch;
    size_t depth =
        holds ? v8_compiled_frames(whole, isolate->catalog.home->frames, position, frames, EVENT_MAX_FRAMES)
              : 0;
    v8_compiled_free(whole);
    return depth;
}

static bool read_reason(const RuntimeHome *home, uint8_t reason, char *text, size_t size)
{
    uint64_t entry = v8_probe_sites(home)->reasons + home->bias + reason * sizeof entry, address;
    if (!memory_read(home->memory, entry, &address, sizeof address))
        return false;
    text[home->memory->read(home->memory, address, text, size - 1)] = '\0';
    return *text && g_str_is_ascii(text);
}

/* Gives the event its frames if it can. Returns whether it has found the exit. */
static bool locate_deopt(V8Isolate *isolate, const struct probe_hit *hit, const Trace *trace,
                         V8DeoptExit *found, RuntimeEvent *event)
{
    V8Catalog *catalog = &isolate->catalog;
    const V8ProbeRow *row = v8_probe_sites(catalog->home)->row;
    uint64_t from = trace->top->r[WALK_ARGUMENT_3];
    V8CodeSearch search;
    V8Compiled *compiled = v8_code_index_at(&isolate->codes, catalog, from - 1, isolate->moment,
                                            noted_function(isolate, trace), &search);
    if (!compiled || compiled->code.kind < V8_CODE_MAGLEV ||
        !find_exit(row, &catalog->heap, compiled, from, found))
        return false;
    if (found->position.offset == V8_NO_OFFSET)
        return true;
    if (compiled->function)
        event->depth = v8_compiled_frames(compiled, catalog->home->frames, found->position, event->frames,
                                          EVENT_MAX_FRAMES);
    if (!event->depth)
        event->depth =
            frames_by_dropped_data(row, isolate, hit, compiled->code, found->position, event->frames);
    return true;
}

/* Without its code a deopt still counts, for the function that its frame names. */
static void read_deopt(const V8StackContext *context, const struct probe_hit *hit, const Trace *trace,
                       RuntimeEvent *event)
{
    const RuntimeHome *home = context->home;
    V8DeoptExit found;
    bool is_known = false;
    if (context->isolate) {
        v8_heap_start_caching(&context->isolate->catalog.heap, context->blocks, trace->time_ns);
        is_known = locate_deopt(context->isolate, hit, trace, &found, event);
        v8_heap_stop_caching(&context->isolate->catalog.heap);
    }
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
    read_deopt(&context, hit, trace, event);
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
