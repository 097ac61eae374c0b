/* Damages a sound interpreter, then walks and names its stack. The input is a byte of flags, then changes:
 * where (2 bytes), how (1) and what (8). */
#include "daemon/process/cursor.h"
#include "daemon/runtimes/cpython/lines.h"
#include "daemon/runtimes/cpython/threads.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/fake_python.h"

enum {
    FLAG_ENTRY_FRAMES = 1,
    FLAG_CUT_WALK = 2,
    FLAG_IN_PROLOGUE = 4
};
/* Below this bit, one less than the size. With it, the value is made a pointer into the interpreter. */
#define HOW_POINTER 8

static FakePython *sound_interpreter(uint8_t flags)
{
    FakePython *python = fake_python_new(flags & FLAG_ENTRY_FRAMES ? 13 : 11);
    for (unsigned i = 0; i < 3; i++) {
        fake_python_call_native(python, i ? "python3+0x10" : "main");
        fake_python_enter_eval_loop(python);
        fake_python_call(python, fake_python_code(python, "Job.run", "job.py"), i);
        fake_python_call(python, fake_python_code(python, "<lambda>", "<string>"), 0);
        fake_python_add_thread(python);
        fake_python_add_thread(python);
    }
    if (flags & FLAG_IN_PROLOGUE)
        python->description.eval_loop = python->walk.frames[0].pc;
    return python;
}

static void damage(FakePython *python, Cursor *input)
{
    uint64_t offset = cursor_uint(input, 2) % (FAKE_PYTHON_BYTES - sizeof(uint64_t));
    uint8_t how = cursor_uint(input, 1);
    uint64_t value = cursor_uint(input, sizeof value);
    if (how & HOW_POINTER)
        fake_python_poke(python, FAKE_PYTHON_BASE + offset, FAKE_PYTHON_BASE + value % FAKE_PYTHON_BYTES, 8);
    else
        fake_python_poke(python, FAKE_PYTHON_BASE + offset, value, how % HOW_POINTER + 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_array_unref(python_lines_decode(data, size, 1));

    Cursor input = cursor_over(data, size);
    uint8_t flags = cursor_uint(&input, 1);
    g_autoptr(FakePython) python = sound_interpreter(flags);
    while (cursor_left(&input))
        damage(python, &input);

    /* The file is the process's to shape, too. */
    if (!python_layout_read(&python->layout, &python->memory.memory, &python->symbols, NULL))
        return 0;
    python->description.layout = python->layout.walk;
    python_threads_find_slot(&python->description, &python->memory.memory);
    fake_python_sample(python);
    if (flags & FLAG_CUT_WALK) {
        python->trace.depth /= 2;
        python->trace.end = WALK_NO_RULE;
    }
    g_autofree char *first = fake_python_name(python);
    frame_table_sweep(python->frames);
    g_autofree char *cached = fake_python_name(python);
    g_assert_cmpstr(first, ==, cached);
    return 0;
}
