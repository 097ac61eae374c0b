#include "daemon/symbols/binary_private.h"

#include "daemon/process/files.h"
#include "daemon/symbols/debug_file.h"
#include "daemon/symbols/demangle.h"
#include "daemon/symbols/go_table.h"
#include "daemon/symbols/plt.h"
#include "daemon/symbols/roles.h"

#include <fcntl.h>
#include <unistd.h>

#define DELETED_MARK " (deleted)"
#define GO_ABI_MARK ".abi0"

/* Samples land all over a function, and naming it takes several reads and a demangler. */
typedef struct {
    uint64_t start; /* the key */
    uint64_t size;
    Frame *frame;
} NamedFunction;

void binary_forget_names(Binary *binary)
{
    for (uint32_t i = 0; i < binary->named.count; i++)
        frame_unref(((NamedFunction *)intern_at(&binary->named, i))->frame);
    intern_clear(&binary->named);
    intern_init(&binary->named, sizeof(NamedFunction), offsetof(NamedFunction, size));
}

static size_t read_contents(const Memory *memory, uint64_t address, void *out, size_t size)
{
    const Binary *binary = (const Binary *)memory;
    Extent place;
    if (binary->overwritten || !elf_file_locate(binary->file, address, &place))
        return 0;
    return descriptor_read(binary->file->fd, place.address, out, MIN(size, place.size));
}

static char *without_suffix(const char *text, const char *suffix)
{
    return g_strndup(text, strlen(text) - (g_str_has_suffix(text, suffix) ? strlen(suffix) : 0));
}

Binary *binary_new(FrameTable *frames, ElfFile *file, const char *path, uint32_t id)
{
    Binary *binary = g_new(Binary, 1);
    *binary = (Binary){.memory = {read_contents}, .frames = frames, .id = id, .file = file};
    binary_forget_names(binary);
    binary->path = without_suffix(path, DELETED_MARK);
    binary->name = g_path_get_basename(binary->path);
    binary->build_id = elf_file_build_id(file);
    binary->exports = symtab_new_dynamic(file);
    binary->symbols = symtab_new_static(file);
    binary->search = binary->symbols ? SEARCH_DONE : SEARCH_DUE;
    fstat(file->fd, &binary->status);
    return binary;
}

void binary_free(Binary *binary)
{
    if (!binary)
        return;
    g_datalist_clear(&binary->data);
    binary_close(binary);
    intern_clear(&binary->named);
    symtab_free(binary->symbols);
    symtab_free(binary->exports);
    elf_file_free(binary->file);
    g_free(binary->build_id);
    g_free(binary->name);
    g_free(binary->path);
    g_free(binary);
}

void binary_close(Binary *binary)
{
    if (binary->source)
        binary->source_free(g_steal_pointer(&binary->source));
    binary_forget_names(binary);
    descriptor_clear(&binary->file->fd);
    if (binary->companion) {
        g_clear_pointer(&binary->symbols, symtab_free);
        g_clear_pointer(&binary->companion, elf_file_free);
    }
    /* A debug file may have been installed by the time the program runs again. */
    binary->search = binary->symbols ? SEARCH_DONE : SEARCH_DUE;
}

size_t binary_index_bytes(const Binary *binary)
{
    return symtab_index_bytes(binary->symbols) + symtab_index_bytes(binary->exports);
}

bool file_is_unchanged(const struct stat *before, const struct stat *now)
{
    return before->st_size == now->st_size && timespec_ns(before->st_mtim) == timespec_ns(now->st_mtim) &&
           timespec_ns(before->st_ctim) == timespec_ns(now->st_ctim);
}

static bool has_same_headers(const Binary *binary)
{
    g_autoptr(ElfFile) present = elf_file_new(fcntl(binary->file->fd, F_DUPFD_CLOEXEC, 0));
    g_autofree char *build_id = present ? elf_file_build_id(present) : NULL;
    return present && elf_file_same_layout(present, binary->file) &&
           g_strcmp0(build_id, binary->build_id) == 0;
}

