/* The CFI reader against libdw, on real files. */
#include "daemon/process/maps.h"
#include "daemon/unwind/cfi.h"
#include "tests/support/unit.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define PROBES_PER_FILE 4000

typedef struct {
    BinaryCache *binaries;
    Target *self;
    GRand *random;
    unsigned compared, gaps;
} Comparison;

/* Where libdw says that a register is saved: as a slot, or INT_MAX if not at an offset from the cfa. */
static int expected_slot(Dwarf_Frame *frame, int reg)
{
    Dwarf_Op storage[3], *ops = NULL;
    size_t count = 0;
    assert_int_equal(dwarf_frame_register(frame, reg, storage, &ops, &count), 0);
    if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
        return INT_MAX;
    return (int)((int64_t)ops[1].number / WALK_WORD);
}

static void compare_rule(Comparison *comparison, Dwarf_Frame *frame, union walk_rule rule)
{
    Dwarf_Op *cfa = NULL;
    size_t count = 0;
    bool is_signal = false;
    dwarf_frame_info(frame, NULL, NULL, &is_signal);
    assert_int_equal(rule.kind == WALK_RULE_SIGNAL, is_signal);
    assert_int_equal(dwarf_frame_cfa(frame, &cfa, &count), 0);
    if (count != 1 || cfa->atom != DW_OP_bregx || expected_slot(frame, WALK_PC) != -1)
        return;
    assert_int_equal(rule.kind, WALK_RULE_CFA);
    assert_int_equal(rule.base, cfa->number);
    assert_int_equal(rule.offset, (int64_t)cfa->number2);
    int fp = expected_slot(frame, WALK_FP);
    if (fp < 0)
        assert_int_equal(rule.fp_slot, fp);
    else
        assert_true(rule.fp_slot >= 0);
    comparison->compared++;
}

static void compare_at(Comparison *comparison, Cfi *cfi, Binary *binary, Dwarf_CFI *expected,
                       uint64_t address)
{
    CfiRow row;
    uint64_t function = 0;
    bool found = cfi_find(cfi, binary_memory(binary), address, &row, &function);
    assert_true(row.start <= address && address < row.end);
    Dwarf_Frame *frame = NULL;
    assert_int_equal(found, dwarf_cfi_addrframe(expected, address, &frame) == 0);
    free(frame);
    comparison->gaps += !found;
    const uint64_t both_ends[] = {row.start, row.end - 1};
    for (size_t i = 0; found && i < G_N_ELEMENTS(both_ends); i++) {
        assert_int_equal(dwarf_cfi_addrframe(expected, both_ends[i], &frame), 0);
        compare_rule(comparison, frame, row.rule);
        free(frame);
    }
}

static void compare_file(void *context, const MappedFile *file)
{
    Comparison *comparison = context;
    if (!strstr(file->path, "/libc.so") && !strstr(file->path, "/libglib") && !strstr(file->path, "/ld-"))
        return;
    Binary *binary = binary_cache_open(comparison->binaries, comparison->self, file);
    Extent text = {0}, frames = {0};
    assert_true(binary && binary_section(binary, ".text", &text) &&
                binary_section(binary, ".eh_frame", &frames));
    g_autoptr(Cfi) scanned = cfi_new(binary_memory(binary), (Extent){0}, frames);

    int fd = open(file->path, O_RDONLY);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    Dwarf_CFI *expected = dwarf_getcfi_elf(elf);
    for (unsigned i = 0; i < PROBES_PER_FILE; i++)
        compare_at(comparison, i % 2 ? scanned : cfi_of(binary), binary, expected,
                   text.address + g_rand_int_range(comparison->random, 0, (gint32)text.size));
    dwarf_cfi_end(expected);
    elf_end(elf);
    close(fd);
    binary_unref(binary);
}

TEST(rules_agree_with_libdw_over_their_whole_range_with_and_without_an_index)
{
    g_autoptr(FrameTable) frames = frame_table_new();
    g_autoptr(BinaryCache) binaries = binary_cache_new(frames);
    g_autoptr(Target) self = target_new(getpid());
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree char *maps = NULL;
    assert_true(g_file_get_contents("/proc/self/maps", &maps, NULL, NULL));
    elf_version(EV_CURRENT);

    Comparison comparison = {.binaries = binaries, .self = self, .random = random};
    maps_parse(maps, compare_file, &comparison);
    assert_true(comparison.compared > 4 * PROBES_PER_FILE);
    assert_true(comparison.gaps > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_agree_with_libdw_over_their_whole_range_with_and_without_an_index),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
