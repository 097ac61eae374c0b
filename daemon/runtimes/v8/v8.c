#include "daemon/runtimes/v8/v8.h"

#include "daemon/runtimes/v8/events.h"
#include "daemon/runtimes/v8/instructions.h"
#include "daemon/runtimes/v8/share.h"
#include "proto/error.h"

enum {
    MAX_ISOLATES = 256,
    MAX_SIZE = 64 << 20, /* of all their caches */
    MAX_IDLE_TICKS = 3,  /* then an isolate is looked at, in case its worker has ended */
    /* So many samples of JavaScript, with never a heap that looks right, refute the layout. */
    MAX_DOUBTS = 100,
    MAX_SEARCHES = 3,
    MIN_SCRIPT_FRAMES = 4, /* generated frames that prove JavaScript: the way in takes up to three */
};

/* What all processes of one binary share. */
typedef struct {
    V8Layout layout;
    GError *problem;
    GQueue shares;
    V8BlockCache blocks;
} Build;

typedef struct {
    Runtime runtime;
    RuntimeHome home; /* its memory is the budget's */
    V8Budget budget;
    Build *build;
    V8Share *share;
    V8Builtins *builtins; /* NULL until found */
    GPtrArray *isolates;
    Frame *unknown, *wasm;
    uint32_t generation, ticks;
    uint32_t doubts, searches;
    bool confirmed;
} Reader;

static G_DEFINE_QUARK(v8_build, build);

static bool recognise(Binary *binary)
{
    Extent symbol;
    return binary_find_export(binary, "v8dbg_SmiTag", &symbol) ||
           binary_find_export(binary, "node_module_register", &symbol);
}

static void build_free(void *data)
{
    Build *build = data;
    g_clear_error(&build->problem);
    v8_shares_clear(&build->shares);
    g_free(build);
}

static Build *build_of(Binary *binary)
{
    Build *build = binary_get_data(binary, build_quark());
    if (!build) {
        build = g_new0(Build, 1);
        v8_layout_read(&build->layout, binary, &build->problem);
        binary_set_data(binary, build_quark(), build, build_free);
    }
    return build;
}

static void follow_user(Reader *reader)
{
    v8_share_release(reader->share);
    reader->share = v8_share_acquire(&reader->build->shares, target_user(reader->home.target));
}

static Runtime *create(const RuntimeHome *home)
{
    Reader *reader = g_new0(Reader, 1);
    reader->runtime.class = &v8_class;
    v8_budget_init(&reader->budget, home->memory);
    reader->home = *home;
    reader->home.memory = &reader->budget.memory;
    reader->build = build_of(home->binary);
    follow_user(reader);
    reader->isolates = g_ptr_array_new_with_free_func((GDestroyNotify)v8_isolate_free);
    reader->unknown = frame_ref(
        frame_table_intern(home->frames, &(FrameInfo){.name = FRAME_NAME_UNKNOWN, .kind = FRAME_MARKER}));
    reader->wasm = frame_ref(frame_table_intern(home->frames, &(FrameInfo){.name = V8_NAME_WASM}));
    /* The walker may remember what it showed to an earlier reader of this process. */
    reader->generation = g_random_int();

    const V8Layout *layout = &reader->build->layout;
    if (layout->node)
        g_snprintf(reader->runtime.version, sizeof reader->runtime.version, "%d", layout->node);
    else if (layout->major)
        g_snprintf(reader->runtime.version, sizeof reader->runtime.version, "(V8 %d.%d)", layout->major,
                   layout->minor);
    return &reader->runtime;
}

static void destroy(Runtime *runtime)
{
    Reader *reader = (Reader *)runtime;
    v8_block_cache_empty(&reader->build->blocks);
    g_ptr_array_unref(reader->isolates);
    v8_builtins_unref(reader->builtins);
    v8_share_release(reader->share);
    frame_unref(reader->unknown);
    frame_unref(reader->wasm);
    g_free(reader);
}