/* Deleting, linking and touching change a file's times too, so the headers have the last word. */
bool binary_is_intact(Binary *binary)
{
    struct stat now;
    if (binary->overwritten || fstat(binary->file->fd, &now) < 0)
        return false;
    if (!file_is_unchanged(&binary->status, &now))
        binary->overwritten = !has_same_headers(binary);
    if (!binary->overwritten)
        binary->status = now;
    return !binary->overwritten;
}

Binary *binary_ref(Binary *binary)
{
    binary->references++;
    return binary;
}

void binary_unref(Binary *binary)
{
    if (binary)
        binary->references--;
}

uint32_t binary_id(const Binary *binary)
{
    return binary->id;
}

const char *binary_name(const Binary *binary)
{
    return binary->name;
}

/* lld lets segments share a page of the file at different addresses, so the offset alone does not tell which
 * one was mapped: it is the executable one. */
bool binary_bias(const Binary *binary, const MappedFile *file, uint64_t *bias)
{
    const Elf64_Phdr *chosen = NULL;
    Extent mapped = {file->offset, file->end - file->start};
    for (size_t i = 0; i < binary->file->segment_count; i++) {
        const Elf64_Phdr *segment = &binary->file->segments[i];
        bool overlaps = extent_holds(mapped, segment->p_offset) ||
                        extent_holds((Extent){segment->p_offset, segment->p_filesz}, file->offset);
        if (segment->p_type != PT_LOAD || !overlaps)
            continue;
        if (!chosen || ((segment->p_flags & PF_X) && !(chosen->p_flags & PF_X)))
            chosen = segment;
    }
    if (chosen)
        *bias = file->start - file->offset + chosen->p_offset - chosen->p_vaddr;
    return chosen != NULL;
}

const Memory *binary_memory(Binary *binary)
{
    return &binary->memory;
}

bool binary_section(Binary *binary, const char *name, Extent *extent)
{
    const Elf64_Shdr *section = elf_file_section(binary->file, name);
    if (section)
        *extent = (Extent){section->sh_addr, section->sh_size};
    return section != NULL;
}

bool binary_segment(const Binary *binary, uint32_t type, Extent *extent, uint64_t *alignment)
{
    const Elf64_Phdr *segment = elf_file_segment(binary->file, type);
    if (!segment)
        return false;
    *extent = (Extent){segment->p_vaddr, segment->p_memsz};
    if (alignment)
        *alignment = segment->p_align;
    return true;
}

uint64_t binary_entry_point(const Binary *binary)
{
    return binary->file->header.e_entry;
}

static Extent extent_of(const Symbol *symbol)
{
    return (Extent){symbol->entry.st_value, symbol->entry.st_size};
}

bool binary_find_export(Binary *binary, const char *name, Extent *symbol)
{
    Symbol found;
    if (!binary->exports || !symtab_find_name(binary->exports, name, &found))
        return false;
    if (symbol)
        *symbol = extent_of(&found);
    return true;
}

bool binary_settle_symbols(Binary *binary, Target *target)
{
    if (binary->search == SEARCH_DONE)
        return true;
    bool has_root = target_has_root(target);
    if (!has_root && binary->search == SEARCH_PARTIAL)
        return false;
    ElfFile *found = debug_file_find(binary->file, binary->path, target);
    if (found && !elf_file_section_of_type(found, SHT_SYMTAB))
        g_clear_pointer(&found, elf_file_free);
    binary->search = found || has_root ? SEARCH_DONE : SEARCH_PARTIAL;
    if (!found && !binary->companion)
        found = debug_file_unpack(binary->file);
    if (found) {
        binary_forget_names(binary);
        symtab_free(binary->symbols);
        elf_file_free(binary->companion);
        binary->companion = found;
        binary->symbols = symtab_new_static(found);
    }
    return binary->search == SEARCH_DONE;
}

typedef struct {
    SymbolVisitor visit;
    void *context;
    GHashTable *seen; /* an exported symbol is in both tables */
} Visit;

