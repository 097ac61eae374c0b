#include "proto/reducer.h"

#include "proto/sample_type.h"
#include "proto/shrink.h"

#include <string.h>

/* When reducer_compact() acts. Summing up a table loses nothing; pruning stacks does, so it waits longer. */
#define WORK_BYTES ((size_t)8 << 20)
#define EXPORT_BYTES ((size_t)160 << 20)
/* Where steps or processes multiply the entries, stacks are pruned further, down to this many nodes. */
#define FEWEST_NODES 1000

/* What a stack holds, as far as a focus cares. */
enum {
    HOLDS_FOCUS = 1 << 0,
    HOLDS_CUT = 1 << 1,
};

struct Reducer {
    const Query *query;
    uint32_t keep;
    Profile *work;    /* the selected samples, with only what the query tells apart */
    Profile *rollups; /* rows that the source has summed itself */
    Profile *rows;    /* of a table: what has been folded out of the two above */
    size_t compact_at;
    bool pruned;
    bool folded;               /* cold rows, to stay within REDUCER_MAX_ROWS */
    GByteArray *frame_focused; /* with a focus: is this frame the one? */
    GByteArray *stack_holds;   /* and what does this stack hold? */
    Amount selected;
    Amount focused;
    Amount cut_unfocused; /* the focus may have been in what they lost */
};

Reducer *reducer_new(const Query *query)
{
    Reducer *reducer = g_new0(Reducer, 1);
    reducer->query = query;
    reducer->keep = query->keep;
    if (query->group != GROUP_STACK)
        reducer->keep &= KEEP_TIERS | KEEP_VM_FRAMES;
    if (query->group == GROUP_LINE)
        reducer->keep |= KEEP_LINES;
    reducer->work = profile_new();
    reducer->rollups = profile_new();
    reducer->frame_focused = g_byte_array_new();
    reducer->stack_holds = g_byte_array_new();
    reducer->rows = profile_new();
    reducer->rows->grouped = true;
    reducer->compact_at = query->group == GROUP_STACK && !query->limit ? EXPORT_BYTES : WORK_BYTES;
    return reducer;
}

void reducer_free(Reducer *reducer)
{
    if (!reducer)
        return;
    profile_free(reducer->work);
    profile_free(reducer->rollups);
    profile_free(reducer->rows);
    g_byte_array_unref(reducer->frame_focused);
    g_byte_array_unref(reducer->stack_holds);
    g_free(reducer);
}

FrameId reducer_frame(Reducer *reducer, const FrameInfo *frame)
{
    FrameInfo kept = reducer->keep & KEEP_LINES ? *frame : frame_function(frame);
    kept.tier = reducer->keep & KEEP_TIERS ? frame->tier : NULL;
    return profile_intern_frame(reducer->work, &kept);
}

/* Machinery stays on a stack only while there is nothing else on it. */
static bool is_only_machinery(const Profile *work, StackId stack)
{
    return stack != STACK_ROOT && (profile_leaf(work, stack)->flags & FRAME_VM);
}

static bool is_focus(Reducer *reducer, FrameId frame)
{
    GByteArray *frames = reducer->frame_focused;
    while (frames->len <= frame)
        g_byte_array_append(
            frames, &(guint8){query_focuses_on(reducer->query, profile_frame(reducer->work, frames->len))},
            1);
    return frames->data[frame];
}

/* Does a stack that has been cut down for `focus_only` end in the focus's own code? */
static bool ends_in_focus(Reducer *reducer, StackId stack)
{
    return stack != STACK_ROOT && (is_focus(reducer, profile_stack(reducer->work, stack)->frame) ||
                                   profile_leaf(reducer->work, stack)->flags & FRAME_INLINED);
}

StackId reducer_push(Reducer *reducer, StackId parent, FrameId frame)
{
    Profile *work = reducer->work;
    if (reducer->query->group >= GROUP_PROCESS && !reducer->query->focus)
        return STACK_ROOT;
    if (reducer->query->focus_only && !is_focus(reducer, frame) && !ends_in_focus(reducer, parent))
        return parent;
    if (!(reducer->keep & KEEP_VM_FRAMES)) {
        bool machinery = profile_frame(work, frame)->flags & FRAME_VM;
        if (machinery && parent != STACK_ROOT && !is_only_machinery(work, parent))
            return parent;
        if (!machinery && is_only_machinery(work, parent))
            parent = STACK_ROOT;
    }
    return profile_push(work, parent, frame);
}

