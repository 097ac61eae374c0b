#include "tests/bench/store_stacks.h"

#include "proto/sample_type.h"

#include <stdio.h>

/* A run of `StoreStacks.frames`, leaf first. */
typedef struct {
    uint32_t start;
    uint32_t depth;
} Run;

struct StoreStacks {
    GArray *frames;  /* FrameId */
    GArray *samples; /* Run */
    GPtrArray *tops; /* by FrameId, arrays of Run: from a sample's leaf down to that frame */
};

static void add_sample(StoreStacks *stacks, Run sample)
{
    g_array_append_val(stacks->samples, sample);
    for (uint32_t depth = 1; depth <= sample.depth; depth++) {
        FrameId frame = g_array_index(stacks->frames, FrameId, sample.start + depth - 1);
        g_array_append_vals(stacks->tops->pdata[frame], &(Run){sample.start, depth}, 1);
    }
}

StoreStacks *store_stacks_new(const Profile *recording)
{
    StoreStacks *stacks = g_new(StoreStacks, 1);
    stacks->frames = g_array_new(FALSE, FALSE, sizeof(FrameId));
    stacks->samples = g_array_new(FALSE, FALSE, sizeof(Run));
    stacks->tops = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (FrameId frame = 0; frame < recording->frames.count; frame++)
        g_ptr_array_add(stacks->tops, g_array_new(FALSE, FALSE, sizeof(Run)));

    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(FrameId));
    for (uint32_t i = 0; i < recording->entries.count; i++) {
        const Entry *entry = profile_entry(recording, i);
        profile_unwind(recording, entry->stack, path);
        Run sample = {stacks->frames->len, MIN(path->len, STORE_STACKS_MAX_DEPTH)};
        g_array_append_vals(stacks->frames, path->data, sample.depth);
        for (uint64_t copy = 0; entry->type == SAMPLE_CPU && sample.depth && copy < entry->self.count; copy++)
            add_sample(stacks, sample);
    }
    if (!stacks->samples->len)
        g_error("the recording has no stacks");
    return stacks;
}

void store_stacks_free(StoreStacks *stacks)
{
    g_array_unref(stacks->frames);
    g_array_unref(stacks->samples);
    g_ptr_array_unref(stacks->tops);
    g_free(stacks);
}

static Run pick(const GArray *runs, GRand *random)
{
    return g_array_index(runs, Run, g_rand_int(random) % runs->len);
}

uint32_t store_stacks_next(const StoreStacks *stacks, GRand *random, FrameId *frames)
{
    const FrameId *all = (const FrameId *)stacks->frames->data;
    Run base = pick(stacks->samples, random);
    uint32_t joint = g_rand_int(random) % base.depth;
    Run top = pick(stacks->tops->pdata[all[base.start + joint]], random);
    uint32_t below = MIN(base.depth - joint - 1, STORE_STACKS_MAX_DEPTH - top.depth);
    memcpy(frames, all + top.start, top.depth * sizeof *frames);
    memcpy(frames + top.depth, all + base.start + joint + 1, below * sizeof *frames);
    return top.depth + below;
}

uint32_t store_stacks_recorded(const StoreStacks *stacks, GRand *random, FrameId *frames)
{
    Run sample = pick(stacks->samples, random);
    memcpy(frames, &g_array_index(stacks->frames, FrameId, sample.start), sample.depth * sizeof *frames);
    return sample.depth;
}

static void print_variety(const StoreStacks *stacks, const char *title, GRand *random)
{
    g_autoptr(Profile) tree = profile_new();
    double count = stacks->samples->len, depths = 0;
    for (guint i = 0; i < stacks->samples->len; i++) {
        FrameId generated[STORE_STACKS_MAX_DEPTH];
        Run sample = g_array_index(stacks->samples, Run, i);
        const FrameId *frames = random ? generated : &g_array_index(stacks->frames, FrameId, sample.start);
        uint32_t depth = random ? store_stacks_next(stacks, random, generated) : sample.depth;
        Entry entry = {.self.count = 1};
        for (depths += depth; depth > 0; depth--)
            entry.stack = profile_push(tree, entry.stack, frames[depth - 1]);
        profile_add(tree, &entry);
    }
    printf("%-10s %.0f samples, %.0f frames deep, %.0f%% distinct, %.1f new nodes a sample\n", title, count,
           depths / count, 100 * tree->entries.count / count, tree->stacks.count / count);
}

void store_stacks_compare(const StoreStacks *stacks)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    print_variety(stacks, "recorded:", NULL);
    print_variety(stacks, "generated:", random);
}
