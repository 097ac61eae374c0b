/* Where one JVM keeps things, from the tables that HotSpot exports for debuggers. */
#pragma once

#include "daemon/runtimes/runtime.h"

/* A field is its offset, a static one its address, a type its size; 0 if this version has none. */
typedef struct {
    uint64_t major_version;
    /* Blobs hold offsets in place of addresses, and their debug data lies outside the code cache. */
    bool compact_blobs;
    /* The encoding of compressed integers avoids the zero byte. */
    bool zero_excluded;
    /* G1's barriers, like ZGC's, are added to the code after its registers have been allocated. */
    bool late_barriers;

    struct {
        uint64_t major_version, release, call_stub_return, interpreter, perf_data, heap, collections;
        uint64_t oop_base, oop_shift;
    } vm;
    struct {
        uint64_t heaps, start, end, heap_count, heap_array;
    } cache;
    struct {
        uint64_t memory, segment_map, segment_shift, space_start, block_size, block_used;
    } heap;
    struct {
        uint64_t buffer, end, codelet_size, codelet_name;
    } queue;
    struct {
        uint64_t name, header_size, frame_size, frame_complete, code;
        uint64_t mutable_data, mutable_size, relocation_size;
    } blob;
    struct {
        uint64_t size, method, compile_id, level, original_pc, deopt_handler, deopt_mh_handler;
        uint64_t stubs, metadata, scopes, pcs, dependencies, immutable_data, immutable_size;
    } nmethod;
    struct {
        uint64_t size, pc, scope;
    } pc_desc;
    struct {
        uint64_t constant, size, pool, flags, code_size, name, words;
    } method;
    struct {
        uint64_t size, holder, source_file, class_name, symbol_length, symbol_text;
    } pool;
} HotspotLayout;

#define HOTSPOT_EXPORT "gHotSpotVMStructs"
/* No offset or size in a layout is larger. */
#define HOTSPOT_MAX_OFFSET 512

RuntimeState hotspot_layout_read(HotspotLayout *layout, const RuntimeHome *home, GError **error);
/* The same, given the addresses of the two tables. */
RuntimeState hotspot_layout_parse(HotspotLayout *layout, const Memory *memory, uint64_t fields,
                                  uint64_t types, GError **error);

/* A number of up to 8 bytes; 0 if it cannot be read. */
static inline uint64_t hotspot_peek(const Memory *memory, uint64_t address, size_t size)
{
    uint64_t value = 0;
    return memory_read(memory, address, &value, size) ? value : 0;
}

static inline uint64_t hotspot_peek_pointer(const Memory *memory, uint64_t address)
{
    return hotspot_peek(memory, address, sizeof(uint64_t));
}

/* A C string, cut to fit; empty if it cannot be read. */
static inline void hotspot_peek_text(const Memory *memory, uint64_t address, char *out, size_t size)
{
    out[memory->read(memory, address, out, size - 1)] = '\0';
}
