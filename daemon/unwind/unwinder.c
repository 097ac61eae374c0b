#include "daemon/unwind/unwinder.h"

#include "bpf/walk/walk.h"
#include "daemon/unwind/jit_rules.h"
#include "daemon/unwind/rules.h"
#include "daemon/unwind/snapshot.h"

/* How many frames may lie between the top and the first that owns fp. */
#define MAX_REPAIRED_FRAMES 32

/* The walker's functions get back here from their `struct walk`. */
typedef struct {
    struct walk walk;
    Unwinder *unwinder;
} HostWalk;

struct Unwinder {
    struct rule_cache *rules;
    JitRules jit_rules;
    HostWalk finish, repair;

    /* Of the sample in hand. */
    uint64_t process;
    const UnwindScene *scene;
    Trace *trace;
    Snapshot stack, top_stack, code;
};

static Unwinder *unwinder_of(struct walk *w)
{
    return ((HostWalk *)w)->unwinder;
}

bool walk_read(struct walk *w, __u64 address, void *out, __u32 size)
{
    return memory_read(unwinder_of(w)->scene->memory, address, out, size);
}

bool walk_read_stack(struct walk *w, __u64 address, __u64 *word)
{
    return memory_read(&unwinder_of(w)->top_stack.memory, address, word, sizeof *word);
}

bool walk_is_code(struct walk *w, __u64 pc)
{
    return maps_find(unwinder_of(w)->scene->maps, pc) != NULL;
}

void walk_sighted(struct walk *w G_GNUC_UNUSED, __u64 identity G_GNUC_UNUSED)
{
}

bool walk_first_sight(struct walk *w G_GNUC_UNUSED, __u64 key G_GNUC_UNUSED)
{
    return true;
}

/* Would this rule take the top frame to an address that is code? */
static bool leads_to_code(struct walk *w, union walk_rule rule)
{
    __u64 pc = w->top.r[rule.return_from % WALK_REGISTERS];
    if (rule.return_from == WALK_ON_STACK &&
        !walk_read_stack(w, w->top.r[rule.base] + rule.offset - WALK_WORD, &pc))
        return false;
    return walk_is_code(w, pc);
}

/* A function may have a callee build its frame, as V8's baseline code does; only its start can tell. */
static bool is_before_prologue(struct walk *w)
{
    Unwinder *unwinder = unwinder_of(w);
    const UnwindScene *scene = unwinder->scene;
    if (!scene->top_code_start || !leads_to_code(w, rule_frameless()))
        return false;
    Trace top = *unwinder->trace;
    top.depth = 1;
    top.frames = &(struct walk_frame){w->at.pc, WALK_FRAME_EXACT | WALK_FRAME_GENERATED | WALK_FRAME_OWNS_FP,
                                      (__u32)w->at.sp, (__u32)w->at.fp};
    uint64_t start = scene->top_code_start(scene->context, &top);
    return start && simulate_is_entry(&unwinder->code.memory, start, w->at.pc);
}

/* Plain code without a frame has its return address in one of the top two words, or has popped it to return.
 */
static bool is_surely_framed(struct walk *w)
{
    Unwinder *unwinder = unwinder_of(w);
    union walk_rule after_push = rule_frameless();
    after_push.offset += WALK_WORD;
    return unwinder->scene->plain && !leads_to_code(w, rule_frameless()) && !leads_to_code(w, after_push) &&
           !simulate_may_return_soon(&unwinder->code.memory, w->at.pc);
}

static union walk_rule jit_rule(struct walk *w)
{
    Unwinder *unwinder = unwinder_of(w);
    const union walk_rule framed = rule_frame_pointer(WALK_RULE_GUESS);
    bool irregular = unwinder->scene->irregular, top = w->depth == 0;
    if ((!w->at.exact && !irregular) || (top && is_surely_framed(w)))
        return framed;
    Simulation found = jit_rules_find(&unwinder->jit_rules, unwinder->process, &unwinder->code.memory,
                                      w->at.pc, irregular ? SIMULATE_THOROUGH : SIMULATE_CONVENTIONAL);
    if (found.rule.kind != WALK_RULE_NONE && !rule_owns_fp(found.rule) &&
        (!found.doubtful || !top || leads_to_code(w, found.rule)))
        return found.rule;
    return top && is_before_prologue(w) ? rule_frameless() : framed;
}

union walk_rule walk_find_rule(struct walk *w)
{
    Unwinder *unwinder = unwinder_of(w);
    Maps *maps = unwinder->scene->maps;
    Mapping *mapping = maps_find(maps, w->at.pc - !w->at.exact);
    if (!mapping || (mapping->kind != MAPPING_BINARY && mapping->kind != MAPPING_GENERATED))
        return (union walk_rule){.kind = WALK_RULE_NONE};
    /* The kernel deferred here: it lacked the rule or the whole mapping. */
    maps->needs_changed |= !mapping->needed;
    mapping->needed = true;
    if (mapping->kind == MAPPING_GENERATED)
        return jit_rule(w);
    return rules_for(unwinder->rules, mapping->binary, w->at.pc - mapping->bias, w->at.exact,
                     w->depth == 0 ? &(RuleWitness){w, leads_to_code} : NULL);
}

Unwinder *unwinder_new(struct rule_cache *rules)
{
    Unwinder *unwinder = g_new0(Unwinder, 1);
    unwinder->rules = rules;
    unwinder->finish.unwinder = unwinder->repair.unwinder = unwinder;
    return unwinder;
}

