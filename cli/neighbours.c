#include "cli/neighbours.h"

typedef struct {
    Amount amount;
    StackId counted; /* the last stack that added to it */
} Tally;

static void count_once(Tally *tally, StackId stack, Amount amount)
{
    if (tally->counted != stack)
        amount_add(&tally->amount, amount);
    tally->counted = stack;
}

static int compare_neighbours(gconstpointer left, gconstpointer right, gpointer profile)
{
    const Neighbour *a = left, *b = right;
    return COMPARE(amount_size(b->amount), amount_size(a->amount))
               ?: frame_compare(profile_frame(profile, a->frame), profile_frame(profile, b->frame));
}

static GArray *rank(const Profile *profile, const Tally *tallies)
{
    GArray *list = g_array_new(FALSE, FALSE, sizeof(Neighbour));
    for (FrameId frame = 0; frame < profile->frames.count; frame++)
        if (amount_size(tallies[frame].amount))
            g_array_append_vals(list, &(Neighbour){frame, tallies[frame].amount}, 1);
    g_array_sort_with_data(list, compare_neighbours, (gpointer)profile);
    return list;
}

/* For each stack, the longest one within it that ends in the focus or in a direct callee; else STACK_ROOT. */
static StackId *find_nearest(const Profile *profile, const bool *focused)
{
    StackId *nearest = g_new0(StackId, profile->stacks.count);
    for (StackId id = STACK_ROOT + 1; id < profile->stacks.count; id++) {
        const StackNode *node = profile_stack(profile, id);
        bool callee = node->parent != STACK_ROOT && focused[profile_stack(profile, node->parent)->frame];
        nearest[id] = focused[node->frame] || callee ? id : nearest[node->parent];
    }
    return nearest;
}

Neighbours *neighbours_new(const Profile *profile, const Query *query)
{
    uint32_t frames = profile->frames.count;
    g_autofree bool *focused = g_new0(bool, frames + 1);
    for (FrameId frame = 0; frame < frames; frame++)
        focused[frame] = query_focuses_on(query, profile_frame(profile, frame));
    g_autofree StackId *nearest = find_nearest(profile, focused);
    g_autofree Amount *amounts = profile_sum_stacks(profile, false);
    g_autofree Tally *tallies = g_new0(Tally, 3 * (size_t)frames + 1);
    Tally *callers = tallies, *callees = callers + frames, *namesakes = callees + frames;
    Neighbours found = {0};
    for (StackId stack = STACK_ROOT + 1; stack < profile->stacks.count; stack++) {
        if (!amount_size(amounts[stack]) || nearest[stack] == STACK_ROOT)
            continue;
        amount_add(&found.total, amounts[stack]);
        if (focused[profile_stack(profile, stack)->frame])
            amount_add(&found.self, amounts[stack]);
        for (StackId id = nearest[stack]; id != STACK_ROOT;
             id = nearest[profile_stack(profile, id)->parent]) {
            const StackNode *node = profile_stack(profile, id),
                            *parent = profile_stack(profile, node->parent);
            if (focused[node->frame])
                count_once(&namesakes[node->frame], stack, amounts[stack]);
            if (node->parent != STACK_ROOT && focused[node->frame])
                count_once(&callers[parent->frame], stack, amounts[stack]);
            if (node->parent != STACK_ROOT && focused[parent->frame])
                count_once(&callees[node->frame], stack, amounts[stack]);
        }
    }
    g_autoptr(GArray) functions = rank(profile, namesakes);
    if (!functions->len)
        return NULL;
    found.frame = g_array_index(functions, Neighbour, 0).frame;
    found.callers = rank(profile, callers);
    found.callees = rank(profile, callees);
    return g_memdup2(&found, sizeof found);
}

void neighbours_free(Neighbours *neighbours)
{
    if (!neighbours)
        return;
    g_array_unref(neighbours->callers);
    g_array_unref(neighbours->callees);
    g_free(neighbours);
}
