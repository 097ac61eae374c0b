/* The tables are read from each process, not once for its binary: the file holds only part of them, and what
 * one process says must not decide how another is read. */
#include "daemon/runtimes/hotspot/layout.h"

#include "proto/error.h"

#include <string.h>

#define MAX_ROWS 4096
#define ROWS_PER_READ 64
#define MAX_NAME 64

/* The rows of the two tables. */
typedef struct {
    uint64_t type, field, field_type;
    int32_t is_static;
    uint64_t offset, address;
} FieldRow;

typedef struct {
    uint64_t type, parent;
    int32_t is_oop, is_integer, is_unsigned;
    uint64_t size;
} TypeRow;

enum {
    JDK_17 = 1 << 0,
    JDK_21 = 1 << 1,
    JDK_25 = 1 << 2,
    BEFORE_25 = JDK_17 | JDK_21,
    ALL = BEFORE_25 | JDK_25
};

static const struct {
    unsigned major, mask;
    bool compact_blobs, zero_excluded, late_barriers;
} versions[] = {
    {17, JDK_17, false, false, false},
    {21, JDK_21, false, true, false},
    {25, JDK_25, true, true, true},
};

#define AT(member) offsetof(HotspotLayout, member)

/* A row with no field is the size of its type. */
static const struct {
    const char *type, *field;
    size_t member;
    unsigned required_in;
} wanted[] = {
    {"Abstract_VM_Version", "_vm_major_version", AT(vm.major_version), ALL},
    {"Abstract_VM_Version", "_s_vm_release", AT(vm.release), ALL},
    {"StubRoutines", "_call_stub_return_address", AT(vm.call_stub_return), ALL},
    {"AbstractInterpreter", "_code", AT(vm.interpreter), ALL},
    {"PerfMemory", "_prologue", AT(vm.perf_data), ALL},
    {"Universe", "_collectedHeap", AT(vm.heap), ALL},
    {"CollectedHeap", "_total_collections", AT(vm.collections), ALL},
    {"CompressedOops", "_narrow_oop._base", AT(vm.oop_base), JDK_21},
    {"CompressedOops", "_narrow_oop._shift", AT(vm.oop_shift), JDK_21},
    {"CompressedOops", "_base", AT(vm.oop_base), JDK_25},
    {"CompressedOops", "_shift", AT(vm.oop_shift), JDK_25},

    {"CodeCache", "_heaps", AT(cache.heaps), ALL},
    {"CodeCache", "_low_bound", AT(cache.start), ALL},
    {"CodeCache", "_high_bound", AT(cache.end), ALL},
    {"GrowableArrayBase", "_len", AT(cache.heap_count), ALL},
    {"GrowableArray<int>", "_data", AT(cache.heap_array), ALL},
    {"CodeHeap", "_memory", AT(heap.memory), ALL},
    {"CodeHeap", "_segmap", AT(heap.segment_map), ALL},
    {"CodeHeap", "_log2_segment_size", AT(heap.segment_shift), ALL},
    {"VirtualSpace", "_low", AT(heap.space_start), ALL},
    {"HeapBlock", NULL, AT(heap.block_size), ALL},
    {"HeapBlock::Header", "_used", AT(heap.block_used), ALL},

    {"StubQueue", "_stub_buffer", AT(queue.buffer), ALL},
    {"StubQueue", "_queue_end", AT(queue.end), ALL},
    {"InterpreterCodelet", "_size", AT(queue.codelet_size), ALL},
    {"InterpreterCodelet", "_description", AT(queue.codelet_name), ALL},

    {"CodeBlob", "_name", AT(blob.name), ALL},
    {"CodeBlob", "_header_size", AT(blob.header_size), ALL},
    {"CodeBlob", "_frame_size", AT(blob.frame_size), ALL},
    {"CodeBlob", "_frame_complete_offset", AT(blob.frame_complete), ALL},
    {"CodeBlob", "_code_begin", AT(blob.code), BEFORE_25},
    {"CodeBlob", "_code_offset", AT(blob.code), JDK_25},
    {"CodeBlob", "_mutable_data", AT(blob.mutable_data), JDK_25},
    {"CodeBlob", "_mutable_data_size", AT(blob.mutable_size), JDK_25},
    {"CodeBlob", "_relocation_size", AT(blob.relocation_size), JDK_25},

    {"CompiledMethod", "_method", AT(nmethod.method), BEFORE_25},
    {"CompiledMethod", "_deopt_handler_begin", AT(nmethod.deopt_handler), BEFORE_25},
    {"CompiledMethod", "_deopt_mh_handler_begin", AT(nmethod.deopt_mh_handler), BEFORE_25},
    {"CompiledMethod", "_scopes_data_begin", AT(nmethod.scopes), BEFORE_25},
    {"nmethod", NULL, AT(nmethod.size), ALL},
    {"nmethod", "_compile_id", AT(nmethod.compile_id), ALL},
    {"nmethod", "_comp_level", AT(nmethod.level), ALL},
    {"nmethod", "_orig_pc_offset", AT(nmethod.original_pc), ALL},
    {"nmethod", "_stub_offset", AT(nmethod.stubs), ALL},
    {"nmethod", "_scopes_pcs_offset", AT(nmethod.pcs), ALL},
    {"nmethod", "_metadata_offset", AT(nmethod.metadata), BEFORE_25},
    {"nmethod", "_dependencies_offset", AT(nmethod.dependencies), BEFORE_25},
    {"nmethod", "_method", AT(nmethod.method), JDK_25},
    {"nmethod", "_deopt_handler_offset", AT(nmethod.deopt_handler), JDK_25},
    {"nmethod", "_deopt_mh_handler_offset", AT(nmethod.deopt_mh_handler), JDK_25},
    {"nmethod", "_scopes_data_offset", AT(nmethod.scopes), JDK_25},
    {"nmethod", "_immutable_data", AT(nmethod.immutable_data), JDK_25},
    {"nmethod", "_immutable_data_size", AT(nmethod.immutable_size), JDK_25},
    {"PcDesc", NULL, AT(pc_desc.size), ALL},
    {"PcDesc", "_pc_offset", AT(pc_desc.pc), ALL},
    {"PcDesc", "_scope_decode_offset", AT(pc_desc.scope), ALL},

    {"Method", "_constMethod", AT(method.constant), ALL},
    {"ConstMethod", NULL, AT(method.size), ALL},
    {"ConstMethod", "_constants", AT(method.pool), ALL},
    {"ConstMethod", "_flags", AT(method.flags), JDK_17},
    {"ConstMethod", "_flags._flags", AT(method.flags), JDK_21 | JDK_25},
    {"ConstMethod", "_code_size", AT(method.code_size), ALL},
    {"ConstMethod", "_name_index", AT(method.name), ALL},
    {"ConstMethod", "_constMethod_size", AT(method.words), ALL},
    {"ConstantPool", NULL, AT(pool.size), ALL},
    {"ConstantPool", "_pool_holder", AT(pool.holder), ALL},
    {"ConstantPool", "_source_file_name_index", AT(pool.source_file), ALL},
    {"Klass", "_name", AT(pool.class_name), ALL},
    {"Symbol", "_length", AT(pool.symbol_length), ALL},
    {"Symbol", "_body", AT(pool.symbol_text), ALL},
};

