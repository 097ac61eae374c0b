/* One running JVM: what every part of the reader needs in order to look into it. */
#pragma once

#include "bpf/walk/hotspot_types.h"
#include "daemon/process/cursor.h"
#include "daemon/runtimes/hotspot/layout.h"

/* Addresses of variables that only the symbol table shows; 0 where it is stripped. */
typedef struct {
    uint64_t sweeps, markings; /* code is freed by a sweeper up to JDK 19, then by the collector */
    uint64_t freed_arenas;     /* counts the class loaders' arenas that have been given back */
    uint64_t stub_list, uses_zgc, describes_all_code;
    uint64_t has_continuations, thaw, barrier, thaw_end, entry_pc, compressed_oops;
    uint64_t tail, owner, parent, sp, bottom, size, argsize,
        stack; /* each holds the offset of a Java field */
} JvmSymbols;

typedef struct {
    const Memory *memory;
    FrameTable *frames;
    const char *module;
    HotspotLayout layout;
    JvmSymbols symbols;
    struct hotspot_description description;
    bool describes_all_code; /* -XX:+DebugNonSafepoints */
} Jvm;

void jvm_find_symbols(JvmSymbols *symbols, const RuntimeHome *home);

/* Fills in the description, but for the interpreter's part. False if the JVM is still starting. */
bool jvm_describe(Jvm *jvm);

/* While this stays the same, no class's memory is reused. */
static inline uint32_t jvm_epoch(const Jvm *jvm)
{
    return hotspot_peek(jvm->memory, jvm->description.epoch, sizeof(uint32_t));
}

/* A field of a structure that has been copied. */
static inline uint64_t jvm_field(Cursor *structure, uint64_t offset, size_t size)
{
    cursor_seek(structure, offset);
    return cursor_uint(structure, size);
}

/* A number in the compressed form that line tables and debug information use. */
uint32_t jvm_read_compressed(const Jvm *jvm, Cursor *cursor);
