#include "daemon/symbols/plt.h"

#include "daemon/process/cursor.h"

#define STUB_BYTES 16
#define SHORT_STUB_BYTES 8
#define MAX_RELOCATIONS (1 << 20)
#define RELOCATIONS_PER_READ 512

static bool skip(Cursor *code, const char *bytes)
{
    Cursor after = *code;
    const uint8_t *found = cursor_take(&after, strlen(bytes));
    if (!found || memcmp(found, bytes, strlen(bytes)) != 0)
        return false;
    *code = after;
    return true;
}

/* A stub is [endbr64] [bnd] jmp *slot(%rip), and then whatever lazy binding needs. */
static bool slot_of_stub(const ElfFile *file, const Elf64_Shdr *section, uint64_t address, uint64_t *slot)
{
    /* A static program's stubs are short and have no entry size; lld's are long and have none either. */
    uint8_t bytes[STUB_BYTES];
    for (size_t size = SHORT_STUB_BYTES; size <= STUB_BYTES; size *= 2) {
        uint64_t start = (address - section->sh_addr) / size * size;
        if (size < section->sh_entsize || !elf_file_read(file, section->sh_offset + start, bytes, size))
            continue;
        Cursor code = cursor_over(bytes, size);
        skip(&code, "\xf3\x0f\x1e\xfa");
        skip(&code, "\xf2");
        if (!skip(&code, "\xff\x25"))
            continue;
        int32_t distance = cursor_uint(&code, sizeof distance);
        *slot = section->sh_addr + start + code.position + distance;
        if (!code.failed)
            return true;
    }
    return false;
}

static bool find_relocation(const ElfFile *file, const char *section_name, uint64_t slot, Elf64_Rela *found)
{
    const Elf64_Shdr *section = elf_file_section(file, section_name);
    uint64_t total = section ? MIN(section->sh_size / sizeof *found, MAX_RELOCATIONS) : 0;
    Elf64_Rela batch[RELOCATIONS_PER_READ];
    for (uint64_t first = 0; first < total; first += RELOCATIONS_PER_READ) {
        size_t count = MIN(total - first, RELOCATIONS_PER_READ);
        if (!elf_file_read(file, section->sh_offset + first * sizeof *found, batch, count * sizeof *found))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (batch[i].r_offset == slot) {
                *found = batch[i];
                return true;
            }
        }
    }
    return false;
}

bool plt_relocation_at(const ElfFile *file, uint64_t address, Elf64_Rela *relocation)
{
    static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    if (file->header.e_machine != EM_X86_64 || file->is_32_bit)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const Elf64_Shdr *section = elf_file_section(file, names[i]);
        uint64_t slot;
        if (section && extent_holds((Extent){section->sh_addr, section->sh_size}, address))
            return slot_of_stub(file, section, address, &slot) &&
                   (find_relocation(file, ".rela.plt", slot, relocation) ||
                    find_relocation(file, ".rela.dyn", slot, relocation));
    }
    return false;
}
