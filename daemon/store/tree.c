#include "daemon/store/tree.h"

#include "proto/size_class.h"

/* A stack in a blob has two lengths and a count beside its frames. */
#define EDGE_COST 3

/* The edges that leave one node form a digital search tree on the bits of their first frames, so that a node
 * with thousands of callees is searched in a few steps. Index 0 is a root, so as a link it means none. */
typedef struct {
    uint32_t start; /* in Tree.frames */
    uint32_t length;
    uint32_t first; /* a copy, so that a search touches edges alone */
    uint32_t child;
    uint32_t sibling[2];
    uint32_t total; /* samples here and below; saturates */
    Amount self;
} Edge;

static Edge *edge_at(const Tree *tree, uint32_t index)
{
    return (Edge *)tree->edges.data + index;
}

static uint32_t edge_count(const Tree *tree)
{
    return tree->edges.size / sizeof(Edge);
}

static const uint32_t *edge_frames(const Tree *tree, const Edge *edge)
{
    return (const uint32_t *)tree->frames.data + edge->start;
}

static uint32_t append_edge(Tree *tree, Edge edge)
{
    buffer_append(&tree->edges, &edge, sizeof edge);
    return edge_count(tree) - 1;
}

void tree_clear(Tree *tree)
{
    buffer_clear(&tree->edges);
    buffer_clear(&tree->frames);
}

TreeRoot tree_add_root(Tree *tree)
{
    return append_edge(tree, (Edge){0});
}

static uint32_t *find_link(const Tree *tree, Edge *parent, uint32_t frame)
{
    uint32_t *link = &parent->child;
    for (uint32_t bits = frame; *link; bits >>= 1) {
        Edge *edge = edge_at(tree, *link);
        if (edge->first == frame)
            break;
        link = &edge->sibling[bits & 1];
    }
    return link;
}

static void split_edge(Tree *tree, Edge *edge, uint32_t length)
{
    Edge rest = {edge->start + length,
                 edge->length - length,
                 edge_frames(tree, edge)[length],
                 edge->child,
                 {0, 0},
                 edge->total,
                 edge->self};
    edge->length = length;
    edge->self = (Amount){0};
    edge->child = append_edge(tree, rest);
}

void tree_add(Tree *tree, TreeRoot root, const uint32_t *frames, uint32_t depth, Amount amount)
{
    buffer_reserve(&tree->edges, 2 * sizeof(Edge)); /* so that no edge moves below */
    uint64_t count = MIN(amount.count, UINT32_MAX);
    Edge *edge = edge_at(tree, root);
    for (const uint32_t *end = frames + depth; frames < end;) {
        uint32_t left = end - frames, *link = find_link(tree, edge, *frames);
        if (!*link) {
            *link = append_edge(tree, (Edge){tree->frames.size / sizeof *frames, left, .first = *frames});
            buffer_append(&tree->frames, frames, left * sizeof *frames);
        }
        edge = edge_at(tree, *link);
        const uint32_t *run = edge_frames(tree, edge);
        uint32_t same = 1;
        for (uint32_t most = MIN(left, edge->length); same < most && run[same] == frames[same];)
            same++;
        if (same < edge->length)
            split_edge(tree, edge, same);
        edge->total = MIN(edge->total + count, UINT32_MAX);
        frames += same;
    }
    amount_add(&edge->self, amount);
}

typedef struct {
    uint32_t edge;
    uint32_t depth;
    uint32_t common; /* the length of the prefix that has at least `floor` samples */
} Step;

typedef struct {
    const Tree *tree;
    uint64_t floor;
    Buffer steps;
    Buffer path;
    Stack stack;
    uint32_t common;
} Walk;

