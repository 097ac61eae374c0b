/* What one process costs the store: a minute of recorded stacks, in random order, at 997 Hz. */
#pragma once

#include "tests/bench/store_stacks.h"

/* Prints CPU time, memory and bytes; then the CPU time of a nearly idle hour. */
void store_replay(const Profile *recording, const StoreStacks *stacks, const char *directory);
