/* Unwinds the trampolines that `python -X perf` puts before each call of the eval loop. Some releases give
 * them a frame pointer and some do not:
 *
 *   [endbr64]  sub $8,%rsp                 call *%rcx  add $8,%rsp  ret
 *   [endbr64]  push %rbp; mov %rsp,%rbp    call *%rcx  pop %rbp     ret
 *
 * The instructions that are left to run say where the return address is. */
#pragma once

#include "bpf/walk/env.h"

/* Whether the code starts with these bytes, given as a little-endian number. */
#define CPYTHON_CODE_IS(code, size, bytes)                                                                   \
    ((code) << (64 - 8 * (size)) == (__u64)(bytes) << (64 - 8 * (size)))

WALK_INLINE enum walk_step cpython_step(struct walk *w)
{
    __u64 code = 0, sp = w->at.sp, fp = w->at.fp, pc = 0;
    if (!walk_read(w, w->at.pc, &code, sizeof code))
        return WALK_STEP_DEFAULT;

    bool pops = CPYTHON_CODE_IS(code, 2, 0xc35d) || CPYTHON_CODE_IS(code, 4, 0xc35dd1ff) ||
                CPYTHON_CODE_IS(code, 7, 0xc35dd1ffe58948);
    bool adds = CPYTHON_CODE_IS(code, 5, 0xc308c48348) || CPYTHON_CODE_IS(code, 7, 0xc308c48348d1ff);
    bool bare = CPYTHON_CODE_IS(code, 1, 0xc3) || code == 0xc35dd1ffe5894855 || code == 0x8348d1ff08ec8348 ||
                code == 0xe5894855fa1e0ff3 || code == 0x08ec8348fa1e0ff3;
    if (!(pops || adds || bare) || (pops && !walk_read_stack(w, sp, &fp)))
        return WALK_STEP_DEFAULT;
    if (!bare)
        sp += WALK_WORD;
    if (!walk_read_stack(w, sp, &pc))
        return WALK_STEP_DEFAULT;

    w->at = (struct walk_position){.pc = pc, .sp = sp + WALK_WORD, .fp = fp, .bx = w->at.bx};
    return WALK_STEP_DONE;
}