static void visit_once(void *context, const Symbol *symbol)
{
    Visit *visit = context;
    char *key = g_strdup_printf("%" G_GINT64_MODIFIER "x %s", symbol->entry.st_value, symbol->name);
    if (g_hash_table_add(visit->seen, key))
        visit->visit(visit->context, symbol->name, extent_of(symbol));
}

void binary_visit_symbols(Binary *binary, Target *target, const char *const *prefixes, SymbolVisitor visit,
                          void *context)
{
    if (!binary_is_intact(binary))
        return;
    binary_settle_symbols(binary, target);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Visit once = {visit, context, seen};
    if (binary->symbols)
        symtab_visit(binary->symbols, prefixes, visit_once, &once);
    if (binary->exports)
        symtab_visit(binary->exports, prefixes, visit_once, &once);
}

static bool find_function(Binary *binary, uint64_t address, Symbol *symbol)
{
    return (binary->symbols && symtab_find_function(binary->symbols, address, symbol)) ||
           (binary->exports && symtab_find_function(binary->exports, address, symbol));
}

bool binary_function_extent(Binary *binary, uint64_t address, Extent *function)
{
    Symbol symbol;
    if (!find_function(binary, address, &symbol))
        return false;
    *function = extent_of(&symbol);
    return true;
}

static char *name_stub(Binary *binary, const Elf64_Rela *relocation)
{
    /* A relocation without a symbol holds the address of the function that picks an implementation. */
    uint64_t index = ELF64_R_SYM(relocation->r_info);
    Symbol symbol;
    if (index ? !binary->exports || !symtab_get(binary->exports, index, &symbol)
              : !find_function(binary, relocation->r_addend, &symbol))
        return NULL;
    g_autofree char *callee = demangle(symbol.name);
    return g_strconcat(callee, "@plt", NULL);
}

/* Sets `extent` if the name is a symbol's. */
static char *name_at(Binary *binary, uint64_t address, Extent *extent)
{
    Elf64_Rela relocation;
    Symbol symbol;
    if (plt_relocation_at(binary->file, address, &relocation))
        return name_stub(binary, &relocation);
    if (!find_function(binary, address, &symbol))
        return go_function_at(binary->file, address);
    *extent = extent_of(&symbol);
    if (!elf_file_section(binary->file, ".go.buildinfo") || g_str_has_prefix(symbol.name, "_Z"))
        return demangle(symbol.name);
    /* In Go, main.cold is a function of its own, and the symbols of assembly end in ".abi0". */
    return without_suffix(symbol.name, GO_ABI_MARK);
}

static Frame *read_function(Binary *binary, uint64_t address, uint64_t last_start)
{
    Extent extent = {0};
    g_autofree char *name = binary_is_intact(binary) ? name_at(binary, address, &extent) : NULL;
    if (!name)
        return NULL;
    FrameInfo info = {
        .name = name, .module = binary->name, .kind = FRAME_NATIVE, .flags = role_of_function(name)};
    Frame *frame = frame_table_intern(binary->frames, &info);
    if (!last_start || extent.address != last_start)
        return frame;
    NamedFunction *named = intern_at(&binary->named, intern(&binary->named, &last_start));
    frame_unref(named->frame);
    *named = (NamedFunction){last_start, extent.size, frame_ref(frame)};
    return frame;
}

Frame *binary_function_at(Binary *binary, Target *target, uint64_t address)
{
    if (binary->overwritten)
        return NULL;
    binary_settle_symbols(binary, target);
    Symtab *fullest = binary->symbols ?: binary->exports;
    uint64_t start = fullest ? symtab_last_start(fullest, address) : 0;
    uint32_t index = intern_find(&binary->named, &start);
    const NamedFunction *named = index == INTERN_ABSENT ? NULL : intern_at(&binary->named, index);
    return named && address - start < named->size ? named->frame : read_function(binary, address, start);
}

void *binary_get_data(Binary *binary, GQuark key)
{
    return g_datalist_id_get_data(&binary->data, key);
}

void binary_set_data(Binary *binary, GQuark key, void *data, GDestroyNotify destroy)
{
    g_datalist_id_set_data_full(&binary->data, key, data, destroy);
}
