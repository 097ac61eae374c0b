/* Asks of a binary all that the daemon does. */
#include "daemon/symbols/binary_private.h"
#include "tests/fuzz/fuzz.h"

#include <unistd.h>

#define MAX_ADDRESSES 64

static void note_address(void *addresses, const char *name G_GNUC_UNUSED, Extent symbol)
{
    g_array_append_val(addresses, symbol.address);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ElfFile *file = elf_file_from_bytes(data, size);
    if (!file)
        return 0;
    g_autoptr(FrameTable) frames = frame_table_new();
    g_autoptr(Target) target = target_new(getpid());
    Binary *binary = binary_new(frames, file, "/nonexistent/program", 1);

    g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(uint64_t));
    Extent found;
    if (binary_section(binary, ".plt", &found))
        note_address(addresses, NULL, (Extent){found.address + found.size - 1, 0});
    if (binary_find_export(binary, "shown", &found))
        note_address(addresses, NULL, found);
    binary_visit_symbols(binary, target, (const char *[]){"", NULL}, note_address, addresses);
    for (guint i = 0; i < MIN(addresses->len, MAX_ADDRESSES); i++) {
        uint64_t address = g_array_index(addresses, uint64_t, i), word;
        binary_function_at(binary, target, address);
        memory_read(binary_memory(binary), address, &word, sizeof word);
        binary_bias(binary, &(MappedFile){.start = address, .end = address + size}, &word);
    }
    binary_free(binary);
    return 0;
}
