/* A debug file, as the child reads it. It serves as its own shared file, so that libdw looks for no other.
 * A fault inside libdw ends only the confined child, and is libdw's to mend. */
#include "daemon/symbols/dwarf/reader.h"
#include "daemon/symbols/dwarf/table.h"
#include "tests/fuzz/fuzz.h"

/* The seeds' code starts at the first. */
static const Extent question[] = {{0x1000, 0x30}, {0x1038, 0x100}};

static void use(GBytes *answer)
{
    g_autoptr(DwarfTable) table = dwarf_table_new();
    g_autoptr(FrameTable) frames = frame_table_new();
    Frame *function = frame_table_intern(frames, &(FrameInfo){.name = "function"}), *chain[DWARF_MAX_DEPTH];
    if (!dwarf_table_add(table, answer))
        return;
    for (const Extent *extent = question; extent < question + G_N_ELEMENTS(question); extent++)
        for (uint64_t offset = 0; offset < extent->size; offset += sizeof(uint64_t))
            g_assert_true(dwarf_table_at(table, extent->address + offset, frames, function, chain) > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *bytes = g_memdup2(data, size), *shared_bytes = g_memdup2(data, size);
    elf_version(EV_CURRENT);
    Elf *file = elf_memory(bytes, size), *shared_file = elf_memory(shared_bytes, size);
    GByteArray *written = dwarf_read(file, shared_file, question, G_N_ELEMENTS(question));
    elf_end(file);
    elf_end(shared_file);
    g_autoptr(GBytes) answer = written ? g_byte_array_free_to_bytes(written) : NULL;
    if (answer)
        use(answer);
    return 0;
}