static uint64_t heap_of(const V8Isolate *isolate)
{
    return isolate->catalog.heap.address;
}

/* The search is long, so a process gets few. */
static bool has_builtins(Reader *reader, V8Heap *heap)
{
    V8Share *share = reader->share;
    if (!reader->builtins && reader->searches++ < MAX_SEARCHES &&
        (reader->builtins = v8_builtins_read(&reader->home, heap, share->builtins))) {
        v8_builtins_unref(share->builtins);
        share->builtins = v8_builtins_ref(reader->builtins);
    }
    return reader->builtins;
}

static V8Isolate *add_isolate(Reader *reader, uint64_t heap)
{
    /* It may have given up root since it started. */
    if (!reader->confirmed)
        follow_user(reader);
    V8Isolate *isolate = v8_isolate_new(&reader->home, &reader->build->layout, reader->share->maps, heap);
    if (!v8_heap_check(&isolate->catalog.heap) || !has_builtins(reader, &isolate->catalog.heap) ||
        !(isolate->builtins = v8_builtins_locate(reader->builtins, &isolate->catalog.heap))) {
        v8_isolate_free(isolate);
        return NULL;
    }
    isolate->catalog.heap.budget = &reader->budget;
    isolate->sizes = v8_builtins_bytecode_sizes(reader->builtins);
    if (reader->isolates->len == MAX_ISOLATES) {
        g_ptr_array_remove_index(reader->isolates, 0);
        reader->generation++;
    }
    g_ptr_array_add(reader->isolates, isolate);
    reader->confirmed = true;
    return isolate;
}

/* A new worker may get the address of an old one's heap, and counts its scripts and epochs afresh; so the
 * thread is part of the key. The daemon's own notes do not know it. */
static V8Isolate *enter_isolate(Reader *reader, const Trace *trace)
{
    const struct walk_note *note = v8_trace_heap(trace);
    if (!note)
        return NULL;
    uint32_t tid = note->small & V8_NOTE_NUMBER;
    V8Isolate *isolate = NULL;
    for (guint i = reader->isolates->len; !isolate && i--;) {
        V8Isolate *known = reader->isolates->pdata[i];
        if (heap_of(known) == note->word[0] && (known->tid == tid || !known->tid || !tid))
            isolate = known;
    }
    if (!isolate && !(isolate = add_isolate(reader, note->word[0])))
        return NULL;
    if (tid)
        isolate->tid = tid;
    v8_isolate_enter(isolate, (V8Moment){.epoch = (uint32_t)note->word[1],
                                         .ending = note->word[1] & V8_EPOCH_ENDING,
                                         .late = note->word[1] & V8_EPOCH_LATE});
    return isolate;
}

static bool runs_script(const Trace *trace)
{
    uint32_t generated = 0;
    for (uint32_t i = 0; i < trace->depth; i++)
        generated += !!(trace->frames[i].flags & WALK_FRAME_GENERATED);
    return generated >= MIN_SCRIPT_FRAMES;
}

V8StackContext v8_enter(Runtime *runtime, const Trace *trace)
{
    Reader *reader = (Reader *)runtime;
    V8StackContext context = {.home = &reader->home,
                              .isolate = enter_isolate(reader, trace),
                              .unknown = reader->unknown,
                              .wasm = reader->wasm};
    context.builtins = reader->builtins;
    /* A process that went before it was read borrows them, or its interpreted frames would just vanish. */
    if (!context.builtins && reader->share->builtins && !target_is_alive(reader->home.target))
        context.builtins = reader->share->builtins;
    context.blocks = &reader->build->blocks;
    return context;
}

static void name_stack(Runtime *runtime, const Trace *trace, Namer *namer)
{
    Reader *reader = (Reader *)runtime;
    V8StackContext context = v8_enter(runtime, trace);
    if (!reader->confirmed)
        reader->doubts += trace->described && runs_script(trace);
    if (context.isolate)
        v8_heap_start_caching(&context.isolate->catalog.heap, &reader->build->blocks, trace->time_ns);
    v8_stack_name(&context, trace, namer);
    if (context.isolate)
        v8_heap_stop_caching(&context.isolate->catalog.heap);
}

