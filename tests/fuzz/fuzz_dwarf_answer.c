/* What a child that has been taken over by a debug file might write. */
#include "daemon/process/cursor.h"
#include "daemon/symbols/dwarf/table.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) answer = g_bytes_new(data, size);
    g_autoptr(DwarfTable) table = dwarf_table_new();
    g_autoptr(FrameTable) frames = frame_table_new();
    Frame *function = frame_table_intern(frames, &(FrameInfo){.name = "function"});
    if (!dwarf_table_add(table, answer))
        return 0;
    /* The first ageing drops nothing, and the second what no word of the answer points at. */
    for (unsigned round = 0; round < 3; round++) {
        for (Cursor words = cursor_over(data, size); cursor_left(&words);) {
            Frame *chain[DWARF_MAX_DEPTH];
            size_t count =
                dwarf_table_at(table, cursor_uint(&words, sizeof(uint32_t)), frames, function, chain);
            g_assert(count == 0 || chain[count - 1]->info.name == function->info.name);
        }
        dwarf_table_age(table);
        g_assert(dwarf_table_bytes(table) <= size);
    }
    return 0;
}
