#include "daemon/symbols/kernel.h"

#include "daemon/symbols/code_map.h"
#include "daemon/symbols/demangle.h"
#include "daemon/symbols/extent.h"
#include "daemon/symbols/name_list.h"

#include <stdio.h>
#include <string.h>

#define CORE_MODULE "kernel"
#define GENERATED_MODULE "bpf"
#define LINE_SIZE 1024
#define READ_BYTES (64 << 10)
#define MODULE_CHECK_US G_USEC_PER_SEC
/* kallsyms has no sizes. Generated code that was there before us is taken to end at the next symbol, or here.
 */
#define MAX_GENERATED_BYTES (64 << 10)

typedef struct {
    Extent memory;
    char name[64];
} Module;

struct KernelSymbols {
    FrameTable *frames;
    char *path, *modules_path;
    NameList *core; /* NULL until loaded */
    Extent core_text;
    NameList *in_modules; /* an empty name ends a stretch of code */
    GArray *modules;
    CodeMap *met_in_modules; /* the functions that have been looked up */
    int64_t modules_checked_us;
    CodeMap *generated;
};

/* A line of kallsyms: "ffffffffc0201000 t name\t[owner]". */
typedef struct {
    uint64_t address;
    bool is_code;
    char *name;
    char *owner; /* NULL in the kernel proper */
} Line;

KernelSymbols *kernel_symbols_new(FrameTable *frames, const char *path)
{
    KernelSymbols *symbols = g_new0(KernelSymbols, 1);
    g_autofree char *folder = g_path_get_dirname(path);
    symbols->frames = frames;
    symbols->path = g_strdup(path);
    symbols->modules_path = g_build_filename(folder, "modules", NULL);
    symbols->generated = code_map_new();
    symbols->met_in_modules = code_map_new();
    return symbols;
}

void kernel_symbols_free(KernelSymbols *symbols)
{
    if (!symbols)
        return;
    name_list_free(symbols->core);
    name_list_free(symbols->in_modules);
    g_clear_pointer(&symbols->modules, g_array_unref);
    code_map_free(symbols->generated);
    code_map_free(symbols->met_in_modules);
    g_free(symbols->modules_path);
    g_free(symbols->path);
    g_free(symbols);
}

static Frame *intern(KernelSymbols *symbols, const char *symbol, const char *module)
{
    g_autofree char *name = demangle(symbol);
    return frame_table_intern(symbols->frames,
                              &(FrameInfo){.name = name, .module = module, .kind = FRAME_KERNEL});
}

static CodePiece named_piece(uint64_t start, uint64_t size, Frame *frame)
{
    return (CodePiece){
        .start = start, .size = MIN(size, CODE_MAX_SIZE), .frame = frame_ref(frame), .is_named = true};
}

void kernel_symbols_note(KernelSymbols *symbols, uint64_t address, uint64_t size, const char *name)
{
    code_map_erase(symbols->generated, address);
    if (name)
        code_map_add(symbols->generated, named_piece(address, size, intern(symbols, name, GENERATED_MODULE)));
}

/* A line of /proc/modules: "name size users dependants state address". */
static GArray *read_modules(const char *path)
{
    GArray *modules = g_array_new(false, false, sizeof(Module));
    g_autofree char *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        g_auto(GStrv) fields = g_strsplit(line, " ", 0);
        if (g_strv_length(fields) < 6)
            continue;
        Module module = {
            .memory = {g_ascii_strtoull(fields[5], NULL, 16), g_ascii_strtoull(fields[1], NULL, 10)}};
        g_strlcpy(module.name, fields[0], sizeof module.name);
        g_array_append_val(modules, module);
    }
    return modules;
}

/* A module's size counts its data, which may lie elsewhere, so ranges overlap: the nearest start wins. */
static const Module *module_at(const KernelSymbols *symbols, uint64_t address)
{
    const Module *nearest = NULL;
    for (guint i = 0; i < symbols->modules->len; i++) {
        const Module *module = &g_array_index(symbols->modules, Module, i);
        if (extent_holds(module->memory, address) &&
            (!nearest || module->memory.address > nearest->memory.address))
            nearest = module;
    }
    return nearest;
}