typedef struct {
    HotspotLayout *layout;
    const Memory *memory;
    uint64_t type_address; /* neighbouring rows mostly share it */
    char type[MAX_NAME];
    bool found[G_N_ELEMENTS(wanted)];
} Parser;

/* `field` is the address of its name, or 0 for the size of the type. */
static void offer(Parser *parser, uint64_t type, uint64_t field, uint64_t value, bool is_address)
{
    if (type != parser->type_address)
        hotspot_peek_text(parser->memory, type, parser->type, sizeof parser->type);
    parser->type_address = type;
    char name[MAX_NAME] = "";
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
        if (!field != !wanted[i].field || strcmp(parser->type, wanted[i].type) != 0)
            continue;
        if (field && !name[0])
            hotspot_peek_text(parser->memory, field, name, sizeof name);
        /* Layouts are bounded here, so an address must not pass for an offset. */
        bool may_be_address = wanted[i].member < AT(cache.heap_count);
        if ((field && strcmp(name, wanted[i].field) != 0) ||
            (value > HOTSPOT_MAX_OFFSET && !(is_address && may_be_address)))
            continue;
        memcpy((char *)parser->layout + wanted[i].member, &value, sizeof value);
        parser->found[i] = true;
    }
}

static bool offer_field(Parser *parser, const void *bytes)
{
    const FieldRow *row = bytes;
    if (row->type && row->field)
        offer(parser, row->type, row->field, row->is_static ? row->address : row->offset, row->is_static);
    return row->type != 0;
}

