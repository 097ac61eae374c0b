/* What comes from the kernel: the same bytes as a sample, as side-band records, and as a symbol's text. */
#include "bpf/probe_abi.h"
#include "daemon/capture/raw_sample.h"
#include "daemon/capture/sideband.h"
#include "daemon/symbols/kernel.h"
#include "tests/fuzz/fuzz.h"

/* Copying a part shows that all of it lies in the input. */
static void touch(const void *part, size_t size)
{
    g_free(g_memdup2(part, size));
}

static void read_sample(const uint8_t *data, size_t size)
{
    RawSample sample;
    if (!raw_sample_parse(&sample, data, size))
        return;
    touch(sample.kernel, sample.head->flags & RECORD_EVENT
                             ? sizeof(struct probe_hit)
                             : sample.head->kernel_depth * sizeof *sample.kernel);
    if (!sample.user)
        return;
    touch(sample.frames, sample.user->depth * sizeof *sample.frames);
    touch(sample.notes, sample.user->note_count * sizeof *sample.notes);
    touch(sample.stack, sample.user->stack_size);
    if (sample.top)
        g_assert_true(sample.top->stack_size <= sizeof sample.top->stack &&
                      sample.top->code_size <= sizeof sample.top->code);
}

static const char *look_up(void *text, uint64_t address G_GNUC_UNUSED)
{
    return text;
}

static void name(KernelSymbols *symbols, uint64_t address)
{
    bool is_fixed;
    g_assert_true(g_utf8_validate(kernel_symbols_at(symbols, address, &is_fixed)->info.name, -1, NULL));
}

static void read_records(KernelSymbols *symbols, Cursor records)
{
    while (cursor_left(&records)) {
        struct perf_event_header header;
        uint64_t bits = cursor_uint(&records, sizeof header);
        memcpy(&header, &bits, sizeof header);
        ProcessEvent event;
        sideband_parse_event(&header, cursor_slice(&records, header.size - sizeof header), &event);
        if (event.kind == PROCESS_KERNEL_CODE)
            kernel_symbols_note(symbols, event.file.start, event.file.end - event.file.start,
                                event.file.path);
        name(symbols, event.file.start);
        name(symbols, event.file.end - 1);
        g_free((char *)event.file.path);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_sample(data, size);
    g_autofree char *text = g_strndup((const char *)data, size);
    g_autoptr(FrameTable) frames = frame_table_new();
    g_autoptr(KernelSymbols) symbols = kernel_symbols_new(frames, look_up, text);
    read_records(symbols, cursor_over(data, size));
    return 0;
}
