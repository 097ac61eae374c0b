/* A profile's stacks seen from the root down. */
#pragma once

#include "proto/profile.h"

typedef struct {
    Amount *self; /* CPU samples, by StackId; NULL in a tree that is ordered by name */
    Amount *total;
    uint32_t *first; /* a node's children are children[first[node]] up to children[first[node + 1]] */
    StackId *children;
} CallTree;

typedef enum {
    CALL_TREE_BY_NAME,
    CALL_TREE_HOTTEST_FIRST,
} CallTreeOrder;

CallTree *call_tree_new(const Profile *profile, CallTreeOrder order);
void call_tree_free(CallTree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CallTree, call_tree_free)

/* By StackId, each stack's place in a depth-first walk by name. In that order neighbours share the most
 * frames. */
uint32_t *call_tree_places(const Profile *profile);
