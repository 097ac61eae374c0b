#include "daemon/symbols/dwarf/table.h"

#include "daemon/process/cursor.h"
#include "daemon/symbols/roles.h"

#include <stdlib.h>

/* Answers are checked once and kept as they came. */
typedef struct {
    GBytes *bytes;
    DwarfAnswer head;
    const DwarfScope *scopes;
    const DwarfRow *rows;
    const char *strings;
} Answer;

struct DwarfTable {
    GArray *answers;
    size_t bytes;
};

static void answer_clear(gpointer answer)
{
    g_bytes_unref(((Answer *)answer)->bytes);
}

DwarfTable *dwarf_table_new(void)
{
    DwarfTable *table = g_new0(DwarfTable, 1);
    table->answers = g_array_new(false, false, sizeof(Answer));
    g_array_set_clear_func(table->answers, answer_clear);
    return table;
}

void dwarf_table_free(DwarfTable *table)
{
    if (!table)
        return;
    g_array_unref(table->answers);
    g_free(table);
}

size_t dwarf_table_bytes(const DwarfTable *table)
{
    return table->bytes;
}

static bool is_consistent(const Answer *answer, size_t strings_size)
{
    for (uint32_t i = 0; i < answer->head.scope_count; i++) {
        const DwarfScope *scope = &answer->scopes[i];
        if (scope->caller > i || scope->name >= strings_size || scope->call.file >= strings_size)
            return false;
    }
    for (uint32_t i = 0; i < answer->head.row_count; i++)
        if (answer->rows[i].scope > answer->head.scope_count || answer->rows[i].place.file >= strings_size)
            return false;
    return strings_size > 0 && answer->strings[strings_size - 1] == '\0';
}

bool dwarf_table_add(DwarfTable *table, GBytes *bytes)
{
    Cursor cursor = cursor_over(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    Answer answer;
    answer.head.scope_count = cursor_uint(&cursor, sizeof(uint32_t));
    answer.head.row_count = cursor_uint(&cursor, sizeof(uint32_t));
    answer.scopes = (const DwarfScope *)cursor_take(&cursor, answer.head.scope_count * sizeof(DwarfScope));
    answer.rows = (const DwarfRow *)cursor_take(&cursor, answer.head.row_count * sizeof(DwarfRow));
    size_t strings_size = cursor_left(&cursor);
    answer.strings = (const char *)cursor_take(&cursor, strings_size);
    if (cursor.failed || !is_consistent(&answer, strings_size))
        return false;
    answer.bytes = g_bytes_ref(bytes);
    g_array_append_val(table->answers, answer);
    table->bytes += cursor.size;
    return true;
}

static int compare_with_row(const void *key, const void *element)
{
    uint32_t address = *(const uint32_t *)key;
    const DwarfRow *row = element;
    return address < row->address ? -1 : address - row->address >= row->size;
}

static const DwarfRow *find_row(const DwarfTable *table, uint32_t address, const Answer **answer)
{
    const DwarfRow *row = NULL;
    for (guint i = 0; !row && i < table->answers->len; i++) {
        *answer = &g_array_index(table->answers, Answer, i);
        row = bsearch(&address, (*answer)->rows, (*answer)->head.row_count, sizeof *row, compare_with_row);
    }
    return row;
}

bool dwarf_table_covers(const DwarfTable *table, uint64_t address)
{
    const Answer *answer;
    return find_row(table, address, &answer) != NULL;
}

static size_t build_chain(const Answer *answer, const DwarfRow *row, FrameTable *frames, Frame *function,
                          Frame **chain)
{
    size_t count = 0;
    uint32_t index = row->scope;
    DwarfPlace place = row->place;
    while (index && count < DWARF_MAX_DEPTH) {
        const DwarfScope *scope = &answer->scopes[index - 1];
        FrameInfo info = function->info;
        if (scope->caller) {
            info.name = scope->name ? answer->strings + scope->name : FRAME_NAME_UNKNOWN;
            info.flags = FRAME_INLINED | role_of_function(info.name);
        }
        /* Macros and included code put a function's lines in other files than its start. */
        info.file = place.file ? answer->strings + place.file : NULL;
        info.start_line = place.file == scope->start.file ? scope->start.line : 0;
        info.line = place.line;
        chain[count++] = frame_table_intern(frames, &info);
        place = scope->call;
        index = scope->caller;
    }
    if (count > 0 && index == 0)
        return count;
    chain[0] = function;
    return 1;
}

size_t dwarf_table_at(const DwarfTable *table, uint64_t address, FrameTable *frames, Frame *function,
                      Frame *chain[DWARF_MAX_DEPTH])
{
    const Answer *answer;
    const DwarfRow *row = find_row(table, address, &answer);
    return row ? build_chain(answer, row, frames, function, chain) : 0;
}
