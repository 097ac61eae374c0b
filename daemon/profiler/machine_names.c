#include "daemon/profiler/machine_names.h"

#include "bpf/walk/env.h"
#include "daemon/symbols/kernel.h"
#include "daemon/unwind/cfi.h"

#include <inttypes.h>

#define CACHE_BITS 13
#define WAYS 4
/* No binary has this id. */
#define KERNEL_FILE 0

typedef struct {
    uint32_t file : 31;
    uint32_t is_symbol : 1;
    uint32_t address; /* the low half, which tells apart all the code of one file */
    Frame *frame;
} Entry;

struct MachineNames {
    Entry buckets[1 << CACHE_BITS][WAYS];
    FrameTable *frames;
    KernelSymbols *kernel;
};

MachineNames *machine_names_new(FrameTable *frames)
{
    MachineNames *names = g_new0(MachineNames, 1);
    names->frames = frames;
    names->kernel = kernel_symbols_new(frames, "/proc/kallsyms");
    return names;
}

void machine_names_free(MachineNames *names)
{
    if (!names)
        return;
    for (size_t bucket = 0; bucket < G_N_ELEMENTS(names->buckets); bucket++)
        for (unsigned way = 0; way < WAYS; way++)
            frame_unref(names->buckets[bucket][way].frame);
    kernel_symbols_free(names->kernel);
    g_free(names);
}

void machine_names_note_kernel_code(MachineNames *names, const MappedFile *code)
{
    kernel_symbols_note(names->kernel, code->start, code->end - code->start, code->path);
}

/* The entry for this address. If its frame is NULL, it has just been made, in place of the oldest. */
static Entry *find(MachineNames *names, uint32_t file, uint32_t address)
{
    Entry *bucket = names->buckets[walk_mix((uint64_t)file << 32 | address) >> (64 - CACHE_BITS)];
    for (Entry *entry = bucket; entry < bucket + WAYS; entry++)
        if (entry->address == address && entry->file == file && entry->frame)
            return entry;
    frame_unref(bucket[WAYS - 1].frame);
    memmove(bucket + 1, bucket, (WAYS - 1) * sizeof *bucket);
    *bucket = (Entry){.file = file, .address = address};
    return bucket;
}

Frame *machine_names_kernel(MachineNames *names, uint64_t address)
{
    if (!kernel_symbols_is_fixed(names->kernel, address))
        return kernel_symbols_at(names->kernel, address);
    Entry *entry = find(names, KERNEL_FILE, (uint32_t)address);
    if (!entry->frame)
        entry->frame = frame_ref(kernel_symbols_at(names->kernel, address));
    return entry->frame;
}

/* Named after the function's start where CFI gives that, so that one function is one row. */
static Frame *offset_frame(MachineNames *names, Binary *binary, uint64_t address)
{
    CfiRow row;
    cfi_find(cfi_of(binary), binary_memory(binary), address, &row, &address);
    g_autofree char *name = g_strdup_printf("%s+0x%" PRIx64, binary_name(binary), address);
    return frame_table_intern(
        names->frames, &(FrameInfo){.name = name, .module = binary_name(binary), .kind = FRAME_NATIVE});
}

Frame *machine_names_native(MachineNames *names, const Mapping *mapping, Target *target, uint64_t address,
                            bool *is_symbol)
{
    address -= mapping->bias;
    Entry *entry = find(names, binary_id(mapping->binary), (uint32_t)address);
    if (!entry->frame) {
        Frame *frame = binary_function_at(mapping->binary, target, address);
        entry->is_symbol = frame != NULL;
        entry->frame = frame_ref(frame ? frame : offset_frame(names, mapping->binary, address));
    }
    *is_symbol = entry->is_symbol;
    return entry->frame;
}
