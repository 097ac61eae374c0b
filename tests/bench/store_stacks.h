/* Endless stacks in the manner of a recorded program. Each is a recorded one whose top is swapped, at a
 * random frame, for the top of another that passes through the same frame: so every call in it was really
 * seen. */
#pragma once

#include "proto/profile.h"

#define STORE_STACKS_MAX_DEPTH 1024

typedef struct StoreStacks StoreStacks;

StoreStacks *store_stacks_new(const Profile *recording);
void store_stacks_free(StoreStacks *stacks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StoreStacks, store_stacks_free)

/* Fills `frames`, leaf first, and returns the depth. */
uint32_t store_stacks_next(const StoreStacks *stacks, GRand *random, FrameId *frames);
/* The same for one of the recorded stacks, as it is. */
uint32_t store_stacks_recorded(const StoreStacks *stacks, GRand *random, FrameId *frames);
/* Prints how varied the recording is, and as many generated stacks. */
void store_stacks_compare(const StoreStacks *stacks);
