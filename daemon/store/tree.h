/* Stacks of frame numbers that share their prefixes: a radix tree with any number of roots. A new stack costs
 * at most two edges and four bytes for each frame of its own, and is compared in runs. */
#pragma once

#include "daemon/model/buffer.h"
#include "proto/profile.h"

/* One of a sequence of stacks. */
typedef struct {
    const uint32_t *frames; /* root first */
    uint32_t depth;
    uint32_t shared; /* so many frames are known to be those of the stack before */
    Amount amount;
} Stack;

typedef struct {
    Buffer edges;
    Buffer frames;
} Tree;

typedef uint32_t TreeRoot;

void tree_clear(Tree *tree);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Tree, tree_clear)

static inline size_t tree_bytes(const Tree *tree)
{
    return tree->edges.size + tree->frames.size;
}

TreeRoot tree_add_root(Tree *tree);
void tree_add(Tree *tree, TreeRoot root, const uint32_t *frames, uint32_t depth, Amount amount);

/* Visits each distinct stack once, in depth-first order. */
typedef void StackVisitor(void *context, const Stack *stack);
void tree_visit(const Tree *tree, TreeRoot root, StackVisitor *visit, void *context);

/* About the number of varints that the whole tree takes in a blob. */
size_t tree_cost(const Tree *tree);

typedef struct {
    size_t max_cost;
    uint32_t marker; /* the frame [pruned] */
    bool keep_leaf;  /* a rare stack becomes [pruned];leaf, not common;prefix;[pruned] */
} Pruning;

/* Folds the rarest stacks of a tree that has one root, and returns the new root. The sum is unchanged. */
TreeRoot tree_prune(Tree *tree, TreeRoot root, const Pruning *pruning);
