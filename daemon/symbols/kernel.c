#include "daemon/symbols/kernel.h"

#include "daemon/symbols/code_map.h"
#include "daemon/symbols/demangle.h"

#include <string.h>

#define CORE_MODULE "kernel"
#define GENERATED_MODULE "bpf"
/* No event says that a module has made way for another, so its names are asked for again. */
#define LOADED_LIFETIME_US G_USEC_PER_SEC

struct KernelSymbols {
    FrameTable *frames;
    KernelLookup lookup;
    void *context;
    CodeMap *core;
    CodeMap *generated; /* as events have announced it */
    CodeMap *loaded;    /* modules, and code that was generated before we came */
    int64_t loaded_since_us;
};

KernelSymbols *kernel_symbols_new(FrameTable *frames, KernelLookup lookup, void *context)
{
    KernelSymbols *symbols = g_new(KernelSymbols, 1);
    *symbols = (KernelSymbols){frames, lookup, context, code_map_new(), code_map_new(), code_map_new(), 0};
    return symbols;
}

void kernel_symbols_free(KernelSymbols *symbols)
{
    if (!symbols)
        return;
    code_map_free(symbols->core);
    code_map_free(symbols->generated);
    code_map_free(symbols->loaded);
    g_free(symbols);
}

static Frame *intern(KernelSymbols *symbols, const char *symbol, const char *module)
{
    g_autofree char *name = demangle(symbol);
    return frame_table_intern(symbols->frames,
                              &(FrameInfo){.name = name, .module = module, .kind = FRAME_KERNEL});
}

static void remember(CodeMap *map, uint64_t start, uint64_t size, Frame *frame)
{
    code_map_add(map, (CodePiece){.start = start,
                                  .size = MIN(size, CODE_MAX_SIZE),
                                  .frame = frame_ref(frame),
                                  .is_named = true});
}

void kernel_symbols_note(KernelSymbols *symbols, uint64_t address, uint64_t size, const char *name)
{
    code_map_erase(symbols->generated, address);
    code_map_erase(symbols->loaded, address);
    if (name)
        remember(symbols->generated, address, size, intern(symbols, name, GENERATED_MODULE));
}

void kernel_symbols_forget(KernelSymbols *symbols)
{
    code_map_clear(symbols->core);
}

/* The kernel gives these no module. A program's name goes on with its tag, the others' with a number. */
static bool is_generated(const char *name)
{
    static const char program[] = "bpf_prog_", trampoline[] = "bpf_trampoline_";
    enum {
        TAG_DIGITS = 16
    };
    if (g_str_has_prefix(name, program))
        return strspn(name + strlen(program), "0123456789abcdef") == TAG_DIGITS;
    return g_str_has_prefix(name, trampoline) && g_ascii_isdigit(name[strlen(trampoline)]);
}

static Frame *ask(KernelSymbols *symbols, uint64_t address, bool *is_fixed)
{
    g_auto(GStrv) parts = g_strsplit_set(symbols->lookup(symbols->context, address), "+/[]", 0);
    if (g_strv_length(parts) < 3)
        return intern(symbols, FRAME_NAME_UNKNOWN, CORE_MODULE);
    const char *module = is_generated(parts[0]) ? GENERATED_MODULE : parts[3];
    Frame *frame = intern(symbols, parts[0], module ?: CORE_MODULE);
    *is_fixed = !module;
    remember(module ? symbols->loaded : symbols->core, address - g_ascii_strtoull(parts[1], NULL, 16),
             g_ascii_strtoull(parts[2], NULL, 16), frame);
    return frame;
}

static const CodePiece *find_loaded(KernelSymbols *symbols, uint64_t address)
{
    int64_t now_us = g_get_monotonic_time();
    if (now_us - symbols->loaded_since_us >= LOADED_LIFETIME_US) {
        code_map_clear(symbols->loaded);
        symbols->loaded_since_us = now_us;
    }
    return code_map_find(symbols->generated, address) ?: code_map_find(symbols->loaded, address);
}

Frame *kernel_symbols_at(KernelSymbols *symbols, uint64_t address, bool *is_fixed)
{
    const CodePiece *piece = code_map_find(symbols->core, address);
    *is_fixed = piece;
    if (!piece)
        piece = find_loaded(symbols, address);
    return piece ? piece->frame : ask(symbols, address, is_fixed);
}
