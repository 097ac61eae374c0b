/* Finds the walker a short cut to a thread's state, for processes whose list of threads is long.
 *
 * CPython keeps that state under a pthread key or, from 3.15, in thread-local storage. Where either lies
 * depends on the C library and the linker, so it is found by looking: it is the one word near the thread
 * pointer that leads to its own state in each of several threads. */
#pragma once

#include "daemon/runtimes/cpython/layout.h"

/* Sets or clears `only_interpreter` and `slot`; the rest of `description` must be filled in. */
void python_threads_find_slot(struct cpython_description *description, const Memory *memory);