static bool offer_type(Parser *parser, const void *bytes)
{
    const TypeRow *row = bytes;
    if (row->type)
        offer(parser, row->type, 0, row->size, false);
    return row->type != 0;
}

static void read_table(Parser *parser, uint64_t table, size_t stride, bool (*visit)(Parser *, const void *))
{
    FieldRow rows[ROWS_PER_READ];
    for (size_t first = 0; first < MAX_ROWS; first += ROWS_PER_READ) {
        size_t size =
            parser->memory->read(parser->memory, table + first * stride, rows, ROWS_PER_READ * stride);
        for (size_t i = 0; i < ROWS_PER_READ; i++)
            if ((i + 1) * stride > size || !visit(parser, (const char *)rows + i * stride))
                return;
    }
}

static bool check_version(const Parser *parser, GError **error)
{
    HotspotLayout *layout = parser->layout;
    size_t row = 0;
    while (row < G_N_ELEMENTS(versions) && versions[row].major != layout->major_version)
        row++;
    if (row == G_N_ELEMENTS(versions))
        return error_set(error, "profd reads JDK 17, 21 and 25, not %u", (unsigned)layout->major_version);
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++)
        if (wanted[i].required_in & versions[row].mask && !parser->found[i])
            return error_set(error, "this JVM does not describe %s::%s", wanted[i].type,
                             wanted[i].field ? wanted[i].field : "(size)");
    layout->compact_blobs = versions[row].compact_blobs;
    layout->zero_excluded = versions[row].zero_excluded;
    layout->late_barriers = versions[row].late_barriers;
    return true;
}

RuntimeState hotspot_layout_parse(HotspotLayout *layout, const Memory *memory, uint64_t fields,
                                  uint64_t types, GError **error)
{
    *layout = (HotspotLayout){0};
    Parser parser = {.layout = layout, .memory = memory};
    read_table(&parser, fields, sizeof(FieldRow), offer_field);
    /* The library's initialisers fill the tables in, so until they have run there are holes. */
    layout->major_version = hotspot_peek(memory, layout->vm.major_version, sizeof(int32_t));
    if (!layout->major_version || !hotspot_peek_pointer(memory, layout->vm.call_stub_return))
        return RUNTIME_STARTING;
    /* They may have run only since the rows were read. */
    read_table(&parser, fields, sizeof(FieldRow), offer_field);
    read_table(&parser, types, sizeof(TypeRow), offer_type);
    return check_version(&parser, error) ? RUNTIME_READY : RUNTIME_UNSUPPORTED;
}

static uint64_t exported(const RuntimeHome *home, const char *name)
{
    Extent symbol;
    return binary_find_export(home->binary, name, &symbol)
               ? hotspot_peek_pointer(home->memory, symbol.address + home->bias)
               : 0;
}

RuntimeState hotspot_layout_read(HotspotLayout *layout, const RuntimeHome *home, GError **error)
{
    uint64_t field_stride = exported(home, "gHotSpotVMStructEntryArrayStride");
    uint64_t type_stride = exported(home, "gHotSpotVMTypeEntryArrayStride");
    /* While the loader is still mapping the library, these addresses hold other parts of the file. */
    if (field_stride != sizeof(FieldRow) || type_stride != sizeof(TypeRow))
        return RUNTIME_STARTING;
    return hotspot_layout_parse(layout, home->memory, exported(home, HOTSPOT_EXPORT),
                                exported(home, "gHotSpotVMTypes"), error);
}