static Tags tags_of_stack(const Tags *tags, uint32_t keep)
{
    Tags kept = keep & KEEP_ORIGIN ? *tags : (Tags){.comm = keep & KEEP_COMM ? tags->comm : NULL};
    kept.tid = keep & KEEP_THREAD ? tags->tid : 0;
    kept.thread = keep & KEEP_THREAD ? tags->thread : NULL;
    return kept;
}

static Tags tags_of_row(const Tags *tags, Grouping group)
{
    switch (group) {
    case GROUP_PROCESS:
        return (Tags){.pid = tags->pid, .comm = tags->comm, .program = tags->program, .host = tags->host};
    case GROUP_THREAD:
        return (Tags){.pid = tags->pid,
                      .comm = tags->comm,
                      .tid = tags->tid,
                      .thread = tags->thread,
                      .host = tags->host};
    case GROUP_SERVICE:
        return (Tags){.service = tags->service};
    case GROUP_UNIT:
        return (Tags){.unit = tags->unit};
    case GROUP_CONTAINER:
        return (Tags){.container = tags->container};
    case GROUP_HOST:
        return (Tags){.host = tags->host};
    default:
        return (Tags){0};
    }
}

TagsId reducer_tags(Reducer *reducer, const Tags *tags)
{
    const Query *query = reducer->query;
    if (!query_selects(query, tags))
        return TAGS_REJECTED;
    Tags kept =
        query->group == GROUP_STACK ? tags_of_stack(tags, reducer->keep) : tags_of_row(tags, query->group);
    const char *value = query->group == GROUP_LABEL ? tags_label(tags, query->group_label) : NULL;
    g_autofree char *label = value ? g_strconcat(query->group_label, "=", value, NULL) : NULL;
    const char *labels[] = {label, NULL};
    if (label)
        kept.labels = labels;
    return profile_intern_tags(reducer->work, &kept);
}

static int64_t step_of(const Query *query, int64_t time_ns)
{
    if (!query->step_ns)
        return 0;
    if (query->step_ns == QUERY_EXACT_TIMES)
        return time_ns;
    int64_t offset = MAX(time_ns - query->since_ns, 0);
    return query->since_ns + offset - offset % query->step_ns;
}

static guint8 frame_holds(Reducer *reducer, FrameId frame)
{
    if (is_focus(reducer, frame))
        return HOLDS_FOCUS;
    const FrameInfo *info = profile_frame(reducer->work, frame);
    return info->kind == FRAME_MARKER && g_str_equal(info->name, FRAME_NAME_TRUNCATED) ? HOLDS_CUT : 0;
}

static guint8 stack_holds(Reducer *reducer, StackId stack)
{
    const Profile *work = reducer->work;
    GByteArray *stacks = reducer->stack_holds;
    while (stacks->len <= stack) {
        const StackNode *node = profile_stack(work, stacks->len);
        guint8 holds =
            stacks->len == STACK_ROOT ? 0 : stacks->data[node->parent] | frame_holds(reducer, node->frame);
        g_byte_array_append(stacks, &holds, 1);
    }
    return stacks->data[stack];
}

void reducer_add(Reducer *reducer, const Entry *entry)
{
    const Query *query = reducer->query;
    if (entry->tags == TAGS_REJECTED || !amount_size(entry->self))
        return;
    guint8 holds = query->focus ? stack_holds(reducer, entry->stack) : HOLDS_FOCUS;
    bool focused = holds & HOLDS_FOCUS;
    if (entry->type == SAMPLE_CPU) {
        amount_add(&reducer->selected, entry->self);
        if (focused)
            amount_add(&reducer->focused, entry->self);
        else if (holds & HOLDS_CUT)
            amount_add(&reducer->cut_unfocused, entry->self);
    }
    if (!focused || !query_wants_type(query, entry->type))
        return;
    Entry kept = *entry;
    kept.time_ns = step_of(query, entry->time_ns);
    kept.total = query->group >= GROUP_PROCESS ? entry->self : (Amount){0};
    if (query->group >= GROUP_PROCESS)
        kept.stack = STACK_ROOT;
    profile_add(reducer->work, &kept);
}

