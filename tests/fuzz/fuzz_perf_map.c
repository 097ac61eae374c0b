/* A map that is written in two pieces. The address that starts each line is looked up. */
#include "daemon/model/clock.h"
#include "daemon/symbols/perf_map.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void look_up_each_line(PerfMap *map, const GString *text, int64_t stamp)
{
    JitMoment moment = {clock_now_ns(CLOCK_MONOTONIC), stamp};
    for (const char *line = text->str; line; line = memchr(line + 1, '\n', text->str + text->len - line)) {
        uint64_t address = g_ascii_strtoull(line, NULL, 16);
        JitCode code;
        if (perf_map_at(map, address, moment, &code))
            g_assert(address - code.start < code.size && *code.frame->info.name);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) text = g_string_new_len((const char *)data, (gssize)size);
    g_autoptr(FrameTable) frames = frame_table_new();
    int fd = memfd_create("map", 0);
    g_autoptr(PerfMap) map = perf_map_new(frames, fd, 0);
    ssize_t first = write(fd, data, size / 2);
    look_up_each_line(map, text, first);
    ssize_t second = write(fd, data + first, size - first);
    look_up_each_line(map, text, size % 2 ? first + second : -1);
    return 0;
}
