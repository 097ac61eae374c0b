/* An nmethod has three tables. PcDescs map a pc to a place in the scopes. There, compressed numbers give the
 * place of the caller's scope, an index into the metadata, and a bytecode index. The metadata holds the
 * addresses of Methods. */
#include "daemon/runtimes/hotspot/nmethod.h"

#include "daemon/runtimes/hotspot/loops.h"

#include <string.h>

#define MAX_TABLE (4 * 1024 * 1024)
#define MAX_INLINING 128

enum {
    METADATA,
    SCOPES,
    PCS,
    TABLES
};

typedef struct {
    const Jvm *jvm;
    uint8_t *copies[TABLES];
    Cursor tables[TABLES];
    GArray *points, *scopes, *methods;
    uint32_t *scope_at;     /* a place in the table -> index in `scopes`, or 0 */
    uint16_t *method_index; /* index in the metadata -> 1 + index in `methods` */
} Decoder;

static void decoder_clear(Decoder *decoder)
{
    for (int i = 0; i < TABLES; i++)
        g_free(decoder->copies[i]);
    g_array_unref(decoder->points);
    g_array_unref(decoder->scopes);
    g_array_unref(decoder->methods);
    g_free(decoder->scope_at);
    g_free(decoder->method_index);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Decoder, decoder_clear)

/* Copies neighbouring tables in one read. `bounds` has the start of each, and the end of the last. */
static bool copy_tables(Decoder *decoder, const int *tables, const uint64_t *bounds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (bounds[i + 1] - bounds[i] > MAX_TABLE)
            return false;
    size_t size = bounds[count] - bounds[0];
    uint8_t *copy = decoder->copies[tables[0]] = g_malloc(size + 1);
    for (size_t i = 0; i < count; i++)
        decoder->tables[tables[i]] = cursor_over(copy + (bounds[i] - bounds[0]), bounds[i + 1] - bounds[i]);
    return size == 0 || memory_read(decoder->jvm->memory, bounds[0], copy, size);
}

static bool copy_inner_tables(Decoder *decoder, uint64_t address, Cursor *header)
{
    const HotspotLayout *layout = &decoder->jvm->layout;
    const uint64_t bounds[] = {address + jvm_field(header, layout->nmethod.metadata, 4),
                               jvm_field(header, layout->nmethod.scopes, 8),
                               address + jvm_field(header, layout->nmethod.pcs, 4),
                               address + jvm_field(header, layout->nmethod.dependencies, 4)};
    return copy_tables(decoder, (int[]){METADATA, SCOPES, PCS}, bounds, TABLES);
}

static bool copy_outer_tables(Decoder *decoder, Cursor *header)
{
    const HotspotLayout *layout = &decoder->jvm->layout;
    uint64_t changing = jvm_field(header, layout->blob.mutable_data, 8);
    uint64_t fixed = jvm_field(header, layout->nmethod.immutable_data, 8);
    const uint64_t in_changing[] = {changing + jvm_field(header, layout->blob.relocation_size, 4),
                                    changing + jvm_field(header, layout->blob.mutable_size, 4)};
    const uint64_t in_fixed[] = {fixed + jvm_field(header, layout->nmethod.pcs, 4),
                                 fixed + jvm_field(header, layout->nmethod.scopes, 4),
                                 fixed + jvm_field(header, layout->nmethod.immutable_size, 4)};
    return copy_tables(decoder, (int[]){METADATA}, in_changing, 1) &&
           copy_tables(decoder, (int[]){PCS, SCOPES}, in_fixed, 2);
}

/* The metadata also holds classes, so only what scopes refer to is kept. Its numbers start at 1. */
static bool decode_method(Decoder *decoder, uint32_t number, uint16_t *index)
{
    Cursor *metadata = &decoder->tables[METADATA];
    uint64_t position = number - 1;
    NmethodMethod method = {jvm_field(metadata, position * sizeof(uint64_t), 8), 0};
    if (metadata->failed || decoder->methods->len == UINT16_MAX)
        return false;
    if (!decoder->method_index[position]) {
        g_array_append_val(decoder->methods, method);
        decoder->method_index[position] = decoder->methods->len;
    }
    *index = decoder->method_index[position] - 1;
    return true;
}

static unsigned scope_depth(const NmethodScope *scopes, uint32_t scope)
{
    unsigned depth = 0;
    for (; scope; scope = scopes[scope].caller)
        depth++;
    return depth;
}

