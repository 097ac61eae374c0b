#include "daemon/runtimes/hotspot/instructions.h"

#include "daemon/runtimes/hotspot/nmethod.h"

/* NULL unless the frame runs an nmethod. */
static const struct walk_note *note_of(const Jvm *jvm, const Trace *trace, const struct walk_frame *frame)
{
    if (frame->pc < jvm->description.code_start || frame->pc >= jvm->description.code_end)
        return NULL;
    for (const struct walk_note *note = trace->notes; note < trace->notes + trace->note_count; note++) {
        unsigned tag = note->word[0] >> HOTSPOT_TAG_SHIFT;
        if (note->at == frame->sp && !(tag & HOTSPOT_FROZEN) && tag != HOTSPOT_EPOCH)
            return (tag & HOTSPOT_KIND_MASK) == HOTSPOT_COMPILED ? note : NULL;
    }
    return NULL;
}

/* Names a stack of one frame, with the note that the walker would have taken there. */
bool java_name_instruction(JavaNames *names, const Trace *trace, const struct walk_frame *frame,
                           const struct walk_frame *at, Namer *namer)
{
    const struct walk_note *sampled = note_of(names->jvm, trace, frame);
    if (!sampled)
        return false;
    if (at->pc < names->jvm->description.code_start || at->pc >= names->jvm->description.code_end)
        return true;
    struct walk_note note = *sampled;
    if (at != frame) {
        note.word[0] &= ~((uint64_t)HOTSPOT_EDGE << HOTSPOT_TAG_SHIFT);
        note.word[1] = note.word[1] >> 32 << 32 | (uint32_t)(at->pc - (note.word[0] & HOTSPOT_ADDRESS_MASK));
    }
    java_names_push_stack(names, &(Trace){.frames = at, .depth = 1, .notes = &note, .note_count = 1}, namer);
    return true;
}

/* The method's own instructions end where its stubs begin. */
bool java_locate_code(const Jvm *jvm, const Trace *trace, const struct walk_frame *frame, RuntimeCode *code)
{
    const struct walk_note *note = note_of(jvm, trace, frame);
    if (!note)
        return false;
    const HotspotLayout *layout = &jvm->layout;
    const Nmethod nmethod = {.item.key = note->word[1] >> 32,
                             .address = note->word[0] & HOTSPOT_ADDRESS_MASK};
    uint32_t start = hotspot_peek(jvm->memory, nmethod.address + layout->blob.code, 4) -
                     (layout->compact_blobs ? 0 : nmethod.address);
    uint32_t end = hotspot_peek(jvm->memory, nmethod.address + layout->nmethod.stubs, 4);
    *code = (RuntimeCode){{nmethod.address + start, end - start}, nmethod.item.key};
    return start < end && nmethod_is_alive(jvm, &nmethod);
}
