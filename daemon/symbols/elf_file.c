#include "daemon/symbols/elf_file.h"

#include "daemon/process/files.h"

#include <sys/mman.h>
#include <unistd.h>

#define MAX_SEGMENTS 256
#define MAX_SECTIONS 4096
#define MAX_SECTION_NAMES_BYTES (256 << 10)
#define MAX_NOTES_BYTES (64 << 10)
#define MAX_BUILD_ID_BYTES 64

bool elf_file_read(const ElfFile *file, uint64_t offset, void *out, size_t size)
{
    return offset <= file->size && size <= file->size - offset &&
           descriptor_read(file->fd, offset, out, size) == size;
}

void *elf_file_load(const ElfFile *file, uint64_t offset, uint64_t size, size_t limit)
{
    if (size > limit || size > file->size)
        return NULL;
    g_autofree char *bytes = g_malloc(size + 1);
    bytes[size] = '\0';
    return elf_file_read(file, offset, bytes, size) ? g_steal_pointer(&bytes) : NULL;
}

static size_t word_size(const ElfFile *file)
{
    return file->is_32_bit ? sizeof(Elf32_Addr) : sizeof(Elf64_Addr);
}

static bool read_header(ElfFile *file)
{
    Elf64_Ehdr *header = &file->header;
    if (!elf_file_read(file, 0, header, sizeof *header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_ident[EI_DATA] != ELFDATA2LSB)
        return false;
    file->is_32_bit = header->e_ident[EI_CLASS] == ELFCLASS32;
    if (!file->is_32_bit)
        return header->e_ident[EI_CLASS] == ELFCLASS64;

    Elf32_Ehdr narrow;
    memcpy(&narrow, header, sizeof narrow);
    header->e_entry = narrow.e_entry;
    header->e_phoff = narrow.e_phoff;
    header->e_shoff = narrow.e_shoff;
    memcpy(&header->e_flags, &narrow.e_flags, sizeof narrow - offsetof(Elf32_Ehdr, e_flags));
    return true;
}

static Elf64_Phdr take_segment(const ElfFile *file, Cursor *table)
{
    Elf64_Phdr segment = {.p_type = cursor_uint(table, 4)};
    if (!file->is_32_bit)
        segment.p_flags = cursor_uint(table, 4);
    uint64_t *words[] = {&segment.p_offset, &segment.p_vaddr, &segment.p_paddr, &segment.p_filesz,
                         &segment.p_memsz};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        *words[i] = cursor_uint(table, word_size(file));
    if (file->is_32_bit)
        segment.p_flags = cursor_uint(table, 4);
    segment.p_align = cursor_uint(table, word_size(file));
    return segment;
}

static Elf64_Shdr take_section(const ElfFile *file, Cursor *table)
{
    size_t word = word_size(file);
    Elf64_Shdr section;
    section.sh_name = cursor_uint(table, 4);
    section.sh_type = cursor_uint(table, 4);
    section.sh_flags = cursor_uint(table, word);
    section.sh_addr = cursor_uint(table, word);
    section.sh_offset = cursor_uint(table, word);
    section.sh_size = cursor_uint(table, word);
    section.sh_link = cursor_uint(table, 4);
    section.sh_info = cursor_uint(table, 4);
    section.sh_addralign = cursor_uint(table, word);
    section.sh_entsize = cursor_uint(table, word);
    return section;
}

static void read_segments(ElfFile *file)
{
    size_t count = MIN(file->header.e_phnum, MAX_SEGMENTS);
    size_t size = count * (file->is_32_bit ? sizeof(Elf32_Phdr) : sizeof(Elf64_Phdr));
    g_autofree void *bytes = elf_file_load(file, file->header.e_phoff, size, size);
    Cursor table = cursor_over(bytes, size);
    file->segment_count = bytes ? count : 0;
    file->segments = g_new(Elf64_Phdr, file->segment_count);
    for (size_t i = 0; i < file->segment_count; i++)
        file->segments[i] = take_segment(file, &table);
}

/* A program runs without section headers, so damaged ones count as none. */
static void read_sections(ElfFile *file)
{
    size_t count = MIN(file->header.e_shnum, MAX_SECTIONS);
    size_t size = count * (file->is_32_bit ? sizeof(Elf32_Shdr) : sizeof(Elf64_Shdr));
    g_autofree void *bytes = elf_file_load(file, file->header.e_shoff, size, size);
    Cursor table = cursor_over(bytes, size);
    file->section_count = bytes ? count : 0;
    file->sections = g_new(Elf64_Shdr, file->section_count);
    for (size_t i = 0; i < file->section_count; i++)
        file->sections[i] = take_section(file, &table);

    if (file->header.e_shstrndx >= file->section_count)
        return;
    const Elf64_Shdr *names = &file->sections[file->header.e_shstrndx];
    file->section_names = elf_file_load(file, names->sh_offset, names->sh_size, MAX_SECTION_NAMES_BYTES);
    file->section_names_size = file->section_names ? names->sh_size : 0;
}

ElfFile *elf_file_new(int fd)
{
    g_autoptr(ElfFile) file = g_new0(ElfFile, 1);
    file->fd = fd;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    file->size = status.st_size;
    if (!read_header(file))
        return NULL;
    read_segments(file);
    read_sections(file);
    return g_steal_pointer(&file);
}

ElfFile *elf_file_from_bytes(const void *bytes, size_t size)
{
    int fd = memfd_create("elf", MFD_CLOEXEC);
    if (fd >= 0 && write(fd, bytes, size) != (ssize_t)size)
        descriptor_clear(&fd);
    return elf_file_new(fd);
}

void elf_file_free(ElfFile *file)
{
    if (!file)
        return;
    descriptor_clear(&file->fd);
    g_free(file->segments);
    g_free(file->sections);
    g_free(file->section_names);
    g_free(file);
}

bool elf_file_locate(const ElfFile *file, uint64_t address, Extent *place)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == PT_LOAD &&
            extent_holds((Extent){segment->p_vaddr, segment->p_filesz}, address)) {
            uint64_t skipped = address - segment->p_vaddr;
            *place = (Extent){segment->p_offset + skipped, segment->p_filesz - skipped};
            return true;
        }
    }
    return false;
}