void unwinder_free(Unwinder *unwinder)
{
    g_free(unwinder);
}

WALK_FUNCTION(take_turn)
{
    return walk_one_frame(w, WALK_RUNTIME_ANY);
}

static void finish_walk(Unwinder *unwinder, const RawSample *sample)
{
    Trace *trace = unwinder->trace;
    struct walk *w = &unwinder->finish.walk;
    w->top = sample->user->top;
    walk_start(w);
    w->runtime = *unwinder->scene->runtime;
    w->at = sample->user->at;
    w->depth = trace->depth;
    w->note_count = trace->note_count;
    w->notes_cut = trace->notes_cut;
    memcpy(w->frames, trace->frames, trace->depth * sizeof *w->frames);
    memcpy(w->notes, trace->notes, trace->note_count * sizeof *w->notes);
    WALK_RUN(take_turn, w);

    trace->frames = w->frames;
    trace->depth = w->depth;
    trace->notes = w->notes;
    trace->note_count = w->note_count;
    trace->notes_cut = w->notes_cut;
    trace->end = w->end == WALK_DEFERRED || w->end == WALK_RUNNING ? WALK_NO_RULE : w->end;
}

/* Has the exact walk come to the frame that the guess took for the top one's, or to that frame's caller? */
static bool meets_guess(struct walk *w, const Trace *guess)
{
    const struct walk_frame *last = walk_current(w);
    if (w->depth > 0 && last->flags & WALK_FRAME_OWNS_FP && last->fp == guess->frames[0].fp)
        return true;
    return w->end == WALK_RUNNING && guess->depth > 1 && w->at.pc == guess->frames[1].pc &&
           (__u32)w->at.sp == guess->frames[1].sp;
}

/* Walks the top again by exact rules, until that walk meets the one that presumed a frame pointer. */
static void repair_top(Unwinder *unwinder)
{
    Trace *trace = unwinder->trace;
    struct walk *w = &unwinder->repair.walk;
    w->top = *trace->top;
    walk_start(w);
    w->end = WALK_RUNNING;
    w->rule_pc = 0;
    bool met = false;
    while (!met && w->end == WALK_RUNNING && w->depth < MAX_REPAIRED_FRAMES) {
        take_turn(w);
        met = meets_guess(w, trace);
    }
    if (met && w->depth == 1 && w->frames[0].flags == trace->frames[0].flags)
        return;

    uint32_t kept = met ? MIN(trace->depth - 1, WALK_MAX_FRAMES - w->depth) : 0;
    memcpy(w->frames + w->depth, trace->frames + 1, kept * sizeof *w->frames);
    if (!met)
        trace->end = w->end == WALK_WHOLE ? WALK_WHOLE : WALK_UNREADABLE;
    else if (kept < trace->depth - 1)
        trace->end = WALK_TOO_DEEP;
    trace->frames = w->frames;
    trace->depth = w->depth + kept;
}

/* A return address outside all code means that the walk left the rails. So it did after a frame that the
 * kernel unwound by the rules of code that had been replaced. */
static void cut_untrusted(Trace *trace, Maps *maps, uint32_t version, uint32_t kernel_depth)
{
    /* In a known runtime, only an exact rule ends a walk as whole, and a stray one does not get that far. */
    if (trace->end == WALK_WHOLE && trace->described && maps->valid_from <= version)
        return;
    for (uint32_t i = 0; i < trace->depth; i++) {
        const Mapping *mapping = maps_find(maps, trace_address(&trace->frames[i]));
        if (mapping && (mapping->valid_from <= version || i >= kernel_depth))
            continue;
        trace->depth = mapping || i == 0 ? i + 1 : i;
        trace->end = WALK_NO_RULE;
        return;
    }
}

static void take_snapshots(Unwinder *unwinder, const RawSample *sample)
{
    static const struct record_top nothing;
    const struct record_user *user = sample->user;
    const struct record_top *top = sample->top ? sample->top : &nothing;
    unwinder->stack = snapshot_of(user->stack_start, sample->stack, user->stack_size, NULL);
    unwinder->top_stack =
        snapshot_of(user->top.r[WALK_SP], top->stack, top->stack_size, &unwinder->stack.memory);
    unwinder->code =
        snapshot_of(user->top.pc - ABI_TOP_CODE_BEFORE, top->code, top->code_size, unwinder->scene->memory);
}

void unwinder_run(Unwinder *unwinder, const UnwindScene *scene, const RawSample *sample, Trace *trace)
{
    const struct record_user *user = sample->user;
    *trace = (Trace){
        .time_ns = sample->head->time_ns,
        .top = &user->top,
        .frames = sample->frames,
        .depth = user->depth,
        .notes = sample->notes,
        .note_count = user->note_count,
        .described = sample->head->flags & RECORD_DESCRIBED,
        .notes_cut = sample->head->flags & RECORD_NOTES_CUT,
        .end = user->end,
    };
    unwinder->process = (uint64_t)sample->head->pid << 32 | sample->head->image;
    unwinder->scene = scene;
    unwinder->trace = trace;
    take_snapshots(unwinder, sample);
    if (trace->end == WALK_DEFERRED)
        finish_walk(unwinder, sample);
    if (sample->top && user->depth > 0 && trace->depth > 0)
        repair_top(unwinder);
    cut_untrusted(trace, scene->maps, user->version, user->depth);
}
