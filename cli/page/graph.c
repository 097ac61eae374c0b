#include "cli/page/graph.h"

#include "proto/sample_type.h"

/* Where a stack of the report lies in the tree, under one process's root. */
typedef struct {
    StackId root;
    StackId stack;
    StackId copy; /* STACK_ROOT until known */
    uint32_t padding;
} Graft;

typedef struct {
    Graph *graph;
    const Profile *from;
    FrameId *functions; /* by frame of `from`: the function + 1, or 0 */
    InternTable grafts;
    GArray *path; /* uint32_t: grafts that wait for their parents */
} Grafter;

FrameId graph_function(Graph *graph, const FrameInfo *frame)
{
    FrameInfo function = frame_function(frame);
    function.tier = frame->tier;
    function.flags &= FRAME_GC;
    return profile_intern_frame(graph->tree, &function);
}

static StackId graft(Grafter *grafter, StackId root, StackId stack)
{
    StackId copy = root;
    for (; stack != STACK_ROOT; stack = profile_stack(grafter->from, stack)->parent) {
        uint32_t index = intern(&grafter->grafts, &(Graft){.root = root, .stack = stack});
        const Graft *known = intern_at(&grafter->grafts, index);
        if (known->copy != STACK_ROOT) {
            copy = known->copy;
            break;
        }
        g_array_append_val(grafter->path, index);
    }
    for (guint i = grafter->path->len; i-- > 0;) {
        Graft *next = intern_at(&grafter->grafts, g_array_index(grafter->path, uint32_t, i));
        FrameId frame = profile_stack(grafter->from, next->stack)->frame;
        if (!grafter->functions[frame])
            grafter->functions[frame] =
                graph_function(grafter->graph, profile_frame(grafter->from, frame)) + 1;
        copy = next->copy = profile_push(grafter->graph->tree, copy, grafter->functions[frame] - 1);
    }
    g_array_set_size(grafter->path, 0);
    return copy;
}

static Entry graft_entry(Grafter *grafter, const Entry *entry)
{
    Profile *tree = grafter->graph->tree;
    const char *comm = profile_tags(grafter->from, entry->tags)->comm;
    StackId root = STACK_ROOT;
    /* A sample with neither a process nor a stack still needs a frame to be counted in. */
    if (comm || entry->stack == STACK_ROOT) {
        FrameInfo process = {.name = comm, .kind = FRAME_MARKER, .flags = FLAG_PROCESS};
        root = profile_push(tree, STACK_ROOT, profile_intern_frame(tree, &process));
    }
    grafter->graph->timed &= entry->self.weight_ns > 0;
    return (Entry){
        .stack = graft(grafter, root, entry->stack), .time_ns = entry->time_ns, .self = entry->self};
}

static Amount *sum_base(const Graph *graph)
{
    Amount *totals = g_new0(Amount, graph->tree->stacks.count);
    for (guint i = 0; i < graph->base->len; i++) {
        const Entry *entry = &g_array_index(graph->base, Entry, i);
        amount_add(&totals[entry->stack], entry->self);
    }
    profile_add_callees(graph->tree, totals);
    return totals;
}

Graph *graph_new(const Report *report)
{
    const Profile *profile = report->profile;
    Graph *graph = g_new0(Graph, 1);
    graph->tree = profile_new();
    graph->timed = true;

    g_autofree FrameId *functions = g_new0(FrameId, profile->frames.count);
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    Grafter grafter = {.graph = graph, .from = profile, .functions = functions, .path = path};
    intern_init(&grafter.grafts, sizeof(Graft), offsetof(Graft, copy));
    for (uint32_t i = 0; i < profile->entries.count; i++) {
        if (profile_entry(profile, i)->type != SAMPLE_CPU)
            continue;
        Entry entry = graft_entry(&grafter, profile_entry(profile, i));
        profile_add(graph->tree, &entry);
    }
    if (report->base_entries) {
        graph->base = g_array_new(FALSE, FALSE, sizeof(Entry));
        for (guint i = 0; i < report->base_entries->len; i++) {
            const Entry *old = &g_array_index(report->base_entries, Entry, i);
            if (old->type != SAMPLE_CPU)
                continue;
            Entry entry = graft_entry(&grafter, old);
            g_array_append_val(graph->base, entry);
        }
        graph->base_totals = sum_base(graph);
    }
    intern_clear(&grafter.grafts);
    graph->totals = profile_sum_stacks(graph->tree, true);
    return graph;
}

void graph_free(Graph *graph)
{
    if (!graph)
        return;
    profile_free(graph->tree);
    g_clear_pointer(&graph->base, g_array_unref);
    g_free(graph->totals);
    g_free(graph->base_totals);
    g_free(graph);
}

static int compare_widths(gconstpointer a, gconstpointer b)
{
    const Block *left = a, *right = b;
    if (left->width != right->width)
        return left->width > right->width ? -1 : 1;
    return left->stack < right->stack ? -1 : 1;
}

static int compare_places(gconstpointer a, gconstpointer b)
{
    const Block *left = a, *right = b;
    if (left->start != right->start)
        return left->start < right->start ? -1 : 1;
    return left->depth < right->depth ? -1 : 1;
}

GArray *graph_lay_out(const Graph *graph, uint64_t least)
{
    const Profile *tree = graph->tree;
    GArray *blocks = g_array_new(FALSE, FALSE, sizeof(Block));
    for (StackId stack = STACK_ROOT; stack < tree->stacks.count; stack++) {
        Block block = {.stack = stack, .width = graph_size(graph, graph->totals[stack])};
        if (block.width >= MAX(least, 1))
            g_array_append_val(blocks, block);
    }
    /* A caller is no narrower than its callee and has a lower id, so it is placed first. */
    g_array_sort(blocks, compare_widths);
    g_autofree Block *next_callee = g_new0(Block, tree->stacks.count);
    for (guint i = 0; i < blocks->len; i++) {
        Block *block = &g_array_index(blocks, Block, i);
        if (block->stack != STACK_ROOT) {
            Block *place = &next_callee[profile_stack(tree, block->stack)->parent];
            block->start = place->start;
            block->depth = place->depth;
            place->start += block->width;
        }
        next_callee[block->stack] = (Block){.start = block->start, .depth = block->depth + 1};
    }
    g_array_sort(blocks, compare_places);
    return blocks;
}

static GStrv caveats_of(const Profile *profile)
{
    Query asked = {.since_ns = profile->coverage.since_ns,
                   .until_ns = profile->coverage.until_ns,
                   .step_ns = profile->step_ns};
    return describe_caveats(profile, &asked);
}

GStrv report_caveats(const Report *report)
{
    g_autoptr(GStrvBuilder) all = g_strv_builder_new();
    g_auto(GStrv) own = caveats_of(report->profile);
    g_strv_builder_addv(all, (const char **)own);
    g_auto(GStrv) of_base = report->base ? caveats_of(report->base) : NULL;
    for (char **caveat = of_base; caveat && *caveat; caveat++) {
        g_autofree char *note = g_strconcat("the base: ", *caveat, NULL);
        g_strv_builder_add(all, note);
    }
    return g_strv_builder_end(all);
}
