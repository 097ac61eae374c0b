#include "daemon/capture/raw_sample.h"

#include "daemon/process/cursor.h"

bool raw_sample_parse(RawSample *sample, const void *bytes, size_t size)
{
    Cursor cursor = cursor_over(bytes, size);
    *sample = (RawSample){.head = (const void *)cursor_take(&cursor, sizeof *sample->head)};
    if (!sample->head || sample->head->kernel_depth > ABI_MAX_KERNEL_FRAMES ||
        sample->head->stream >= ABI_STREAMS)
        return false;
    sample->kernel = (const void *)cursor_take(&cursor, sample->head->kernel_depth * sizeof *sample->kernel);
    if (sample->head->flags & RECORD_EVENT &&
        (sample->head->kernel_depth * sizeof *sample->kernel != sizeof(struct probe_hit) ||
         !(sample->head->flags & RECORD_USER)))
        return false;
    if (!(sample->head->flags & RECORD_USER))
        return !cursor.failed;

    const struct record_user *user = sample->user = (const void *)cursor_take(&cursor, sizeof *user);
    if (!user || user->depth > WALK_MAX_FRAMES || user->note_count > WALK_MAX_NOTES ||
        user->end > WALK_NO_RULE)
        return false;
    sample->frames = (const void *)cursor_take(&cursor, user->depth * sizeof *sample->frames);
    sample->notes = (const void *)cursor_take(&cursor, user->note_count * sizeof *sample->notes);
    if (sample->head->flags & RECORD_TOP)
        sample->top = (const void *)cursor_take(&cursor, sizeof *sample->top);
    sample->stack = cursor_take(&cursor, user->stack_size);
    return !cursor.failed && (!sample->top || (sample->top->stack_size <= ABI_TOP_STACK_SIZE &&
                                               sample->top->code_size <= ABI_TOP_CODE_SIZE));
}