void reducer_add_function(Reducer *reducer, FrameId frame, int64_t time_ns, Amount self, Amount total)
{
    Entry row = {.time_ns = step_of(reducer->query, time_ns), .self = self};
    row.total = reducer->query->step_ns ? self : total;
    row.stack = frame; /* until the end, when each frame is copied once */
    if (amount_size(row.total))
        profile_add(reducer->rollups, &row);
}

static void fold_into_rows(Reducer *reducer)
{
    g_autoptr(Profile) work = g_steal_pointer(&reducer->work);
    g_autoptr(Profile) rollups = g_steal_pointer(&reducer->rollups);
    reducer->work = profile_new();
    reducer->rollups = profile_new();
    if (reducer->query->group >= GROUP_PROCESS) {
        for (uint32_t i = 0; i < work->entries.count; i++) {
            Entry row = *profile_entry(work, i);
            row.tags = profile_intern_tags(reducer->rows, profile_tags(work, row.tags));
            profile_add(reducer->rows, &row);
        }
        return;
    }
    g_autofree StackId *row_by_frame = shrink_to_rows(work, reducer->query, reducer->rows);
    for (uint32_t i = 0; i < rollups->entries.count; i++) {
        Entry row = *profile_entry(rollups, i);
        row.stack = row_by_frame[row.stack];
        profile_add(reducer->rows, &row);
    }
}

static size_t work_bytes(const Reducer *reducer)
{
    size_t entries = (size_t)reducer->work->entries.count + reducer->rollups->entries.count;
    return reducer->work->stacks.count * 2 * sizeof(StackNode) + entries * sizeof(Entry);
}

static void compact_stacks(Reducer *reducer)
{
    uint32_t nodes = reducer->work->stacks.count;
    uint32_t limit = MAX(nodes / 4, MIN(2 * (uint64_t)reducer->query->limit, UINT32_MAX));
    reducer->work = shrink_prune(reducer->work, MAX(limit, 1));
    reducer->pruned |= reducer->work->stacks.count < nodes && !reducer->query->limit;
    limit = MIN(limit, reducer->work->stacks.count);
    while (work_bytes(reducer) * 3 / 2 > EXPORT_BYTES && (limit /= 2) >= FEWEST_NODES) {
        reducer->work = shrink_prune(reducer->work, limit);
        reducer->pruned = true;
    }
    reducer->compact_at = MAX(reducer->compact_at, work_bytes(reducer) * 3 / 2);
}

static void compact_table(Reducer *reducer)
{
    fold_into_rows(reducer);
    if (reducer->rows->entries.count <= REDUCER_MAX_ROWS)
        return;
    reducer->rows = shrink_fold(reducer->rows, reducer->query, REDUCER_MAX_ROWS / 2);
    reducer->folded = true;
}

bool reducer_compact(Reducer *reducer)
{
    if (work_bytes(reducer) < reducer->compact_at)
        return false;
    if (reducer->query->group == GROUP_STACK)
        compact_stacks(reducer);
    else
        compact_table(reducer);
    g_byte_array_set_size(reducer->frame_focused, 0);
    g_byte_array_set_size(reducer->stack_holds, 0);
    return true;
}

static Amount sum_marked(const Profile *profile, Marker marker)
{
    g_autofree bool *is_marker = g_new(bool, profile->frames.count);
    bool any = false;
    for (FrameId frame = 0; frame < profile->frames.count; frame++)
        any |= is_marker[frame] = g_str_equal(profile_frame(profile, frame)->name, marker_name(marker));
    Amount sum = {0};
    if (!any)
        return sum;
    g_autofree bool *holds = g_new0(bool, profile->stacks.count);
    for (StackId node = STACK_ROOT + 1; node < profile->stacks.count; node++) {
        const StackNode *top = profile_stack(profile, node);
        holds[node] = holds[top->parent] || is_marker[top->frame];
    }
    for (uint32_t i = 0; i < profile->entries.count; i++) {
        const Entry *entry = profile_entry(profile, i);
        if (holds[entry->stack] && entry->type == SAMPLE_CPU)
            amount_add(&sum, profile->grouped ? entry->total : entry->self);
    }
    return sum;
}

