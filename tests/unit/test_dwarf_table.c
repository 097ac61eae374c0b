/* What is kept of a binary's DWARF as time passes. */
#include "daemon/symbols/dwarf/table.h"
#include "tests/support/unit.h"

#define FUNCTIONS 40
#define ROWS_PER_FUNCTION 8
#define ROW_BYTES 4
#define FUNCTION_BYTES (ROWS_PER_FUNCTION * ROW_BYTES)
#define CODE_BYTES (FUNCTIONS * FUNCTION_BYTES)

static uint32_t add_string(GString *strings, const char *stem, unsigned number)
{
    uint32_t offset = strings->len;
    g_string_append_printf(strings, "%s%u", stem, number);
    g_string_append_c(strings, '\0');
    return offset;
}

/* Each function has as many scopes as rows, inlined into one another at random. Files are shared. */
static GBytes *random_answer(GRand *random, unsigned first_function, unsigned functions)
{
    g_autoptr(GString) strings = g_string_new_len("", 1);
    uint32_t files[FUNCTIONS], count = functions * ROWS_PER_FUNCTION;
    for (unsigned i = 0; i < FUNCTIONS; i++)
        files[i] = i ? add_string(strings, "file", i) : 0;
    g_autofree DwarfScope *scopes = g_new(DwarfScope, count);
    g_autofree DwarfRow *rows = g_new(DwarfRow, count);
    for (uint32_t i = 0; i < count; i++) {
        int32_t root = (int32_t)(i - i % ROWS_PER_FUNCTION) + 1;
        DwarfPlace places[3];
        for (unsigned j = 0; j < G_N_ELEMENTS(places); j++)
            places[j] = (DwarfPlace){files[g_rand_int_range(random, 0, FUNCTIONS)], i + j};
        uint32_t caller = i % ROWS_PER_FUNCTION ? g_rand_int_range(random, root, (int32_t)i + 1) : 0;
        scopes[i] = (DwarfScope){caller, add_string(strings, "scope", i), places[0], places[1]};
        rows[i] = (DwarfRow){first_function * FUNCTION_BYTES + i * ROW_BYTES, ROW_BYTES,
                             g_rand_int_range(random, root, root + ROWS_PER_FUNCTION), places[2]};
    }
    GByteArray *out = g_byte_array_new();
    g_byte_array_append(out, (const guint8 *)&(DwarfAnswer){count, count}, sizeof(DwarfAnswer));
    g_byte_array_append(out, (const guint8 *)scopes, count * sizeof *scopes);
    g_byte_array_append(out, (const guint8 *)rows, count * sizeof *rows);
    g_byte_array_append(out, (const guint8 *)strings->str, strings->len);
    return g_byte_array_free_to_bytes(out);
}

static DwarfTable *random_table(uint32_t seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    DwarfTable *table = dwarf_table_new();
    for (unsigned first = 0; first < FUNCTIONS; first += FUNCTIONS / 4) {
        g_autoptr(GBytes) answer = random_answer(random, first, FUNCTIONS / 4);
        assert_true(dwarf_table_add(table, answer));
    }
    return table;
}

TEST(ageing_keeps_used_functions_whole_and_drops_the_rest)
{
    g_autoptr(FrameTable) frames = frame_table_new();
    Frame *function = frame_table_intern(frames, &(FrameInfo){.name = "function"});
    for (uint32_t seed = 0; seed < 50; seed++) {
        g_autoptr(DwarfTable) whole = random_table(seed), aged = random_table(seed);
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        dwarf_table_age(aged);
        bool is_used[FUNCTIONS] = {0};
        for (uint32_t i = 0; i < seed; i++) {
            uint32_t address = g_rand_int_range(random, 0, CODE_BYTES);
            assert_true(dwarf_table_use(aged, address));
            is_used[address / FUNCTION_BYTES] = true;
        }
        dwarf_table_age(aged);
        for (uint32_t address = 0; address < CODE_BYTES; address++) {
            Frame *expected[DWARF_MAX_DEPTH], *found[DWARF_MAX_DEPTH];
            size_t depth = dwarf_table_at(whole, address, frames, function, expected);
            size_t kept = dwarf_table_at(aged, address, frames, function, found);
            assert_int_equal(kept, is_used[address / FUNCTION_BYTES] ? depth : 0);
            assert_memory_equal(found, expected, kept * sizeof(Frame *));
        }
        assert_true(dwarf_table_bytes(aged) < dwarf_table_bytes(whole));
        dwarf_table_age(aged);
        dwarf_table_age(aged);
        assert_int_equal(dwarf_table_bytes(aged), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ageing_keeps_used_functions_whole_and_drops_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
