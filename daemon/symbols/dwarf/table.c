#include "daemon/symbols/dwarf/table.h"

#include "daemon/process/cursor.h"
#include "daemon/symbols/roles.h"

#include <stdlib.h>
#include <string.h>

/* Answers are checked once, and kept in the form in which they came. */
typedef struct {
    GBytes *bytes;
    DwarfAnswer head;
    const DwarfScope *scopes;
    const DwarfRow *rows;
    const char *strings;
    size_t strings_size;
    bool *is_used; /* since the last ageing, by scope */
} Answer;

struct DwarfTable {
    GArray *answers;
    size_t bytes;
};

static void answer_clear(gpointer data)
{
    Answer *answer = data;
    g_bytes_unref(answer->bytes);
    g_free(answer->is_used);
}

static GArray *answer_array_new(void)
{
    GArray *answers = g_array_new(false, false, sizeof(Answer));
    g_array_set_clear_func(answers, answer_clear);
    return answers;
}

DwarfTable *dwarf_table_new(void)
{
    DwarfTable *table = g_new0(DwarfTable, 1);
    table->answers = answer_array_new();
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

static bool is_consistent(const Answer *answer)
{
    size_t strings_size = answer->strings_size;
    for (uint32_t i = 0; i < answer->head.scope_count; i++) {
        const DwarfScope *scope = &answer->scopes[i];
        if (scope->caller > i || scope->name >= strings_size || scope->start.file >= strings_size ||
            scope->call.file >= strings_size)
            return false;
    }
    for (uint32_t i = 0; i < answer->head.row_count; i++)
        if (answer->rows[i].scope > answer->head.scope_count || answer->rows[i].place.file >= strings_size)
            return false;
    return strings_size > 0 && answer->strings[strings_size - 1] == '\0';
}

static bool add_answer(DwarfTable *table, GBytes *bytes, bool is_used)
{
    Cursor cursor = cursor_over(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    Answer answer;
    answer.head.scope_count = cursor_uint(&cursor, sizeof(uint32_t));
    answer.head.row_count = cursor_uint(&cursor, sizeof(uint32_t));
    answer.scopes = (const DwarfScope *)cursor_take(&cursor, answer.head.scope_count * sizeof(DwarfScope));
    answer.rows = (const DwarfRow *)cursor_take(&cursor, answer.head.row_count * sizeof(DwarfRow));
    answer.strings_size = cursor_left(&cursor);
    answer.strings = (const char *)cursor_take(&cursor, answer.strings_size);
    if (cursor.failed || !is_consistent(&answer))
        return false;
    answer.bytes = g_bytes_ref(bytes);
    size_t marks = (size_t)answer.head.scope_count + 1;
    answer.is_used = memset(g_new(bool, marks), is_used, marks * sizeof(bool));
    g_array_append_val(table->answers, answer);
    table->bytes += cursor.size;
    return true;
}

bool dwarf_table_add(DwarfTable *table, GBytes *bytes)
{
    return add_answer(table, bytes, true);
}

/* A function is kept or dropped whole, with all that is inlined into it. */
static void spread_use(const Answer *answer)
{
    bool *is_used = answer->is_used;
    for (uint32_t scope = answer->head.scope_count; scope > 0; scope--)
        if (answer->scopes[scope - 1].caller)
            is_used[answer->scopes[scope - 1].caller] |= is_used[scope];
    for (uint32_t scope = 1; scope <= answer->head.scope_count; scope++)
        if (answer->scopes[scope - 1].caller)
            is_used[scope] = is_used[answer->scopes[scope - 1].caller];
}

/* Copies the strings that used scopes and rows point into. Returns where each of their bytes has gone. */
static uint32_t *copy_used_strings(const Answer *answer, GByteArray *strings)
{
    uint32_t *moved = g_new0(uint32_t, answer->strings_size);
    moved[0] = true;
    for (uint32_t i = 0; i < answer->head.scope_count; i++) {
        const DwarfScope *scope = &answer->scopes[i];
        if (answer->is_used[i + 1])
            moved[scope->name] = moved[scope->start.file] = moved[scope->call.file] = true;
    }
    for (const DwarfRow *row = answer->rows; row < answer->rows + answer->head.row_count; row++)
        moved[row->place.file] |= answer->is_used[row->scope];
    bool is_copying = false;
    for (size_t i = 0; i < answer->strings_size; i++) {
        is_copying |= moved[i];
        moved[i] = strings->len;
        g_byte_array_append(strings, (const guint8 *)answer->strings + i, is_copying);
        is_copying &= answer->strings[i] != '\0';
    }
    return moved;
}

/* The answer as it would be for the used functions alone; NULL if there are none. */
static GBytes *used_part(const Answer *answer)
{
    spread_use(answer);
    g_autoptr(GByteArray) strings = g_byte_array_new();
    g_autofree uint32_t *moved = copy_used_strings(answer, strings);
    g_autofree uint32_t *renumbered = g_new0(uint32_t, answer->head.scope_count + 1);
    DwarfAnswer head = {0};
    g_autoptr(GByteArray) out = g_byte_array_set_size(g_byte_array_new(), sizeof head);
    for (uint32_t i = 0; i < answer->head.scope_count; i++) {
        if (!answer->is_used[i + 1])
            continue;
        const DwarfScope *old = &answer->scopes[i];
        DwarfScope scope = {renumbered[old->caller],
                            moved[old->name],
                            {moved[old->start.file], old->start.line},
                            {moved[old->call.file], old->call.line}};
        g_byte_array_append(out, (const guint8 *)&scope, sizeof scope);
        renumbered[i + 1] = ++head.scope_count;
    }
    for (const DwarfRow *old = answer->rows; old < answer->rows + answer->head.row_count; old++) {
        if (!answer->is_used[old->scope])
            continue;
        DwarfRow row = {
            old->address, old->size, renumbered[old->scope], {moved[old->place.file], old->place.line}};
        g_byte_array_append(out, (const guint8 *)&row, sizeof row);
        head.row_count++;
    }
    g_byte_array_append(out, strings->data, strings->len);
    memcpy(out->data, &head, sizeof head);
    return head.row_count ? g_bytes_new(out->data, out->len) : NULL;
}

void dwarf_table_age(DwarfTable *table)
{
    g_autoptr(GArray) old = table->answers;
    *table = (DwarfTable){answer_array_new(), 0};
    for (guint i = 0; i < old->len; i++) {
        g_autoptr(GBytes) part = used_part(&g_array_index(old, Answer, i));
        if (part)
            add_answer(table, part, false);
    }
}

static int compare_with_row(const void *key, const void *element)
{
    uint32_t address = *(const uint32_t *)key;
    const DwarfRow *row = element;
    return address < row->address ? -1 : address - row->address >= row->size;
}

static const DwarfRow *use_row(DwarfTable *table, uint32_t address, const Answer **answer)
{
    const DwarfRow *row = NULL;
    for (guint i = 0; !row && i < table->answers->len; i++) {
        *answer = &g_array_index(table->answers, Answer, i);
        row = bsearch(&address, (*answer)->rows, (*answer)->head.row_count, sizeof *row, compare_with_row);
    }
    if (row)
        (*answer)->is_used[row->scope] = true;
    return row;
}

bool dwarf_table_use(DwarfTable *table, uint64_t address)
{
    const Answer *answer;
    return use_row(table, address, &answer) != NULL;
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

size_t dwarf_table_at(DwarfTable *table, uint64_t address, FrameTable *frames, Frame *function,
                      Frame *chain[DWARF_MAX_DEPTH])
{
    const Answer *answer;
    const DwarfRow *row = use_row(table, address, &answer);
    return row ? build_chain(answer, row, frames, function, chain) : 0;
}
