/* A dump that is written in two pieces. Each aligned word of the input is looked up as an address. */
#include "daemon/model/clock.h"
#include "daemon/process/cursor.h"
#include "daemon/symbols/jitdump.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

static void look_up_each_word(JitDump *dump, Cursor words)
{
    uint64_t now = clock_now_ns(CLOCK_MONOTONIC);
    while (cursor_left(&words)) {
        uint64_t address = cursor_uint(&words, sizeof address);
        JitCode code;
        if (jitdump_at(dump, address, now, &code))
            g_assert(address - code.start < code.size && *code.frame->info.name);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(FrameTable) frames = frame_table_new();
    int fd = memfd_create("dump", 0);
    g_autoptr(JitDump) dump = jitdump_new(frames, fd);
    ssize_t first = write(fd, data, size / 2);
    look_up_each_word(dump, cursor_over(data, first));
    ssize_t second = write(fd, data + first, size - first);
    look_up_each_word(dump, cursor_over(data, first + second));
    return 0;
}
