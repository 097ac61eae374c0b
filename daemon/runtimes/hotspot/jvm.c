#include "daemon/runtimes/hotspot/jvm.h"

#include <string.h>

#define MAX_PERF_DATA (256 * 1024)
#define UNLOAD_COUNTER "java.cls.unloadedClasses"

static const struct {
    const char *name;
    size_t member;
} symbol_names[] = {
    {"_ZN12StubCodeDesc5_listE", offsetof(JvmSymbols, stub_list)},
    {"_ZN12StubRoutines19_cont_returnBarrierE", offsetof(JvmSymbols, barrier)},
    {"_ZN12StubRoutines10_cont_thawE", offsetof(JvmSymbols, thaw)},
    {"_ZN17ContinuationEntry10_return_pcE", offsetof(JvmSymbols, entry_pc)},
    {"_ZN12StubRoutines22_cont_returnBarrierExcE", offsetof(JvmSymbols, thaw_end)},
    {"_ZN26jdk_internal_vm_StackChunk12_cont_offsetE", offsetof(JvmSymbols, owner)},
    {"VMContinuations", offsetof(JvmSymbols, has_continuations)},
    {"_ZN14NMethodSweeper11_traversalsE", offsetof(JvmSymbols, sweeps)},
    {"_ZN9CodeCache9_gc_epochE", offsetof(JvmSymbols, markings)},
    {"_ZN9metaspace13InternalStats17_num_arena_deathsE", offsetof(JvmSymbols, freed_arenas)},
    {"UseZGC", offsetof(JvmSymbols, uses_zgc)},
    {"DebugNonSafepoints", offsetof(JvmSymbols, describes_all_code)},
    {"UseCompressedOops", offsetof(JvmSymbols, compressed_oops)},
    {"_ZN28jdk_internal_vm_Continuation12_tail_offsetE", offsetof(JvmSymbols, tail)},
    {"_ZN26jdk_internal_vm_StackChunk14_parent_offsetE", offsetof(JvmSymbols, parent)},
    {"_ZN26jdk_internal_vm_StackChunk10_sp_offsetE", offsetof(JvmSymbols, sp)},
    {"_ZN26jdk_internal_vm_StackChunk14_bottom_offsetE", offsetof(JvmSymbols, bottom)},
    {"_ZN26jdk_internal_vm_StackChunk12_size_offsetE", offsetof(JvmSymbols, size)},
    {"_ZN26jdk_internal_vm_StackChunk15_argsize_offsetE", offsetof(JvmSymbols, argsize)},
    {"_ZN23InstanceStackChunkKlass16_offset_of_stackE", offsetof(JvmSymbols, stack)},
};

static G_DEFINE_QUARK(hotspot_symbols, hotspot_symbols);

static void keep_symbol(void *addresses, const char *name, Extent symbol)
{
    for (size_t i = 0; i < G_N_ELEMENTS(symbol_names); i++)
        if (strcmp(name, symbol_names[i].name) == 0)
            ((uint64_t *)addresses)[i] = symbol.address;
}

void jvm_find_symbols(JvmSymbols *symbols, const RuntimeHome *home)
{
    uint64_t *addresses = binary_get_data(home->binary, hotspot_symbols_quark());
    if (!addresses) {
        const char *names[G_N_ELEMENTS(symbol_names) + 1] = {NULL};
        for (size_t i = 0; i < G_N_ELEMENTS(symbol_names); i++)
            names[i] = symbol_names[i].name;
        addresses = g_new0(uint64_t, G_N_ELEMENTS(symbol_names));
        binary_visit_symbols(home->binary, home->target, names, keep_symbol, addresses);
        binary_set_data(home->binary, hotspot_symbols_quark(), addresses, g_free);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(symbol_names); i++)
        G_STRUCT_MEMBER(uint64_t, symbols, symbol_names[i].member) =
            addresses[i] ? addresses[i] + home->bias : 0;
}

static bool describe_heaps(Jvm *jvm)
{
    const HotspotLayout *layout = &jvm->layout;
    const Memory *memory = jvm->memory;
    struct hotspot_description *out = &jvm->description;
    uint64_t list = hotspot_peek_pointer(memory, layout->cache.heaps);
    uint64_t count = hotspot_peek(memory, list + layout->cache.heap_count, sizeof(int32_t));
    uint64_t array = hotspot_peek_pointer(memory, list + layout->cache.heap_array);
    for (uint64_t i = 0; i < MIN(count, HOTSPOT_MAX_HEAPS); i++) {
        uint64_t heap = hotspot_peek_pointer(memory, array + i * sizeof heap);
        uint64_t starts = heap + layout->heap.space_start;
        out->heaps[i].start = hotspot_peek_pointer(memory, starts + layout->heap.memory);
        out->heaps[i].segment_map = hotspot_peek_pointer(memory, starts + layout->heap.segment_map);
        out->segment_shift = hotspot_peek(memory, heap + layout->heap.segment_shift, 1);
    }
    out->code_start = hotspot_peek_pointer(memory, layout->cache.start);
    out->code_end = hotspot_peek_pointer(memory, layout->cache.end);
    return count > 0 && out->code_start < out->code_end;
}

static struct hotspot_blob_fields blob_fields(const HotspotLayout *layout)
{
    return (struct hotspot_blob_fields){
        .name = layout->blob.name,
        .header_size = layout->blob.header_size,
        .frame_size = layout->blob.frame_size,
        .compile_id = layout->nmethod.compile_id,
        .original_pc = layout->nmethod.original_pc,
        .deopt_handlers = {layout->nmethod.deopt_handler, layout->nmethod.deopt_mh_handler},
        .nmethod_size = layout->nmethod.size,
        .block_size = layout->heap.block_size,
        .block_used = layout->heap.block_used,
        .relative = layout->compact_blobs,
    };
}

