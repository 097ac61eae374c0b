#include "daemon/profiler/machine_names.h"

#include "bpf/walk/env.h"
#include "daemon/runtimes/runtime.h"
#include "daemon/symbols/kernel.h"
#include "daemon/symbols/source_lines.h"
#include "daemon/unwind/cfi.h"

#include <inttypes.h>

#define CACHE_BITS 13
#define WAYS 4
/* No binary has this id. */
#define KERNEL_FILE 0

typedef struct {
    uint32_t file : 27;
    uint32_t is_used : 1; /* since the last ageing */
    uint32_t awaits_symbol : 1;
    uint32_t is_symbol : 1;
    uint32_t awaits_source : 1;
    uint32_t is_chain : 1;
    uint32_t address; /* the low half, which tells apart all the code of one file */
    union {
        Frame *frame;
        Frame **chain; /* the function, then those inlined into it, innermost first, then NULL */
    };
} Entry;

struct MachineNames {
    Entry buckets[1 << CACHE_BITS][WAYS];
    FrameTable *frames;
    KernelSymbols *kernel;
    SourceLines *source;
};

MachineNames *machine_names_new(FrameTable *frames, Sampler *sampler)
{
    MachineNames *names = g_new0(MachineNames, 1);
    names->frames = frames;
    names->kernel = kernel_symbols_new(frames, sampler_name_kernel_address, sampler);
    names->source = source_lines_new(frames);
    return names;
}

static void entry_clear(Entry *entry)
{
    if (!entry->is_chain) {
        frame_unref(entry->frame);
        return;
    }
    for (Frame **frame = entry->chain; *frame; frame++)
        frame_unref(*frame);
    g_free(entry->chain);
}

void machine_names_free(MachineNames *names)
{
    if (!names)
        return;
    for (size_t bucket = 0; bucket < G_N_ELEMENTS(names->buckets); bucket++)
        for (unsigned way = 0; way < WAYS; way++)
            entry_clear(&names->buckets[bucket][way]);
    source_lines_free(names->source);
    kernel_symbols_free(names->kernel);
    g_free(names);
}

static void age_bucket(Entry *bucket)
{
    Entry *kept = bucket;
    for (Entry *entry = bucket; entry < bucket + WAYS && entry->frame; entry++) {
        Entry aged = *entry;
        *entry = (Entry){0};
        if (aged.is_used) {
            aged.is_used = false;
            *kept++ = aged;
        } else {
            entry_clear(&aged);
        }
    }
}

void machine_names_age(MachineNames *names)
{
    for (size_t bucket = 0; bucket < G_N_ELEMENTS(names->buckets); bucket++)
        age_bucket(names->buckets[bucket]);
    kernel_symbols_forget(names->kernel);
    source_lines_age(names->source);
}

void machine_names_note_kernel_code(MachineNames *names, const MappedFile *code)
{
    kernel_symbols_note(names->kernel, code->start, code->end - code->start, code->path);
}

static Entry *bucket_of(MachineNames *names, uint32_t file, uint32_t address)
{
    return names->buckets[walk_mix((uint64_t)file << 32 | address) >> (64 - CACHE_BITS)];
}

static Entry *find(MachineNames *names, uint32_t file, uint32_t address)
{
    Entry *bucket = bucket_of(names, file, address);
    for (Entry *entry = bucket; entry < bucket + WAYS; entry++)
        if (entry->address == address && entry->file == file && entry->frame)
            return entry;
    return NULL;
}

/* Returns whether this is its first use since the last ageing. Only then is its cache line written. */
static bool note_use(Entry *entry)
{
    if (entry->is_used)
        return false;
    entry->is_used = true;
    return true;
}

/* An entry without a frame, in place of the oldest. */
static Entry *add(MachineNames *names, uint32_t file, uint32_t address)
{
    Entry *bucket = bucket_of(names, file, address);
    entry_clear(&bucket[WAYS - 1]);
    memmove(bucket + 1, bucket, (WAYS - 1) * sizeof *bucket);
    *bucket = (Entry){.file = file, .is_used = true, .address = address};
    return bucket;
}

Frame *machine_names_kernel(MachineNames *names, uint64_t address)
{
    Entry *entry = find(names, KERNEL_FILE, (uint32_t)address);
    if (entry) {
        note_use(entry);
        return entry->frame;
    }
    bool is_fixed;
    Frame *frame = kernel_symbols_at(names->kernel, address, &is_fixed);
    if (is_fixed)
        add(names, KERNEL_FILE, (uint32_t)address)->frame = frame_ref(frame);
    return frame;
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

static void add_source(MachineNames *names, Entry *entry, const SourceQuestion *question)
{
    Frame *chain[DWARF_MAX_DEPTH];
    size_t count = source_lines_at(names->source, question, chain);
    if (count == 0)
        return;
    entry->awaits_source = false;
    frame_unref(entry->frame);
    entry->frame = frame_ref(chain[count - 1]);
    if (count == 1)
        return;
    entry->is_chain = true;
    entry->chain = g_new0(Frame *, count + 1);
    entry->chain[0] = chain[count - 1];
    for (size_t i = 1; i < count; i++)
        entry->chain[i] = frame_ref(chain[i - 1]);
}

NativeName machine_names_native(MachineNames *names, const Mapping *mapping, Target *target,
                                const struct walk_frame *frame, bool is_recorded)
{
    Binary *binary = mapping->binary;
    uint64_t address = trace_address(frame) - mapping->bias;
    Entry *entry =
        find(names, binary_id(binary), (uint32_t)address) ?: add(names, binary_id(binary), (uint32_t)address);
    if (note_use(entry))
        source_lines_keep(binary, address);
    if (entry->awaits_symbol && binary_settle_symbols(binary, target))
        frame_unref(g_steal_pointer(&entry->frame));
    if (!entry->frame) {
        bool is_settled = binary_settle_symbols(binary, target);
        Frame *function = binary_function_at(binary, target, address);
        entry->awaits_symbol = !function && !is_settled;
        entry->is_symbol = function != NULL;
        /* A runtime's users are after their own lines, not the runtime's. */
        entry->awaits_source = function && !runtime_class_of(binary);
        entry->frame = frame_ref(function ? function : offset_frame(names, binary, address));
    }
    if (entry->awaits_source)
        add_source(names, entry,
                   &(SourceQuestion){binary, target, address, entry->frame, frame->flags & WALK_FRAME_EXACT,
                                     is_recorded});
    if (entry->is_chain)
        return (NativeName){entry->chain + 1, entry->chain[0], true};
    return (NativeName){NULL, entry->frame, entry->is_symbol};
}

void machine_names_work(MachineNames *names)
{
    source_lines_work(names->source);
}
