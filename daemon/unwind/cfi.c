#include "daemon/unwind/cfi.h"

#include <dwarf.h>
#include <elf.h>

#define GROUP_SIZE 256
#define MAX_FUNCTIONS (4 * 1024 * 1024)
#define MAX_SCANNED_RECORDS (256 * 1024)
#define MAX_SCANNED_BYTES (64 * 1024 * 1024)
#define MAX_HEADER_SIZE 24
#define HEADER_VERSION 1

/* As in .eh_frame_hdr's table: both are relative to the Cfi's `base`. */
typedef struct {
    int32_t start, fde;
} Entry;

struct Cfi {
    uint64_t base;
    uint64_t table;   /* the address of the file's own table, or 0 */
    uint32_t count;   /* of its entries */
    GArray *resident; /* the first entry of each of its groups; without a table, all entries */
    Fde fde;          /* the last one read, for its CIE: most functions share one */
};

static bool read_header(Cfi *cfi, const Memory *file, Extent header)
{
    uint8_t bytes[MAX_HEADER_SIZE];
    Cursor cursor =
        cursor_over(bytes, file->read(file, header.address, bytes, MIN(header.size, sizeof bytes)));
    uint8_t version = cursor_uint(&cursor, 1), frames_encoding = cursor_uint(&cursor, 1);
    uint8_t count_encoding = cursor_uint(&cursor, 1), table_encoding = cursor_uint(&cursor, 1);
    eh_frame_pointer(&cursor, frames_encoding, header.address);
    uint64_t count = eh_frame_pointer(&cursor, count_encoding, header.address);
    if (cursor.failed || version != HEADER_VERSION ||
        table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) || count > MAX_FUNCTIONS)
        return false;

    cfi->base = header.address;
    cfi->table = header.address + cursor.position;
    cfi->count = count;
    Entry entry;
    for (uint64_t i = 0; i < count && memory_read(file, cfi->table + i * sizeof entry, &entry, sizeof entry);
         i += GROUP_SIZE)
        g_array_append_val(cfi->resident, entry);
    return true;
}

static int compare_entries(gconstpointer left, gconstpointer right)
{
    const Entry *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static void scan_frames(Cfi *cfi, const Memory *file, Extent frames)
{
    g_auto(Fde) fde = {0};
    cfi->base = frames.address;
    uint64_t address = frames.address, next = 0;
    for (unsigned i = 0;
         i < MAX_SCANNED_RECORDS && address - frames.address < MIN(frames.size, MAX_SCANNED_BYTES); i++) {
        if (fde_read(&fde, file, address, &next) && fde.start < fde.end) {
            Entry entry = {(int32_t)(fde.start - cfi->base), (int32_t)(address - cfi->base)};
            g_array_append_val(cfi->resident, entry);
        }
        if (!next)
            break;
        address = next;
    }
    g_array_sort(cfi->resident, compare_entries);
}

Cfi *cfi_new(const Memory *file, Extent header, Extent frames)
{
    Cfi *cfi = g_new0(Cfi, 1);
    cfi->resident = g_array_new(FALSE, FALSE, sizeof(Entry));
    if (!read_header(cfi, file, header))
        scan_frames(cfi, file, frames);
    return cfi;
}

void cfi_free(Cfi *cfi)
{
    if (!cfi)
        return;
    g_array_unref(cfi->resident);
    fde_clear(&cfi->fde);
    g_free(cfi);
}

static G_DEFINE_QUARK(cfi, cfi)

    Cfi *cfi_of(Binary *binary)
{
    Cfi *cfi = binary_get_data(binary, cfi_quark());
    if (cfi)
        return cfi;
    Extent header = {0}, frames = {0};
    uint64_t alignment = 0;
    binary_segment(binary, PT_GNU_EH_FRAME, &header, &alignment);
    binary_section(binary, ".eh_frame", &frames);
    cfi = cfi_new(binary_memory(binary), header, frames);
    binary_set_data(binary, cfi_quark(), cfi, (GDestroyNotify)cfi_free);
    return cfi;
}

/* The last entry that starts at or before `address`, or NULL. Lowers `gap_end` to the start of the next. */
static const Entry *search(const Cfi *cfi, const Entry *entries, size_t count, uint64_t address,
                           uint64_t *gap_end)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        uint64_t start = cfi->base + (uint64_t)entries[middle].start;
        if (start <= address) {
            low = middle + 1;
        } else {
            high = middle;
            *gap_end = start;
        }
    }
    return low ? &entries[low - 1] : NULL;
}

bool cfi_find(Cfi *cfi, const Memory *file, uint64_t address, CfiRow *row, uint64_t *function_start)
{
    *row = (CfiRow){.end = UINT64_MAX};
    const Entry *resident = (const Entry *)cfi->resident->data;
    const Entry *entry = search(cfi, resident, cfi->resident->len, address, &row->end);
    Entry group[GROUP_SIZE];
    if (entry && cfi->table) {
        uint64_t first = (uint64_t)(entry - resident) * GROUP_SIZE;
        size_t size = file->read(file, cfi->table + first * sizeof *entry, group,
                                 MIN(GROUP_SIZE, cfi->count - first) * sizeof *entry);
        entry = search(cfi, group, size / sizeof *entry, address, &row->end);
    }

    Fde *fde = &cfi->fde;
    uint64_t next = 0;
    bool is_read =
        entry && fde_read(fde, file, cfi->base + (uint64_t)entry->fde, &next) && address >= fde->start;
    bool holds = is_read && address < fde->end;
    if (holds) {
        *row = cfi_program_run(fde, address);
        *function_start = fde->start;
    } else if (is_read) {
        row->start = fde->end;
    }
    g_clear_pointer(&fde->fde_bytes, g_free);
    return holds;
}
