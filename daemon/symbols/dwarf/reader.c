/* Each byte of the code in question is painted with its scope, from the outermost function inwards, and then
 * with its line. Equal neighbours make a row. */
#include "daemon/symbols/dwarf/reader.h"

#include "daemon/symbols/dwarf/die.h"

#include <dwarf.h>
#include <gelf.h>
#include <string.h>

#define MAX_TREE_DEPTH 512

typedef struct {
    uint32_t scope;
    DwarfPlace place;
} Cell;

typedef struct {
    const Extent *extents;
    size_t extent_count;
    Cell **cells; /* for each extent */
    GArray *scopes;
    GString *strings;
    GHashTable *string_offsets;
    GHashTable *functions; /* the address of a function's abstract entry -> one of its scopes */
    uint32_t unit_first_scope;
} Reader;

static DwarfScope *scope_at(const Reader *reader, uint32_t scope)
{
    return &g_array_index(reader->scopes, DwarfScope, scope - 1);
}

/* Takes over `text`, which may be NULL. */
static uint32_t intern(Reader *reader, char *text)
{
    uint32_t offset = text ? GPOINTER_TO_UINT(g_hash_table_lookup(reader->string_offsets, text)) : 0;
    if (!text || offset) {
        g_free(text);
        return offset;
    }
    offset = reader->strings->len;
    g_string_append_len(reader->strings, text, strlen(text) + 1);
    g_hash_table_insert(reader->string_offsets, text, GUINT_TO_POINTER(offset));
    return offset;
}

/* Takes the next cells that lie in [*start, end), and moves `*start` past them. Returns how many. */
static size_t next_cells(const Reader *reader, uint64_t *start, uint64_t end, Cell **cells)
{
    size_t low = 0, high = reader->extent_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (reader->extents[middle].address + reader->extents[middle].size <= *start)
            low = middle + 1;
        else
            high = middle;
    }
    /* The linker leaves the code that it discards at address 0. */
    if (*start == 0 || *start >= end || low == reader->extent_count || reader->extents[low].address >= end)
        return 0;
    Extent extent = reader->extents[low];
    uint64_t first = MAX(*start, extent.address);
    *cells = reader->cells[low] + (first - extent.address);
    *start = MIN(end, extent.address + extent.size);
    return *start - first;
}

static bool is_in_question(const Reader *reader, Dwarf_Die *die)
{
    Dwarf_Addr base, start, end;
    Cell *cells;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        if (next_cells(reader, &start, end, &cells))
            return true;
    return false;
}

/* Only its caller's bytes are taken, so of two functions that the linker has folded, the first keeps them. */
static void paint_scope(Reader *reader, Dwarf_Die *die, uint32_t scope)
{
    Dwarf_Addr base, start, end;
    Cell *cells;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        for (size_t count; (count = next_cells(reader, &start, end, &cells));)
            for (size_t i = 0; i < count; i++)
                if (cells[i].scope == scope_at(reader, scope)->caller)
                    cells[i].scope = scope;
}

static DwarfPlace place_of(Reader *reader, Dwarf_Die *die, unsigned file_attribute, unsigned line_attribute)
{
    return (DwarfPlace){intern(reader, die_file(die, file_attribute)), die_number(die, line_attribute)};
}

/* The address of the function's abstract entry, or of this one if it has none. */
static void *origin_of(Dwarf_Die *die)
{
    Dwarf_Attribute link;
    Dwarf_Die origin;
    return dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &link), &origin) ? origin.addr
                                                                                     : die->addr;
}

static DwarfScope describe_function(Reader *reader, Dwarf_Die *die, void *origin, bool is_inlined)
{
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(reader->functions, origin));
    if (known)
        return *scope_at(reader, known);
    /* A function that is never inlined goes by its symbol. */
    bool needs_name = is_inlined || origin != die->addr;
    return (DwarfScope){.name = needs_name ? intern(reader, die_function_name(die)) : 0,
                        .start = place_of(reader, die, DW_AT_decl_file, DW_AT_decl_line)};
}

static uint32_t add_scope(Reader *reader, Dwarf_Die *die, uint32_t caller)
{
    void *origin = origin_of(die);
    DwarfScope scope = describe_function(reader, die, origin, caller != 0);
    scope.caller = caller;
    scope.call = place_of(reader, die, DW_AT_call_file, DW_AT_call_line);
    /* GCC splits a function, and may then inline one part into the other, at the function's first line. */
    if (caller && memcmp(&scope.call, &scope_at(reader, caller)->start, sizeof scope.call) == 0 &&
        scope.name == scope_at(reader, caller)->name)
        return caller;
    g_array_append_val(reader->scopes, scope);
    g_hash_table_insert(reader->functions, origin, GUINT_TO_POINTER(reader->scopes->len));
    paint_scope(reader, die, reader->scopes->len);
    return reader->scopes->len;
}