static bool parse_line(char *text, Line *line)
{
    char *rest;
    line->address = g_ascii_strtoull(text, &rest, 16);
    /* Without the right to see them, all addresses are 0. */
    if (line->address == 0 || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
        return false;
    line->is_code = strchr("tTwW", rest[1]) != NULL;
    rest += 3;
    line->name = strsep(&rest, "\t\n");
    line->owner = rest && rest[0] == '[' ? rest + 1 : NULL;
    /* These label the padding before a function. */
    return !g_str_has_prefix(line->name, "__pfx_") && !g_str_has_prefix(line->name, "__cfi_");
}

/* Lines arrive in address order; of several names for an address, that with the fewest underscores stays. */
static void append_best(NameList *list, ListedName *pending, uint64_t address, const char *name)
{
    if (pending->address == address && *pending->name &&
        (!*name || strspn(name, "_") >= strspn(pending->name, "_")))
        return;
    if (pending->address && pending->address != address)
        name_list_append(list, pending->address, pending->name);
    pending->address = address;
    g_strlcpy(pending->name, name, sizeof pending->name);
}

/* Past _etext lie only data, and start-up code that has been freed. */
static void add_to_core(KernelSymbols *symbols, ListedName *pending, const Line *line)
{
    Extent *text = &symbols->core_text;
    if (text->size || !line->is_code)
        return;
    if (!text->address)
        text->address = line->address;
    if (g_str_equal(line->name, "_etext"))
        text->size = line->address - text->address;
    else
        append_best(symbols->core, pending, line->address, line->name);
}

static int by_address(gconstpointer left, gconstpointer right)
{
    uint64_t a = ((const Line *)left)->address, b = ((const Line *)right)->address;
    return (a > b) - (a < b);
}

static bool is_generated(const Line *line)
{
    return g_str_has_prefix(line->owner, "bpf]") || g_str_has_prefix(line->owner, "__builtin__");
}

static void add_loaded_code(KernelSymbols *symbols, GArray *lines)
{
    g_array_sort(lines, by_address);
    ListedName pending = {0};
    for (guint i = 0; i < lines->len; i++) {
        const Line *line = &g_array_index(lines, Line, i);
        uint64_t room = i + 1 < lines->len ? line[1].address - line->address : MAX_GENERATED_BYTES;
        bool has_module = line->is_code && !is_generated(line);
        /* A guessed size may reach into a module that has been loaded since. */
        if (has_module)
            code_map_erase(symbols->generated, line->address);
        append_best(symbols->in_modules, &pending, line->address, has_module ? line->name : "");
        const CodePiece *known = code_map_find(symbols->generated, line->address);
        if (is_generated(line) && (!known || known->start != line->address))
            kernel_symbols_note(symbols, line->address, MIN(room, MAX_GENERATED_BYTES), line->name);
    }
    append_best(symbols->in_modules, &pending, 0, "");
}

/* The kernel's own symbols come first, sorted, and are taken once. The rest come in no order. */
static void load(KernelSymbols *symbols)
{
    bool wants_core = !symbols->core;
    if (wants_core)
        symbols->core = name_list_new();
    name_list_free(symbols->in_modules);
    symbols->in_modules = name_list_new();
    code_map_clear(symbols->met_in_modules);
    FILE *file = fopen(symbols->path, "re");
    if (!file)
        return;
    g_autofree char *buffer = g_malloc(READ_BYTES);
    setvbuf(file, buffer, _IOFBF, READ_BYTES);

    g_autoptr(GArray) loaded = g_array_new(false, false, sizeof(Line));
    g_autoptr(GStringChunk) strings = g_string_chunk_new(READ_BYTES);
    ListedName pending = {0};
    for (char text[LINE_SIZE]; fgets(text, sizeof text, file);) {
        Line line;
        if (!parse_line(text, &line))
            continue;
        if (line.owner) {
            line.name = g_string_chunk_insert(strings, line.is_code ? line.name : "");
            line.owner = g_string_chunk_insert_const(strings, line.owner);
            g_array_append_val(loaded, line);
        } else if (wants_core) {
            add_to_core(symbols, &pending, &line);
        }
    }
    fclose(file);
    append_best(symbols->core, &pending, 0, "");
    add_loaded_code(symbols, loaded);
}

static void follow_modules(KernelSymbols *symbols)
{
    int64_t now = g_get_monotonic_time();
    if (symbols->modules && now - symbols->modules_checked_us < MODULE_CHECK_US)
        return;
    symbols->modules_checked_us = now;
    g_autoptr(GArray) old = symbols->modules;
    symbols->modules = read_modules(symbols->modules_path);
    if (!old || old->len != symbols->modules->len ||
        (old->len && memcmp(old->data, symbols->modules->data, old->len * sizeof(Module)) != 0))
        load(symbols);
}

bool kernel_symbols_is_fixed(const KernelSymbols *symbols, uint64_t address)
{
    return extent_holds(symbols->core_text, address);
}

static Frame *find_in_modules(KernelSymbols *symbols, uint64_t address)
{
    const Module *module = module_at(symbols, address);
    ListedName found;
    if (!module || !name_list_find(symbols->in_modules, address, &found) || !*found.name ||
        found.address < module->memory.address)
        return NULL;
    /* The function reaches at least this far. */
    Frame *frame = intern(symbols, found.name, module->name);
    code_map_add(symbols->met_in_modules, named_piece(found.address, address - found.address + 1, frame));
    return frame;
}

Frame *kernel_symbols_at(KernelSymbols *symbols, uint64_t address)
{
    if (!kernel_symbols_is_fixed(symbols, address))
        follow_modules(symbols);
    ListedName found;
    if (kernel_symbols_is_fixed(symbols, address) && name_list_find(symbols->core, address, &found))
        return intern(symbols, found.name, CORE_MODULE);
    const CodePiece *piece = code_map_find(symbols->met_in_modules, address);
    if (!piece)
        piece = code_map_find(symbols->generated, address);
    Frame *frame = piece ? piece->frame : find_in_modules(symbols, address);
    return frame ? frame : intern(symbols, FRAME_NAME_UNKNOWN, CORE_MODULE);
}
