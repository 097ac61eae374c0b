/* A report as flame graphs draw it: one tree of functions, under a root for each process name. */
#pragma once

#include "cli/describe.h"
#include "cli/format/format.h"

typedef struct {
    Profile *tree;       /* its frames are functions; its entries are the CPU samples, by stack and time */
    GArray *base;        /* Entry: the old side of a diff, by stack of `tree`; else NULL */
    bool timed;          /* every side knows its CPU time */
    Amount *totals;      /* by stack */
    Amount *base_totals; /* by stack; NULL without a base */
} Graph;

Graph *graph_new(const Report *report);
void graph_free(Graph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Graph, graph_free)

/* The id in the tree of the function that `frame` is part of. */
FrameId graph_function(Graph *graph, const FrameInfo *frame);

/* What widths go by: nanoseconds, or samples if the graph is not timed. */
static inline uint64_t graph_size(const Graph *graph, Amount amount)
{
    return graph->timed ? amount.weight_ns : amount.count;
}

/* A frame of the drawing. `start` and `width` are sizes; the root has depth 0. */
typedef struct {
    StackId stack;
    uint32_t depth;
    uint64_t start;
    uint64_t width;
} Block;

/* Block: those at least `least` wide, each followed by its callees, the widest first. */
GArray *graph_lay_out(const Graph *graph, uint64_t least);

/* Why the drawing could mislead, a sentence each. */
GStrv report_caveats(const Report *report);
