#include "daemon/store/merge_parts.h"

#include "proto/sample_type.h"

#include <math.h>

/* A series's share of the size rises more slowly than its samples, so that a small service keeps some stacks.
 */
#define SHARE_EXPONENT 0.75
/* A tree that grows past this is pruned on the way. */
#define TREE_MAX_BYTES (8U << 20)
#define TREE_RELIEF_COST (TREE_MAX_BYTES / 32)

/* The numbers, in the merged blob, of one frame of a source. */
typedef struct {
    uint32_t exact;
    uint32_t caller; /* when pruning, without line and tier: more stacks then share a prefix */
    bool is_machinery;
} FrameNumbers;

struct StackMerger {
    const GPtrArray *blobs;
    bool pruning;
    InternTable frames; /* StoredFrame */
    GPtrArray *numbers; /* for each blob, an array of FrameNumbers */
    double cost_left;
    double shares_left;
    Pruning limits;

    /* Of the series being merged. */
    const Series *series;
    const FrameNumbers *source;
    Tree tree;
    TreeRoot root;
    Buffer path;
    uint32_t callers; /* so much of the path holds callers' numbers */
    BlobWriter *writer;
};

static double share_of(const Series *series)
{
    return pow(series_own_amount(series).count, SHARE_EXPONENT);
}

static FrameNumbers *number_frames(StackMerger *merger, const Blob *blob)
{
    FrameNumbers *numbers = g_new(FrameNumbers, blob->frames->len);
    for (guint i = 0; i < blob->frames->len; i++) {
        const StoredFrame *frame = &g_array_index(blob->frames, StoredFrame, i);
        StoredFrame bare = {.function = frame->function, .flags = frame->flags & FUNCTION_FLAGS};
        numbers[i].exact = intern(&merger->frames, frame);
        numbers[i].caller = merger->pruning ? intern(&merger->frames, &bare) : numbers[i].exact;
        numbers[i].is_machinery = frame->flags & FRAME_VM;
    }
    return numbers;
}

StackMerger *stack_merger_new(const GPtrArray *blobs, const GArray *series, const Merging *merging)
{
    StackMerger *merger = g_new0(StackMerger, 1);
    merger->blobs = blobs;
    merger->pruning = merging->max_bytes > 0;
    intern_init(&merger->frames, sizeof(StoredFrame), sizeof(StoredFrame));
    merger->limits.marker = intern(&merger->frames, &(StoredFrame){.function = merging->pruned});
    merger->numbers = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < blobs->len; i++)
        g_ptr_array_add(merger->numbers, number_frames(merger, blobs->pdata[i]));
    merger->cost_left = merging->max_bytes;
    for (guint i = 0; i < series->len; i++)
        merger->shares_left += share_of(&g_array_index(series, Series, i));
    return merger;
}

void stack_merger_free(StackMerger *merger)
{
    if (!merger)
        return;
    intern_clear(&merger->frames);
    g_ptr_array_unref(merger->numbers);
    tree_clear(&merger->tree);
    buffer_clear(&merger->path);
    g_free(merger);
}

const StoredFrame *stack_merger_frames(const StackMerger *merger)
{
    return (const StoredFrame *)merger->frames.records;
}

static void prune(StackMerger *merger, size_t max_cost)
{
    merger->limits.max_cost = max_cost;
    merger->root = tree_prune(&merger->tree, merger->root, &merger->limits);
}

/* The function being run keeps its line and tier, and so does the machinery on top of it. */
static void add_stack(void *context, const Stack *stack)
{
    StackMerger *merger = context;
    uint32_t callers = stack->depth - 1;
    while (callers && merger->source[stack->frames[callers]].is_machinery)
        callers--;
    uint32_t *path = (uint32_t *)buffer_reserve(&merger->path, stack->depth * sizeof *path);
    for (uint32_t i = MIN(stack->shared, merger->callers); i < callers; i++)
        path[i] = merger->source[stack->frames[i]].caller;
    for (uint32_t i = callers; i < stack->depth; i++)
        path[i] = merger->source[stack->frames[i]].exact;
    merger->callers = callers;
    bool place_only = merger->pruning && merger->limits.keep_leaf;
    tree_add(&merger->tree, merger->root, path, place_only ? callers + 1 : stack->depth, stack->amount);
    if (merger->pruning && tree_bytes(&merger->tree) > TREE_MAX_BYTES)
        prune(merger, TREE_RELIEF_COST);
}

static void write_stack(void *context, const Stack *stack)
{
    StackMerger *merger = context;
    blob_write_stack(merger->writer, merger->series, stack);
}

void stack_merger_merge(StackMerger *merger, const Group *group, BlobWriter *writer)
{
    merger->series = group->series;
    merger->writer = writer;
    merger->limits.keep_leaf = group->series->key.type != SAMPLE_CPU; /* an event's leaf is its place */
    merger->tree.edges.size = merger->tree.frames.size = 0;
    merger->root = tree_add_root(&merger->tree);
    for (size_t i = 0; i < group->count; i++) {
        const Source *source = &group->sources[i];
        merger->source = merger->numbers->pdata[source->blob];
        series_visit_stacks(source->series, merger->blobs->pdata[source->blob], add_stack, merger);
    }
    double share = share_of(group->series);
    if (merger->pruning && share > 0) { /* what one series leaves goes to the following ones */
        prune(merger, MAX(merger->cost_left, 0) * share / MAX(merger->shares_left, share));
        merger->cost_left -= tree_cost(&merger->tree);
        merger->shares_left -= share;
    }
    tree_visit(&merger->tree, merger->root, write_stack, merger);
}
