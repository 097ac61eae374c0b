/* An ELF file's headers, and checked reads of the rest. libelf would map the file, or hold whole sections
 * in memory. A 32-bit file's structures are widened as they are read. */
#pragma once

#include "daemon/process/cursor.h"
#include "daemon/symbols/extent.h"

#include <elf.h>
#include <glib.h>

typedef struct {
    int fd; /* -1 while the file is closed: reads then fail */
    uint64_t size;
    bool is_32_bit;
    Elf64_Ehdr header;
    Elf64_Phdr *segments;
    Elf64_Shdr *sections;
    size_t segment_count, section_count;
    char *section_names;
    size_t section_names_size;
} ElfFile;

/* Takes over `fd`, which may be -1. NULL unless it is a little-endian ELF file. */
ElfFile *elf_file_new(int fd);
ElfFile *elf_file_from_bytes(const void *bytes, size_t size);
void elf_file_free(ElfFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfFile, elf_file_free)

bool elf_file_read(const ElfFile *file, uint64_t offset, void *out, size_t size);
/* A NUL-terminated copy of a part of the file; NULL if it is larger than `limit` or cannot be read. */
void *elf_file_load(const ElfFile *file, uint64_t offset, uint64_t size, size_t limit);
/* Likewise for a section; `size` is 0 on failure. */
void *elf_file_load_section(const ElfFile *file, const char *name, size_t limit, size_t *size);
/* Where the file keeps what is loaded at `address`, as an offset and the bytes left in that segment. */
bool elf_file_locate(const ElfFile *file, uint64_t address, Extent *place);
/* A little-endian number of `size` bytes at a loaded address. */
bool elf_file_number_at(const ElfFile *file, uint64_t address, size_t size, uint64_t *number);

const Elf64_Shdr *elf_file_section(const ElfFile *file, const char *name);
const Elf64_Shdr *elf_file_section_of_type(const ElfFile *file, uint32_t type);
const Elf64_Phdr *elf_file_segment(const ElfFile *file, uint32_t type);

/* In hexadecimal; NULL if there is none. */
char *elf_file_build_id(const ElfFile *file);
/* The cursor's remaining bytes in that form; NULL if they are too few or too many for a build ID. */
char *elf_format_build_id(Cursor id);
/* Whether the two have the same size and headers. */
bool elf_file_same_layout(const ElfFile *a, const ElfFile *b);