/* Returns the scope's index, or 0 if it is malformed. */
static uint32_t decode_scope(Decoder *decoder, uint32_t place, unsigned depth)
{
    Cursor *table = &decoder->tables[SCOPES];
    if (place >= table->size)
        return 0;
    if (decoder->scope_at[place])
        return decoder->scope_at[place];
    cursor_seek(table, place);
    uint32_t caller = jvm_read_compressed(decoder->jvm, table);
    uint32_t method = jvm_read_compressed(decoder->jvm, table);
    /* The index is stored plus one, which leaves NMETHOD_AT_ENTRY for -1. */
    NmethodScope scope = {.index = jvm_read_compressed(decoder->jvm, table) - 1};
    if (table->failed || depth == MAX_INLINING || !decode_method(decoder, method, &scope.method))
        return 0;
    scope.caller = caller ? decode_scope(decoder, caller, depth + 1) : 0;
    /* A caller that was known already may be deep itself. */
    if ((caller && !scope.caller) ||
        scope_depth((const NmethodScope *)decoder->scopes->data, scope.caller) == MAX_INLINING)
        return 0;
    decoder->scope_at[place] = decoder->scopes->len;
    g_array_append_val(decoder->scopes, scope);
    return decoder->scopes->len - 1;
}

static bool decode_points(Decoder *decoder, uint32_t code)
{
    const HotspotLayout *layout = &decoder->jvm->layout;
    decoder->scope_at = g_new0(uint32_t, decoder->tables[SCOPES].size);
    decoder->method_index = g_new0(uint16_t, decoder->tables[METADATA].size / sizeof(uint64_t) + 1);
    while (layout->pc_desc.size && cursor_left(&decoder->tables[PCS]) >= layout->pc_desc.size) {
        Cursor row = cursor_slice(&decoder->tables[PCS], layout->pc_desc.size);
        uint32_t place = jvm_field(&row, layout->pc_desc.scope, 4);
        if (place == 0) /* a sentinel */
            continue;
        NmethodPoint point = {.offset = code + jvm_field(&row, layout->pc_desc.pc, 4),
                              .scope = decode_scope(decoder, place, 0)};
        if (!point.scope)
            return false;
        g_array_append_val(decoder->points, point);
    }
    return true;
}

static void *append(uint8_t **end, const GArray *array, size_t item_size)
{
    void *start = *end;
    if (array->len)
        *end = mempcpy(start, array->data, array->len * item_size);
    return start;
}

static Nmethod *pack(const Decoder *decoder)
{
    size_t size = sizeof(Nmethod) + decoder->methods->len * sizeof(NmethodMethod) +
                  decoder->points->len * sizeof(NmethodPoint) + decoder->scopes->len * sizeof(NmethodScope);
    Nmethod *nmethod = g_malloc0(size);
    uint8_t *end = (uint8_t *)nmethod->methods;
    append(&end, decoder->methods, sizeof(NmethodMethod));
    nmethod->points = append(&end, decoder->points, sizeof(NmethodPoint));
    nmethod->scopes = append(&end, decoder->scopes, sizeof(NmethodScope));
    nmethod->point_count = decoder->points->len;
    nmethod->item.size = size;
    return nmethod;
}

static const char *tier_of(unsigned level)
{
    enum {
        WRAPPER = 0,
        OPTIMIZED = 4
    };
    return level == WRAPPER ? "native" : level == OPTIMIZED ? "c2" : "c1";
}

static Nmethod *decode(const Jvm *jvm, uint64_t address, Cursor *header)
{
    const HotspotLayout *layout = &jvm->layout;
    g_auto(Decoder) decoder = {
        .jvm = jvm,
        .points = g_array_new(false, false, sizeof(NmethodPoint)),
        .scopes = g_array_new(false, false, sizeof(NmethodScope)),
        .methods = g_array_new(false, false, sizeof(NmethodMethod)),
    };
    const NmethodMethod own = {jvm_field(header, layout->nmethod.method, 8), 0};
    const NmethodScope start = {.index = NMETHOD_AT_ENTRY};
    g_array_append_val(decoder.methods, own);
    g_array_append_val(decoder.scopes, start);

    uint32_t code = jvm_field(header, layout->blob.code, 4) - (layout->compact_blobs ? 0 : address);
    bool copied = layout->compact_blobs ? copy_outer_tables(&decoder, header)
                                        : copy_inner_tables(&decoder, address, header);
    if (!copied || !decode_points(&decoder, code))
        return NULL;
    Nmethod *nmethod = pack(&decoder);
    nmethod->address = address;
    nmethod->body = code + (int16_t)jvm_field(header, layout->blob.frame_complete, 2);
    nmethod->tier = tier_of(jvm_field(header, layout->nmethod.level, 1));
    return nmethod;
}