bool elf_file_number_at(const ElfFile *file, uint64_t address, size_t size, uint64_t *number)
{
    Extent place;
    *number = 0;
    return elf_file_locate(file, address, &place) && size <= place.size &&
           elf_file_read(file, place.address, number, size);
}

const Elf64_Shdr *elf_file_section(const ElfFile *file, const char *name)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        if (section->sh_name < file->section_names_size &&
            g_str_equal(file->section_names + section->sh_name, name))
            return section;
    }
    return NULL;
}

void *elf_file_load_section(const ElfFile *file, const char *name, size_t limit, size_t *size)
{
    const Elf64_Shdr *section = elf_file_section(file, name);
    void *bytes = section ? elf_file_load(file, section->sh_offset, section->sh_size, limit) : NULL;
    *size = bytes ? section->sh_size : 0;
    return bytes;
}

const Elf64_Shdr *elf_file_section_of_type(const ElfFile *file, uint32_t type)
{
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].sh_type == type)
            return &file->sections[i];
    return NULL;
}

const Elf64_Phdr *elf_file_segment(const ElfFile *file, uint32_t type)
{
    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == type)
            return &file->segments[i];
    return NULL;
}

static const uint8_t *take_padded(Cursor *notes, uint64_t size)
{
    const uint8_t *bytes = cursor_take(notes, size);
    cursor_take(notes, -size % sizeof(Elf64_Word));
    return bytes;
}

char *elf_format_build_id(Cursor id)
{
    if (cursor_left(&id) < 2 || cursor_left(&id) > MAX_BUILD_ID_BYTES)
        return NULL;
    GString *text = g_string_new(NULL);
    while (cursor_left(&id))
        g_string_append_printf(text, "%02x", (unsigned)cursor_uint(&id, 1));
    return g_string_free(text, false);
}

static char *build_id_among(const ElfFile *file, uint64_t offset, uint64_t size)
{
    g_autofree void *bytes = elf_file_load(file, offset, size, MAX_NOTES_BYTES);
    for (Cursor notes = cursor_over(bytes, bytes ? size : 0); cursor_left(&notes);) {
        uint64_t owner_size = cursor_uint(&notes, 4), id_size = cursor_uint(&notes, 4);
        uint64_t type = cursor_uint(&notes, 4);
        const uint8_t *owner = take_padded(&notes, owner_size), *id = take_padded(&notes, id_size);
        if (owner && id && type == NT_GNU_BUILD_ID && owner_size == sizeof ELF_NOTE_GNU &&
            memcmp(owner, ELF_NOTE_GNU, owner_size) == 0)
            return elf_format_build_id(cursor_over(id, id_size));
    }
    return NULL;
}

char *elf_file_build_id(const ElfFile *file)
{
    /* A debug file's program headers are its program's, and their offsets mean nothing in it. */
    const Elf64_Shdr *section = elf_file_section(file, ".note.gnu.build-id");
    char *id = section ? build_id_among(file, section->sh_offset, section->sh_size) : NULL;
    for (size_t i = 0; !id && i < file->segment_count; i++)
        if (file->segments[i].p_type == PT_NOTE)
            id = build_id_among(file, file->segments[i].p_offset, file->segments[i].p_filesz);
    return id;
}

static bool same_bytes(const void *a, size_t a_size, const void *b, size_t b_size)
{
    return a_size == b_size && (a_size == 0 || memcmp(a, b, a_size) == 0);
}

bool elf_file_same_layout(const ElfFile *a, const ElfFile *b)
{
    return a->size == b->size &&
           same_bytes(a->segments, a->segment_count * sizeof *a->segments, b->segments,
                      b->segment_count * sizeof *b->segments) &&
           same_bytes(a->sections, a->section_count * sizeof *a->sections, b->sections,
                      b->section_count * sizeof *b->sections);
}
