/* The walker's view of the user stack. A read costs as much as kilobytes of copying, so it takes a window.
 */
#pragma once

#include "bpf/walk/env.h"

#define PAGE_SIZE 4096
/* Saved registers lie just below the return address, and may be asked for after it. */
#define WINDOW_MARGIN 64

WALK_INLINE bool walk_read(struct walk *w __attribute__((unused)), __u64 address, void *out, __u32 size)
{
    return bpf_probe_read_user(out, size, (const void *)address) == 0;
}

/* The window stays within one page: the next may never have been touched, and a fault takes a microsecond. */
WALK_INLINE bool window_move(struct walk *w, __u64 start)
{
    __u64 size = PAGE_SIZE - start % PAGE_SIZE;
    WALK_OPAQUE(size);
    if (size > WALK_WINDOW_SIZE)
        size = WALK_WINDOW_SIZE;
    w->window_start = start;
    w->window_size = bpf_probe_read_user(w->window, size, (const void *)start) == 0 ? size : 0;
    return w->window_size;
}

/* `offset` counts from the window's start. */
WALK_INLINE __u64 window_word(const struct walk *w, __u64 offset)
{
    return *(const __u64 *)&w->window[offset & (WALK_WINDOW_SIZE - WALK_WORD)];
}

/* Has the window hold the `size` bytes at `address`. False if they lie in two pages, or cannot be read. */
WALK_INLINE bool window_hold(struct walk *w, __u64 address, __u64 size)
{
    __u64 offset = address - w->window_start;
    if (__builtin_expect(offset < WALK_WINDOW_SIZE && offset + size <= w->window_size, 1))
        return true;
    return address % PAGE_SIZE <= PAGE_SIZE - size && window_move(w, address & -WALK_WORD);
}

/* Takes the address in `wanted`. */
WALK_FUNCTION(window_fetch)
{
    __u64 start = (w->wanted - WINDOW_MARGIN) & -WALK_WORD, page = w->wanted & -PAGE_SIZE;
    return window_move(w, start > page ? start : page);
}

WALK_INLINE bool walk_read_stack(struct walk *w, __u64 address, __u64 *word)
{
    if (__builtin_expect(address - w->window_start >= w->window_size, 0)) {
        w->wanted = address;
        if (!window_fetch(w))
            return false;
    }
    *word = window_word(w, address - w->window_start);
    return true;
}