/* Searches the counters that jstat reads, in version 2 of their format. */
static uint64_t find_unload_counter(const Jvm *jvm)
{
    enum {
        USED = 8,
        FIRST_ENTRY = 24,
        ENTRY_LENGTH = 0,
        ENTRY_NAME = 4,
        ENTRY_DATA = 16
    };
    uint64_t start = hotspot_peek_pointer(jvm->memory, jvm->layout.vm.perf_data);
    size_t size = MIN(hotspot_peek(jvm->memory, start + USED, sizeof(int32_t)), MAX_PERF_DATA);
    g_autofree uint8_t *bytes = g_malloc(size + 1);
    Cursor data = cursor_over(bytes, jvm->memory->read(jvm->memory, start, bytes, size));
    for (uint64_t entry = jvm_field(&data, FIRST_ENTRY, 4); !data.failed;) {
        cursor_seek(&data, entry + jvm_field(&data, entry + ENTRY_NAME, 4));
        const uint8_t *name = cursor_take(&data, sizeof UNLOAD_COUNTER);
        if (name && memcmp(name, UNLOAD_COUNTER, sizeof UNLOAD_COUNTER) == 0)
            return start + entry + jvm_field(&data, entry + ENTRY_DATA, 4);
        uint64_t length = jvm_field(&data, entry + ENTRY_LENGTH, 4);
        if (length == 0)
            break;
        entry += length;
    }
    return 0;
}

/* With -XX:-UsePerfData there is no count of unloaded classes, but their memory is freed an arena at a time.
 * Only a collection unloads any, so that count serves too. It comes last, as it may move many times a second,
 * and a new method is lost if it moves before the daemon has read that method. */
static uint64_t find_epoch(const Jvm *jvm)
{
    uint64_t counter = find_unload_counter(jvm);
    if (counter)
        return counter;
    if (jvm->symbols.freed_arenas)
        return jvm->symbols.freed_arenas;
    return hotspot_peek_pointer(jvm->memory, jvm->layout.vm.heap) + jvm->layout.vm.collections;
}

/* False until the JVM has set them up, which it does before it runs any Java code. */
static bool describe_continuations(Jvm *jvm)
{
    const Memory *memory = jvm->memory;
    const JvmSymbols *symbols = &jvm->symbols;
    const uint64_t needed[] = {
        symbols->thaw, symbols->barrier, symbols->thaw_end,
        symbols->tail, symbols->owner,   symbols->parent,
        symbols->sp,   symbols->stack,   symbols->bottom ? symbols->bottom : symbols->argsize};
    if (!hotspot_peek(memory, symbols->has_continuations, 1))
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(needed); i++)
        if (!hotspot_peek(memory, needed[i], sizeof(int32_t)))
            return !needed[i];
    jvm->description.continuations = (struct hotspot_continuations){
        .barrier = hotspot_peek_pointer(memory, symbols->barrier),
        .thaw = hotspot_peek_pointer(memory, symbols->thaw),
        .thaw_end = hotspot_peek_pointer(memory, symbols->thaw_end),
        .owner = hotspot_peek(memory, symbols->owner, 1),
        .entry_pc = symbols->entry_pc,
        .oop_base = hotspot_peek_pointer(memory, jvm->layout.vm.oop_base),
        .compressed = hotspot_peek(memory, symbols->compressed_oops, 1),
        .oop_shift = hotspot_peek(memory, jvm->layout.vm.oop_shift, 1),
        .tail = hotspot_peek(memory, symbols->tail, 1),
        .parent = hotspot_peek(memory, symbols->parent, 1),
        .sp = hotspot_peek(memory, symbols->sp, 1),
        .bottom = hotspot_peek(memory, symbols->bottom, 1),
        .size = hotspot_peek(memory, symbols->size, 1),
        .argsize = hotspot_peek(memory, symbols->argsize, 1),
        .stack = hotspot_peek(memory, symbols->stack, 1),
    };
    return true;
}

bool jvm_describe(Jvm *jvm)
{
    struct hotspot_description *out = &jvm->description;
    if (!describe_heaps(jvm) || !describe_continuations(jvm))
        return false;
    out->salt = (uint64_t)g_random_int() << 32 | g_random_int();
    out->call_stub_return = hotspot_peek_pointer(jvm->memory, jvm->layout.vm.call_stub_return);
    out->blob = blob_fields(&jvm->layout);
    out->epoch = find_epoch(jvm);
    out->code_epoch = jvm->symbols.sweeps ? jvm->symbols.sweeps : jvm->symbols.markings;
    out->barriers_move_sp = jvm->layout.late_barriers || hotspot_peek(jvm->memory, jvm->symbols.uses_zgc, 1);
    jvm->describes_all_code = hotspot_peek(jvm->memory, jvm->symbols.describes_all_code, 1);
    return true;
}

/* A byte below 192 ends the number; each byte before it weighs 64 times less. */
uint32_t jvm_read_compressed(const Jvm *jvm, Cursor *cursor)
{
    enum {
        LAST_BELOW = 192,
        BITS = 6,
        MAX_BYTES = 5
    };
    uint32_t sum = 0;
    for (unsigned i = 0; i < MAX_BYTES; i++) {
        uint32_t byte = cursor_uint(cursor, 1);
        sum += (byte - jvm->layout.zero_excluded) << (i * BITS);
        if (byte < LAST_BELOW)
            break;
    }
    return sum;
}
