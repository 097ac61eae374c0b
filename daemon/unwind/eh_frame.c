#include "daemon/unwind/eh_frame.h"

#include <dwarf.h>

#define MAX_FDE_SIZE (1024 * 1024)
#define MAX_CIE_SIZE 1024 /* it may be read again for each FDE */
#define LENGTH_SIZE 4
#define USUAL_RECORD_SIZE 256
#define FORMAT_MASK 0x0f
#define APPLICATION_MASK 0x70

uint64_t eh_frame_pointer(Cursor *cursor, uint8_t encoding, uint64_t address)
{
    uint64_t base = (encoding & APPLICATION_MASK) == DW_EH_PE_pcrel ? address + cursor->position : 0;
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return base + cursor_uint(cursor, 8);
    case DW_EH_PE_udata4:
        return base + cursor_uint(cursor, 4);
    case DW_EH_PE_sdata4:
        return base + (uint64_t)(int32_t)cursor_uint(cursor, 4);
    case DW_EH_PE_udata2:
        return base + cursor_uint(cursor, 2);
    case DW_EH_PE_sdata2:
        return base + (uint64_t)(int16_t)cursor_uint(cursor, 2);
    case DW_EH_PE_uleb128:
        return base + cursor_uleb(cursor);
    case DW_EH_PE_sleb128:
        return base + (uint64_t)cursor_sleb(cursor);
    default:
        cursor->failed = true;
        return 0;
    }
}

/* The bytes after a record's length. */
static Cursor read_record(const Memory *file, uint64_t address, uint32_t limit, uint8_t **bytes)
{
    uint8_t head[USUAL_RECORD_SIZE];
    Cursor start = cursor_over(head, file->read(file, address, head, sizeof head));
    uint32_t size = cursor_uint(&start, LENGTH_SIZE);
    if (size == 0 || size > limit)
        return (Cursor){.failed = true};
    *bytes = g_realloc(*bytes, size);
    Cursor cursor = cursor_over(*bytes, size);
    const uint8_t *whole = cursor_take(&start, size);
    if (whole)
        memcpy(*bytes, whole, size);
    else
        cursor.failed = !memory_read(file, address + LENGTH_SIZE, *bytes, size);
    return cursor;
}

static void read_augmentation(Fde *fde, const char *letters, Cursor data)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            fde->pointer_encoding = cursor_uint(&data, 1);
        else if (*letters == 'S')
            fde->is_signal_frame = true;
        else if (*letters == 'L')
            cursor_uint(&data, 1);
        else if (*letters == 'P')
            eh_frame_pointer(&data, cursor_uint(&data, 1), 0);
    }
}

static bool read_cie(Fde *fde, const Memory *file, uint64_t address)
{
    if (address && address == fde->cie_address)
        return true;
    fde->cie_address = 0;
    Cursor cursor = read_record(file, address, MAX_CIE_SIZE, &fde->cie_bytes);
    if (cursor_uint(&cursor, 4) != 0)
        return false;
    uint8_t version = cursor_uint(&cursor, 1);
    const char *augmentation = cursor_string(&cursor);
    fde->code_factor = cursor_uleb(&cursor);
    fde->data_factor = cursor_sleb(&cursor);
    /* The return address's column, which the processor fixes. */
    version == 1 ? cursor_uint(&cursor, 1) : cursor_uleb(&cursor);

    fde->pointer_encoding = DW_EH_PE_absptr;
    fde->is_signal_frame = false;
    fde->has_augmentation = augmentation[0] == 'z';
    if (fde->has_augmentation)
        read_augmentation(fde, augmentation + 1, cursor_slice(&cursor, cursor_uleb(&cursor)));
    fde->common_program = cursor_slice(&cursor, cursor_left(&cursor));
    if (cursor.failed || (augmentation[0] && !fde->has_augmentation))
        return false;
    fde->cie_address = address;
    return true;
}

bool fde_read(Fde *fde, const Memory *file, uint64_t address, uint64_t *next)
{
    Cursor cursor = read_record(file, address, MAX_FDE_SIZE, &fde->fde_bytes);
    uint64_t body = address + LENGTH_SIZE;
    *next = cursor.failed ? 0 : body + cursor.size;
    uint32_t cie_distance = cursor_uint(&cursor, 4);
    if (cie_distance == 0 || !read_cie(fde, file, body - cie_distance))
        return false;
    fde->start = eh_frame_pointer(&cursor, fde->pointer_encoding, body);
    fde->end = fde->start + eh_frame_pointer(&cursor, fde->pointer_encoding & FORMAT_MASK, 0);
    if (fde->has_augmentation)
        cursor_take(&cursor, cursor_uleb(&cursor));
    fde->program = cursor_slice(&cursor, cursor_left(&cursor));
    return !cursor.failed && fde->start <= fde->end;
}

void fde_clear(Fde *fde)
{
    g_free(fde->cie_bytes);
    g_free(fde->fde_bytes);
    *fde = (Fde){0};
}
