#include "cli/calltree.h"

#include <stdlib.h>

typedef struct {
    const Profile *profile;
    const Amount *total;
} Order;

static int compare_nodes(const void *left, const void *right, void *context)
{
    const Order *order = context;
    StackId a = *(const StackId *)left, b = *(const StackId *)right;
    if (order->total && amount_size(order->total[a]) != amount_size(order->total[b]))
        return amount_size(order->total[a]) > amount_size(order->total[b]) ? -1 : 1;
    return frame_compare(profile_leaf(order->profile, a), profile_leaf(order->profile, b));
}

CallTree *call_tree_new(const Profile *profile, CallTreeOrder order)
{
    uint32_t count = profile->stacks.count;
    CallTree *tree = g_new0(CallTree, 1);
    if (order == CALL_TREE_HOTTEST_FIRST) {
        tree->self = profile_sum_stacks(profile, false);
        tree->total = profile_sum_stacks(profile, true);
    }
    tree->first = g_new0(uint32_t, count + 1);
    tree->children = g_new0(StackId, count);
    for (StackId node = STACK_ROOT + 1; node < count; node++)
        tree->first[profile_stack(profile, node)->parent]++;
    for (StackId node = STACK_ROOT; node < count; node++)
        tree->first[node + 1] += tree->first[node];
    for (StackId node = count - 1; node > STACK_ROOT; node--)
        tree->children[--tree->first[profile_stack(profile, node)->parent]] = node;
    for (StackId node = STACK_ROOT; node < count; node++) {
        uint32_t children = tree->first[node + 1] - tree->first[node];
        if (children > 1)
            qsort_r(&tree->children[tree->first[node]], children, sizeof(StackId), compare_nodes,
                    &(Order){profile, tree->total});
    }
    return tree;
}

void call_tree_free(CallTree *tree)
{
    if (!tree)
        return;
    g_free(tree->self);
    g_free(tree->total);
    g_free(tree->first);
    g_free(tree->children);
    g_free(tree);
}

uint32_t *call_tree_places(const Profile *profile)
{
    g_autoptr(CallTree) tree = call_tree_new(profile, CALL_TREE_BY_NAME);
    uint32_t *places = g_new0(uint32_t, profile->stacks.count);
    g_autofree StackId *pending = g_new0(StackId, profile->stacks.count);
    for (uint32_t depth = 1, place = 0; depth > 0; place++) {
        StackId node = pending[--depth];
        places[node] = place;
        for (uint32_t child = tree->first[node + 1]; child > tree->first[node];)
            pending[depth++] = tree->children[--child];
    }
    return places;
}