Profile *reducer_finish(Reducer *reducer)
{
    const Query *query = reducer->query;
    if (query->group != GROUP_STACK)
        fold_into_rows(reducer);
    Profile *answer = query->group == GROUP_STACK
                          ? shrink_prune(g_steal_pointer(&reducer->work), query->limit)
                          : shrink_rank(reducer->rows, query);
    answer->step_ns = query->step_ns;
    answer->coverage.selected = reducer->selected;
    answer->coverage.focused = reducer->focused;
    for (Marker marker = 0; marker < MARKER_COUNT; marker++)
        answer->coverage.marked[marker] = sum_marked(answer->grouped ? reducer->rows : answer, marker);
    amount_add(&answer->coverage.marked[MARKER_TRUNCATED], reducer->cut_unfocused);
    if (reducer->folded)
        profile_add_note(
            answer, query->step_ns == QUERY_EXACT_TIMES
                        ? NOTE_MERGED_PAUSES
                        : "there are too many rows for one answer, so the coldest count as " FRAME_NAME_OTHER
                          "; for all of them, take a shorter period or a longer step");
    if (reducer->pruned)
        profile_add_note(answer, "there are too many stacks for one answer, so rare ones end in [pruned]; "
                                 "for all of them, take a shorter period or one service");
    return answer;
}

static FrameId copy_frame(void *reducer, const FrameInfo *frame)
{
    return reducer_frame(reducer, frame);
}

static StackId copy_node(void *reducer, StackId parent, FrameId frame)
{
    return reducer_push(reducer, parent, frame);
}

/* A step that starts in the period counts whole; so each end of the period moves up to the end of a step. */
static int64_t clip_time(const Profile *profile, int64_t time_ns)
{
    int64_t start_ns = profile_step_start(profile, time_ns);
    if (start_ns < time_ns)
        start_ns += profile->step_ns;
    return CLAMP(start_ns, profile->coverage.since_ns, profile->coverage.until_ns);
}

static void copy_coverage(const Profile *profile, const Query *query, Profile *answer)
{
    const Coverage *all = &profile->coverage;
    Coverage *part = &answer->coverage;
    part->since_ns =
        profile->step_ns && query->since_ns ? clip_time(profile, query->since_ns) : all->since_ns;
    part->until_ns =
        profile->step_ns && query->until_ns ? clip_time(profile, query->until_ns) : all->until_ns;
    part->resolution_ns = MAX(all->resolution_ns, profile->step_ns);
    part->hz = all->hz;
    part->cpus = all->cpus;
    part->hosts = all->hosts;
    part->lost = all->lost;
    part->taken = all->taken ?: all->selected.count;
    for (guint i = 0; i < all->gaps->len; i++) {
        Period gap = g_array_index(all->gaps, Period, i);
        profile_add_gap(answer, MAX(gap.since_ns, part->since_ns), MIN(gap.until_ns, part->until_ns));
    }
    for (guint i = 0; i < all->notes->len; i++)
        profile_add_note(answer, all->notes->pdata[i]);
}

Profile *profile_reduce(const Profile *profile, const Query *query)
{
    g_autoptr(Reducer) reducer = reducer_new(query);
    g_auto(StackCopier) copier = {
        .from = profile, .map_frame = copy_frame, .push = copy_node, .context = reducer};
    g_autofree TagsId *tags = g_new(TagsId, profile->tags.count);
    for (TagsId id = 0; id < profile->tags.count; id++)
        tags[id] = reducer_tags(reducer, profile_tags(profile, id));
    for (uint32_t i = 0; i < profile->entries.count; i++) {
        Entry entry = *profile_entry(profile, i);
        bool outside =
            entry.time_ns < query->since_ns || (query->until_ns && entry.time_ns >= query->until_ns);
        if (tags[entry.tags] == TAGS_REJECTED || (profile->step_ns && outside))
            continue;
        entry.tags = tags[entry.tags];
        entry.stack = stack_copier_copy(&copier, entry.stack);
        reducer_add(reducer, &entry);
    }
    Profile *answer = reducer_finish(reducer);
    copy_coverage(profile, query, answer);
    answer->step_ns = profile->step_ns && query->step_ns ? MAX(profile->step_ns, query->step_ns) : 0;
    return answer;
}