/* A function may be defined anywhere, even inside a type that is local to another. */
static void visit_children(Reader *reader, Dwarf_Die *parent, uint32_t scope, unsigned depth)
{
    Dwarf_Die die;
    if (depth == MAX_TREE_DEPTH || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            visit_children(reader, &die, is_in_question(reader, &die) ? add_scope(reader, &die, 0) : 0,
                           depth + 1);
        else if (tag != DW_TAG_inlined_subroutine)
            visit_children(reader, &die, scope, depth + 1);
        else if (scope && is_in_question(reader, &die))
            visit_children(reader, &die, add_scope(reader, &die, scope), depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static void paint_lines(Reader *reader, Dwarf_Die *unit)
{
    Dwarf_Lines *lines;
    size_t line_count;
    if (dwarf_getsrclines(unit, &lines, &line_count) != 0)
        return;
    const char *last_name = NULL;
    uint32_t file = 0;
    for (size_t index = 0; index + 1 < line_count; index++) {
        Dwarf_Line *line = dwarf_onesrcline(lines, index);
        const char *name = dwarf_linesrc(line, NULL, NULL);
        Dwarf_Addr start, end;
        bool ends_sequence;
        int number;
        if (!name || dwarf_lineendsequence(line, &ends_sequence) != 0 || ends_sequence ||
            dwarf_lineno(line, &number) != 0 || dwarf_lineaddr(line, &start) != 0 ||
            dwarf_lineaddr(dwarf_onesrcline(lines, index + 1), &end) != 0)
            continue;
        Cell *cells;
        for (size_t count; (count = next_cells(reader, &start, end, &cells));) {
            if (name != last_name)
                file = intern(reader, die_full_path(unit, last_name = name));
            for (Cell *cell = cells; cell < cells + count; cell++)
                if (cell->scope >= reader->unit_first_scope)
                    cell->place = (DwarfPlace){file, number};
        }
    }
}

static GArray *collect_rows(const Reader *reader)
{
    GArray *rows = g_array_new(false, false, sizeof(DwarfRow));
    for (size_t index = 0; index < reader->extent_count; index++) {
        const Cell *cells = reader->cells[index];
        for (size_t first = 0, end = 1; first < reader->extents[index].size; end++) {
            if (end < reader->extents[index].size && memcmp(&cells[first], &cells[end], sizeof *cells) == 0)
                continue;
            DwarfRow row = {reader->extents[index].address + first, end - first, cells[first].scope,
                            cells[first].place};
            g_array_append_val(rows, row);
            first = end;
        }
    }
    return rows;
}

static GByteArray *pack(const Reader *reader)
{
    g_autoptr(GArray) rows = collect_rows(reader);
    DwarfAnswer head = {reader->scopes->len, rows->len};
    GByteArray *answer = g_byte_array_append(g_byte_array_new(), (const uint8_t *)&head, sizeof head);
    g_byte_array_append(answer, (const uint8_t *)reader->scopes->data, head.scope_count * sizeof(DwarfScope));
    g_byte_array_append(answer, (const uint8_t *)rows->data, head.row_count * sizeof(DwarfRow));
    return g_byte_array_append(answer, (const uint8_t *)reader->strings->str, reader->strings->len);
}

static GByteArray *read_units(Dwarf *dwarf, const Extent *extents, size_t count)
{
    g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(cells, g_new0(Cell, extents[i].size));
    g_autoptr(GArray) scopes = g_array_new(false, false, sizeof(DwarfScope));
    g_autoptr(GString) strings = g_string_new_len("", 1);
    g_autoptr(GHashTable) string_offsets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) functions = g_hash_table_new(NULL, NULL);
    Reader reader = {extents, count, (Cell **)cells->pdata, scopes, strings, string_offsets, functions, 0};

    Dwarf_Die unit;
    for (Dwarf_CU *next = NULL; dwarf_get_units(dwarf, next, &next, NULL, NULL, &unit, NULL) == 0;) {
        if (!is_in_question(&reader, &unit))
            continue;
        reader.unit_first_scope = scopes->len + 1;
        visit_children(&reader, &unit, 0, 0);
        /* Assembly has lines but no functions. */
        add_scope(&reader, &unit, 0);
        paint_lines(&reader, &unit);
    }
    return pack(&reader);
}

/* libdw 0.188 reads on past the end of a section whose last string has no end. */
static bool has_open_string(Elf *file)
{
    size_t names = 0;
    elf_getshdrstrndx(file, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file, section));) {
        GElf_Shdr header;
        const char *name = gelf_getshdr(section, &header) ? elf_strptr(file, names, header.sh_name) : NULL;
        if (!name || !(g_str_has_suffix(name, "_str") || g_str_has_suffix(name, "_str.dwo")))
            continue;
        const Elf_Data *data = elf_getdata(section, NULL);
        if (data && data->d_buf && data->d_size && ((const char *)data->d_buf)[data->d_size - 1])
            return true;
    }
    return false;
}

/* Opening inflates the sections, so they are checked afterwards. */
static Dwarf *open_dwarf(Elf *file)
{
    Dwarf *dwarf = file ? dwarf_begin_elf(file, DWARF_C_READ, NULL) : NULL;
    if (dwarf && has_open_string(file))
        dwarf_end(g_steal_pointer(&dwarf));
    return dwarf;
}

GByteArray *dwarf_read(Elf *file, Elf *shared_file, const Extent *extents, size_t count)
{
    Dwarf *dwarf = open_dwarf(file);
    if (!dwarf)
        return NULL;
    Dwarf *shared = open_dwarf(shared_file);
    if (shared)
        dwarf_setalt(dwarf, shared);
    GByteArray *answer = read_units(dwarf, extents, count);
    dwarf_end(dwarf);
    dwarf_end(shared);
    return answer;
}
