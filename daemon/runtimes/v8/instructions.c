#include "daemon/runtimes/v8/instructions.h"

#include "daemon/runtimes/v8/deopt.h"

/* Naming the sample has read its code. Some code does not say whose it is, and waits for a frame that does.
 */
static V8Compiled *code_of(V8Isolate *isolate, const struct walk_frame *frame)
{
    V8Compiled *compiled =
        isolate ? v8_code_index_known(&isolate->codes, trace_address(frame), isolate->moment) : NULL;
    return compiled && (compiled->function || compiled->code.kind < V8_CODE_SPARKPLUG) ? compiled : NULL;
}

bool v8_name_instruction(V8Isolate *isolate, const struct walk_frame *frame, const struct walk_frame *at,
                         Namer *namer)
{
    V8Compiled *compiled = code_of(isolate, frame);
    if (!compiled)
        return false;
    uint32_t offset = at->pc - compiled->code.start;
    bool is_return = !(at->flags & WALK_FRAME_EXACT);
    /* Instructions that no sample has met would crowd the table of sites. */
    Frame *frames[V8_MAX_INLINE_DEPTH];
    size_t count =
        at != frame && compiled->code.kind >= V8_CODE_SPARKPLUG
            ? v8_compiled_frames_at(compiled, &isolate->catalog, isolate->sizes, offset, is_return, frames)
            : 0;
    for (size_t i = 0; i < count; i++)
        namer->push(namer, frames[i]);
    if (count)
        return true;
    V8Site site = v8_compiled_site(compiled, &isolate->catalog, isolate->sizes, offset, is_return);
    for (unsigned i = 0; i < site.count; i++)
        namer->push(namer, v8_site_frames(&site)[i]);
    return true;
}

bool v8_locate_code(V8Isolate *isolate, const struct walk_frame *frame, RuntimeCode *code)
{
    V8Compiled *compiled = code_of(isolate, frame);
    if (!compiled || v8_heap_epoch(&isolate->catalog.heap) == V8_NO_EPOCH ||
        !v8_compiled_refresh(compiled, &isolate->catalog.heap))
        return false;
    bool by_function = v8_code_is_anonymous(&compiled->code);
    *code =
        (RuntimeCode){{compiled->code.start, compiled->code.size},
                      by_function ? compiled->function->identity : (uint64_t)compiled->code.optimization_id};
    return true;
}
