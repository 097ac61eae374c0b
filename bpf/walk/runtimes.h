/* The walker's table of runtimes. Each has up to two parts:
 *
 *   step    runs for each frame of generated code, in the kernel or when the daemon finishes the walk;
 *   finish  runs once at sample time, after the machine frames, however the walk ended: the place to
 *           note what would be gone by the time the daemon looks. */
#pragma once

#include "bpf/walk/cpython.h"
#include "bpf/walk/cpython_x86_64.h"
#include "bpf/walk/env.h"
#include "bpf/walk/hotspot.h"
#include "bpf/walk/v8.h"

/* A constant `only` leaves the other runtimes' code out of a BPF program, which then loads faster. */
WALK_INLINE enum walk_runtime_kind walk_runtime_among(const struct walk *w, enum walk_runtime_kind only)
{
    if (only == WALK_RUNTIME_ANY)
        return w->runtime.kind;
    return w->runtime.kind == only ? only : WALK_RUNTIME_NONE;
}

WALK_INLINE enum walk_step walk_runtime_step(struct walk *w, enum walk_runtime_kind only)
{
    switch (walk_runtime_among(w, only)) {
    case WALK_RUNTIME_V8:
        return v8_step(w);
    case WALK_RUNTIME_CPYTHON:
        return cpython_step(w);
    case WALK_RUNTIME_HOTSPOT:
        return hotspot_step(w);
    default:
        return WALK_STEP_DEFAULT;
    }
}

WALK_INLINE void walk_runtime_finish(struct walk *w, enum walk_runtime_kind only)
{
    switch (walk_runtime_among(w, only)) {
    case WALK_RUNTIME_V8:
        v8_finish(w);
        break;
    case WALK_RUNTIME_CPYTHON:
        cpython_finish(w);
        break;
    case WALK_RUNTIME_HOTSPOT:
        hotspot_finish(w);
        break;
    default:
        break;
    }
}
