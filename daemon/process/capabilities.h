/* The daemon's own privileges, which it and its children give up as early as they can. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>
#include <stdint.h>

#define CAPABILITY(number) (UINT64_C(1) << (number))

/* Narrows this thread's capabilities to `mask`, and tells which are `left` unless that is NULL. None passes
 * on through exec. */
bool capabilities_keep(uint64_t mask, uint64_t *left);