static void walk_clear(Walk *walk)
{
    buffer_clear(&walk->steps);
    buffer_clear(&walk->path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Walk, walk_clear)

static void walk_plan(Walk *walk, Step step)
{
    if (step.edge)
        buffer_append(&walk->steps, &step, sizeof step);
}

static bool walk_next(Walk *walk)
{
    uint32_t shared = walk->stack.depth;
    while (walk->steps.size) {
        walk->steps.size -= sizeof(Step);
        Step step = *(Step *)(walk->steps.data + walk->steps.size);
        const Edge *edge = edge_at(walk->tree, step.edge);
        uint32_t depth = step.depth + edge->length;
        walk->common = edge->total >= walk->floor ? depth : step.common;
        walk_plan(walk, (Step){edge->sibling[1], step.depth, step.common});
        walk_plan(walk, (Step){edge->sibling[0], step.depth, step.common});
        walk_plan(walk, (Step){edge->child, depth, walk->common});

        shared = MIN(shared, step.depth);
        uint32_t *path = (uint32_t *)buffer_reserve(&walk->path, depth * sizeof *path);
        memcpy(path + step.depth, edge_frames(walk->tree, edge), edge->length * sizeof *path);
        if (edge->self.count) {
            walk->stack = (Stack){path, depth, shared, edge->self};
            return true;
        }
    }
    return false;
}

void tree_visit(const Tree *tree, TreeRoot root, StackVisitor *visit, void *context)
{
    g_auto(Walk) walk = {.tree = tree};
    walk_plan(&walk, (Step){.edge = edge_at(tree, root)->child});
    while (walk_next(&walk))
        visit(context, &walk.stack);
}

size_t tree_cost(const Tree *tree)
{
    return tree->frames.size / sizeof(uint32_t) + (size_t)EDGE_COST * edge_count(tree);
}

/* The lowest total such that the edges which reach it fit. */
static uint64_t find_floor(const Tree *tree, size_t max_cost)
{
    size_t costs[SIZE_CLASS_COUNT(32)] = {0};
    for (uint32_t i = 0; i < edge_count(tree); i++)
        costs[size_class(edge_at(tree, i)->total)] += edge_at(tree, i)->length + EDGE_COST;
    unsigned lowest = G_N_ELEMENTS(costs);
    for (; lowest > 0 && costs[lowest - 1] <= max_cost; lowest--)
        max_cost -= costs[lowest - 1];
    return size_class_floor(lowest);
}

/* Rare stacks with one prefix come in a row, so they are summed before they are added. */
typedef struct {
    Tree tree;
    TreeRoot root;
    Buffer path;
    Amount amount;
} Fold;

static void fold_flush(Fold *fold)
{
    if (fold->path.data && fold->amount.count)
        tree_add(&fold->tree, fold->root, (uint32_t *)fold->path.data, fold->path.size / sizeof(uint32_t),
                 fold->amount);
    fold->amount = (Amount){0};
    fold->path.size = 0;
}

static void fold_stack(Fold *fold, const Stack *stack, uint32_t common, const Pruning *pruning)
{
    if (common == stack->depth) {
        fold_flush(fold);
        tree_add(&fold->tree, fold->root, stack->frames, stack->depth, stack->amount);
    } else if (pruning->keep_leaf) {
        uint32_t leaf = stack->frames[stack->depth - 1];
        buffer_append(&fold->path, &pruning->marker, sizeof leaf);
        if (leaf != pruning->marker)
            buffer_append(&fold->path, &leaf, sizeof leaf);
        fold->amount = stack->amount;
        fold_flush(fold);
    } else {
        if (stack->shared < common || fold->path.size != (common + 1) * sizeof(uint32_t)) {
            fold_flush(fold);
            buffer_append(&fold->path, stack->frames, common * sizeof(uint32_t));
            buffer_append(&fold->path, &pruning->marker, sizeof(uint32_t));
        }
        amount_add(&fold->amount, stack->amount);
    }
}

TreeRoot tree_prune(Tree *tree, TreeRoot root, const Pruning *pruning)
{
    if (tree_cost(tree) <= pruning->max_cost)
        return root;
    Fold fold = {0};
    fold.root = tree_add_root(&fold.tree);
    g_auto(Walk) walk = {.tree = tree, .floor = find_floor(tree, pruning->max_cost)};
    walk_plan(&walk, (Step){.edge = edge_at(tree, root)->child});
    while (walk_next(&walk))
        fold_stack(&fold, &walk.stack, walk.common, pruning);
    fold_flush(&fold);
    buffer_clear(&fold.path);
    tree_clear(tree);
    *tree = fold.tree;
    return fold.root;
}