/* Copies the heap's header with the nmethod's, and returns a cursor over the latter. */
static bool read_header(const Jvm *jvm, uint64_t address, uint32_t compile_id, uint8_t *bytes, Cursor *header)
{
    const HotspotLayout *layout = &jvm->layout;
    size_t size = layout->heap.block_size + layout->nmethod.size;
    Cursor block =
        cursor_over(bytes, jvm->memory->read(jvm->memory, address - layout->heap.block_size, bytes, size));
    bool used = jvm_field(&block, layout->heap.block_used, 1);
    cursor_seek(&block, layout->heap.block_size);
    *header = cursor_slice(&block, layout->nmethod.size);
    return used && jvm_field(header, layout->nmethod.compile_id, 4) == compile_id && !header->failed;
}

Nmethod *nmethod_read(const Jvm *jvm, uint64_t address, uint32_t compile_id)
{
    uint8_t bytes[2 * HOTSPOT_MAX_OFFSET];
    Cursor header;
    if (!read_header(jvm, address, compile_id, bytes, &header))
        return NULL;
    g_autofree Nmethod *nmethod = decode(jvm, address, &header);
    if (!nmethod)
        return NULL;
    nmethod->item.key = compile_id;
    /* It may have been freed while its tables were being copied. */
    return nmethod_is_alive(jvm, nmethod) ? g_steal_pointer(&nmethod) : NULL;
}

bool nmethod_is_alive(const Jvm *jvm, const Nmethod *nmethod)
{
    uint8_t bytes[2 * HOTSPOT_MAX_OFFSET];
    Cursor header;
    /* JDK 17 frees an nmethod long after it has unloaded it, but clears its method then. */
    return read_header(jvm, nmethod->address, nmethod->item.key, bytes, &header) &&
           jvm_field(&header, jvm->layout.nmethod.method, 8) != 0;
}

const NmethodPoint *nmethod_point_from(const Nmethod *nmethod, uint32_t offset)
{
    uint32_t low = 0, high = nmethod->point_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (nmethod->points[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == nmethod->point_count || (offset < nmethod->body && nmethod->points[low].offset != offset))
        return NULL;
    return &nmethod->points[low];
}

const NmethodPoint *nmethod_point_near(const Jvm *jvm, Nmethod *nmethod, uint32_t offset)
{
    const NmethodPoint *next = nmethod_point_from(nmethod, offset);
    uint32_t index = next ? (uint32_t)(next - nmethod->points) : nmethod->point_count;
    if (index == 0 || jvm->describes_all_code || (next && next->offset == offset))
        return next;
    NmethodPoint *last = &nmethod->points[index - 1];
    if (offset - last->offset >= LOOP_MAX_TAIL)
        return next;
    if (!last->has_tail) {
        size_t room = next ? next->offset - last->offset : LOOP_MAX_TAIL;
        last->tail = loop_tail_length(jvm->memory, nmethod->address + last->offset, room);
        last->has_tail = true;
    }
    return offset - last->offset < last->tail ? last : next;
}

/* Two scopes are one call of a method if they have that method, and their callers are at one bytecode. */
static bool is_same_call(const Nmethod *nmethod, uint32_t left, uint32_t right)
{
    const NmethodScope *a = &nmethod->scopes[left], *b = &nmethod->scopes[right];
    while (a->method == b->method && a->caller != b->caller) {
        a = &nmethod->scopes[a->caller];
        b = &nmethod->scopes[b->caller];
        if (a->index != b->index)
            return false;
    }
    return a->method == b->method;
}

uint32_t nmethod_scope_before(const Nmethod *nmethod, const NmethodPoint *point)
{
    uint32_t after = point->scope, before = point > nmethod->points ? point[-1].scope : 0;
    unsigned after_depth = scope_depth(nmethod->scopes, after),
             before_depth = scope_depth(nmethod->scopes, before);
    for (; before_depth > after_depth; before_depth--)
        before = nmethod->scopes[before].caller;
    for (; after_depth > MAX(before_depth, 1); after_depth--)
        after = nmethod->scopes[after].caller;
    while (nmethod->scopes[after].caller && !is_same_call(nmethod, before, after)) {
        before = nmethod->scopes[before].caller;
        after = nmethod->scopes[after].caller;
    }
    return after;
}