static uint64_t top_code_start(Runtime *runtime, const Trace *trace)
{
    V8Isolate *isolate = enter_isolate((Reader *)runtime, trace);
    if (!isolate)
        return 0;
    const V8Compiled *compiled = v8_code_index_known(&isolate->codes, trace->top->pc, isolate->moment);
    V8Code code;
    if (compiled)
        return compiled->code.start;
    return v8_code_find(&isolate->catalog.heap, trace->top->pc, &code) == V8_CODE_FOUND ? code.start : 0;
}

static bool name_instruction(Runtime *runtime, const Trace *trace, const struct walk_frame *frame,
                             const struct walk_frame *at, Namer *namer)
{
    return v8_name_instruction(enter_isolate((Reader *)runtime, trace), frame, at, namer);
}

static bool locate_code(Runtime *runtime, const Trace *trace, const struct walk_frame *frame,
                        RuntimeCode *code)
{
    return v8_locate_code(enter_isolate((Reader *)runtime, trace), frame, code);
}

static bool has_ended(Reader *reader, guint index)
{
    V8Isolate *isolate = reader->isolates->pdata[index];
    if (isolate->idle_ticks < MAX_IDLE_TICKS || isolate->idle_ticks % MAX_IDLE_TICKS)
        return false;
    for (guint later = index + 1; later < reader->isolates->len; later++)
        if (heap_of(reader->isolates->pdata[later]) == heap_of(isolate))
            return true;
    return !v8_heap_check(&isolate->catalog.heap);
}

/* Returns whether code is short-lived: in a process that may be, or among frequent full collections. */
static bool tick(Reader *reader)
{
    bool eager = reader->ticks++ == 0;
    size_t size = 0;
    v8_budget_init(&reader->budget, reader->budget.target);
    for (guint i = reader->isolates->len; i--;) {
        V8Isolate *isolate = reader->isolates->pdata[i];
        eager |= isolate->epochs > 2;
        v8_isolate_tick(isolate);
        bool ended = has_ended(reader, i) || size + isolate->size > MAX_SIZE;
        size += ended ? 0 : isolate->size;
        reader->generation += ended || isolate->needs_identities;
        isolate->needs_identities = false;
        if (ended)
            g_ptr_array_remove_index(reader->isolates, i);
    }
    return eager;
}

/* The walker only takes notes, so it can start before there is a heap to check the layout against. No name
 * is made from them until one has passed. */
static RuntimeState describe(Runtime *runtime, struct walk_runtime *out, GError **error)
{
    Reader *reader = (Reader *)runtime;
    const V8Layout *layout = &reader->build->layout;
    if (reader->build->problem) {
        error_set(error, "%s", reader->build->problem->message);
        return RUNTIME_UNSUPPORTED;
    }
    if (!reader->confirmed && reader->doubts >= MAX_DOUBTS) {
        error_set(error, "its heap is not laid out as in other builds of V8 %d.%d", layout->major,
                  layout->minor);
        return RUNTIME_UNSUPPORTED;
    }

    G_STATIC_ASSERT(sizeof(struct v8_description) <= sizeof out->words);
    struct v8_description *description = (struct v8_description *)out->words;
    out->kind = WALK_RUNTIME_V8;
    v8_layout_describe(layout, description);
    description->eager = tick(reader);
    description->generation = reader->generation;
    return RUNTIME_READY;
}

const RuntimeClass v8_class = {
    .name = "node",
    .remedy = "start node with --perf-basic-prof --interpreted-frames-native-stack",
    .recognise = recognise,
    .unwinds_its_code = true,
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .name_stack = name_stack,
    .top_code_start = top_code_start,
    .name_instruction = name_instruction,
    .locate_code = locate_code,
    .probes = &v8_probes,
};
