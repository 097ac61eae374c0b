/* The layout is that of pcHeader, functab and _func in Go's runtime/symtab.go. It is searched in place. */
#include "daemon/symbols/go_table.h"

#include "daemon/process/files.h"
#include "daemon/symbols/symtab.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

typedef struct {
    uint32_t magic;
    uint8_t padding[2], instruction_size, pointer_size;
    uint64_t function_count, file_count;
    uint64_t text;                            /* 0 if it is left to the loader */
    uint64_t names, units, files, pcs, slots; /* offsets from the header */
} Header;

/* Sorted, with one more that ends the last function. */
typedef struct {
    uint32_t start;  /* from `text` */
    uint32_t record; /* from the first slot; the record's second word is its name's offset */
} Slot;

typedef struct {
    const ElfFile *file;
    uint64_t offset;
    Header header;
} Table;

static bool read_slot(const Table *table, uint64_t index, Slot *slot)
{
    return elf_file_read(table->file, table->offset + table->header.slots + index * sizeof *slot, slot,
                         sizeof *slot);
}

static bool find_slot(const Table *table, uint64_t address, Slot *slot)
{
    uint64_t distance = address - table->header.text, low = 0, high = table->header.function_count;
    if (high == 0 || high > UINT32_MAX || !read_slot(table, high, slot) || distance >= slot->start)
        return false;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        if (!read_slot(table, middle, slot))
            return false;
        *(slot->start <= distance ? &low : &high) = middle;
    }
    return read_slot(table, low, slot) && slot->start <= distance;
}

static char *name_of(const Table *table, Slot slot)
{
    uint32_t record[2];
    if (!elf_file_read(table->file, table->offset + table->header.slots + slot.record, record, sizeof record))
        return NULL;
    char name[SYMBOL_NAME_SIZE];
    size_t size =
        descriptor_read(table->file->fd, table->offset + table->header.names + record[1], name, sizeof name);
    return size && name[0] ? g_strndup(name, size) : NULL;
}

/* Go's own linker puts Go's code first. It was used if that makes the entry point Go's start-up function. */
static bool assume_text_comes_first(Table *table)
{
    const Elf64_Shdr *text = elf_file_section(table->file, ".text");
    uint64_t entry = table->file->header.e_entry;
    table->header.text = text ? text->sh_addr : 0;
    Slot slot;
    if (!find_slot(table, entry, &slot) || table->header.text + slot.start != entry)
        return false;
    g_autofree char *name = name_of(table, slot);
    return name && g_str_has_prefix(name, "_rt0_");
}

char *go_function_at(const ElfFile *file, uint64_t address)
{
    const Elf64_Shdr *section = elf_file_section(file, ".gopclntab");
    if (!section)
        section = elf_file_section(file, ".data.rel.ro.gopclntab");
    Table table = {.file = file, .offset = section ? section->sh_offset : 0};
    if (!section || !elf_file_read(file, table.offset, &table.header, sizeof table.header) ||
        (table.header.magic != MAGIC_1_18 && table.header.magic != MAGIC_1_20) ||
        table.header.pointer_size != sizeof(uint64_t) ||
        (!table.header.text && !assume_text_comes_first(&table)))
        return NULL;
    Slot slot;
    return find_slot(&table, address, &slot) ? name_of(&table, slot) : NULL;
}
