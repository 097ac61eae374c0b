#include "daemon/store/rollup.h"

/* The lowest bit of a frame's code; the others are the index of its function. */
#define CODE_VM 1

/* A function's total is what `Rollup.sum` gained while the function was on the path. So the sum is subtracted
 * when the function comes, and added when it goes. */
typedef struct {
    FunctionSum sum; /* the key is its first field */
    uint32_t on_path;
    bool touched;
} Tally;

struct Rollup {
    uint32_t *codes;
    InternTable tallies;
    Buffer touched; /* uint32_t */
    Buffer path;    /* uint32_t: codes */
    Buffer sums;    /* FunctionSum */
    Amount sum;
};

Rollup *rollup_new(const StoredFrame *frames, uint32_t count)
{
    Rollup *rollup = g_new0(Rollup, 1);
    rollup->codes = g_new(uint32_t, count);
    intern_init(&rollup->tallies, sizeof(Tally), sizeof(uint64_t));
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = intern(&rollup->tallies, &(uint64_t){frames[i].function});
        rollup->codes[i] = index << 1 | (frames[i].flags & FRAME_VM ? CODE_VM : 0);
    }
    return rollup;
}

void rollup_free(Rollup *rollup)
{
    if (!rollup)
        return;
    g_free(rollup->codes);
    intern_clear(&rollup->tallies);
    buffer_clear(&rollup->touched);
    buffer_clear(&rollup->path);
    buffer_clear(&rollup->sums);
    g_free(rollup);
}

static inline Tally *tally_of(const Rollup *rollup, uint32_t code)
{
    return (Tally *)rollup->tallies.records + (code >> 1);
}

static inline void enter(Rollup *rollup, uint32_t code)
{
    Tally *tally = tally_of(rollup, code);
    if (G_UNLIKELY(!tally->touched)) {
        tally->touched = true;
        buffer_append(&rollup->touched, &code, sizeof code);
    }
    uint64_t first = -(uint64_t)(tally->on_path++ == 0); /* a mask: a branch here is mispredicted often */
    tally->sum.total.count -= rollup->sum.count & first;
    tally->sum.total.weight_ns -= rollup->sum.weight_ns & first;
}

static inline void leave(Rollup *rollup, uint32_t code)
{
    Tally *tally = tally_of(rollup, code);
    uint64_t last = -(uint64_t)(--tally->on_path == 0);
    tally->sum.total.count += rollup->sum.count & last;
    tally->sum.total.weight_ns += rollup->sum.weight_ns & last;
}

static void shorten_path(Rollup *rollup, uint32_t depth)
{
    const uint32_t *path = (const uint32_t *)rollup->path.data;
    for (size_t i = rollup->path.size / sizeof *path; i > depth; i--)
        if (!(path[i - 1] & CODE_VM))
            leave(rollup, path[i - 1]);
    rollup->path.size = depth * sizeof *path;
}

static void add_machinery(Rollup *rollup, const uint32_t *path, const Stack *stack)
{
    for (uint32_t i = 0; i < stack->depth; i++)
        enter(rollup, path[i]);
    amount_add(&rollup->sum, stack->amount);
    amount_add(&tally_of(rollup, path[stack->depth - 1])->sum.self, stack->amount);
    for (uint32_t i = 0; i < stack->depth; i++)
        leave(rollup, path[i]);
}

void rollup_add(Rollup *rollup, const Stack *stack)
{
    shorten_path(rollup, stack->shared);
    buffer_reserve(&rollup->path, (stack->depth - stack->shared) * sizeof(uint32_t));
    rollup->path.size = stack->depth * sizeof(uint32_t);
    uint32_t *path = (uint32_t *)rollup->path.data;
    for (uint32_t i = stack->shared; i < stack->depth; i++) {
        path[i] = rollup->codes[stack->frames[i]];
        if (!(path[i] & CODE_VM))
            enter(rollup, path[i]);
    }
    uint32_t visible = stack->depth;
    while (visible && path[visible - 1] & CODE_VM)
        visible--;
    if (!visible) {
        add_machinery(rollup, path, stack);
        return;
    }
    amount_add(&rollup->sum, stack->amount);
    amount_add(&tally_of(rollup, path[visible - 1])->sum.self, stack->amount);
}

void rollup_write(Rollup *rollup, BlobWriter *writer, const Series *series)
{
    shorten_path(rollup, 0);
    size_t count = rollup->touched.size / sizeof(uint32_t);
    FunctionSum *sums = (FunctionSum *)buffer_reserve(&rollup->sums, count * sizeof *sums);
    for (size_t i = 0; i < count; i++) {
        Tally *tally = tally_of(rollup, ((uint32_t *)rollup->touched.data)[i]);
        sums[i] = tally->sum;
        *tally = (Tally){.sum.function = sums[i].function};
    }
    rollup->touched.size = 0;
    blob_write_functions(writer, series, sums, count);
}
