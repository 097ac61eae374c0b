/* The parts of deopts, GC and pretenuring that need no process: records, decisions, estimates and sums. */
#include "cli/pauses.h"
#include "daemon/probes/estimate.h"
#include "daemon/runtimes/v8/probe_sites.h"
#include "daemon/runtimes/v8/site_ledger.h"
#include "daemon/unwind/snapshot.h"
#include "proto/message.h"
#include "tests/support/unit.h"

static const V8RelocModes modes = {.script_offset = 15, .pc_jump = 20, .switch_entry = 9};

static void write_byte(GByteArray *records, unsigned byte)
{
    g_byte_array_prepend(records, &(guint8){byte}, 1);
}

static void write_record(GByteArray *records, unsigned mode, uint32_t distance, uint32_t data, unsigned size)
{
    if (distance >= 64)
        write_byte(records, modes.pc_jump << 2 | 3);
    for (uint32_t jump = distance / 64; jump; jump /= 128)
        write_byte(records, jump % 128 | (jump >= 128 ? 128 : 0));
    write_byte(records, mode << 2 | 3);
    write_byte(records, distance % 64);
    for (unsigned i = 0; i < size; i++)
        write_byte(records, data >> 8 * i & 255);
}

TEST(each_exit_has_its_own_reason_and_position)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GByteArray) records = g_byte_array_new();
    uint32_t pc = 0, places[200];
    for (uint32_t i = 0; i < G_N_ELEMENTS(places); i++) {
        uint32_t distance = g_rand_int_range(random, 40, 1 << g_rand_int_range(random, 6, 18));
        write_byte(records, 5 << 2 | i % 3);
        write_record(records, modes.switch_entry, distance, g_rand_int(random), 4);
        if (i % 5) {
            write_record(records, 15, 0, 1000 * i, 4);
            write_record(records, 16, 0, i % 4 - 1, 4);
        }
        write_record(records, 17, 0, i, 1);
        write_record(records, 18, 0, g_rand_int(random), 4);
        pc += 5 + distance;
        places[i] = pc;
    }
    for (int32_t i = 0; i < (int32_t)G_N_ELEMENTS(places); i++) {
        V8DeoptExit found;
        assert_true(v8_reloc_find_exit(modes, records->data, records->len, places[i], &found));
        assert_int_equal(found.reason, i);
        assert_int_equal(found.position.offset, i % 5 ? 1000 * i : V8_NO_OFFSET);
        assert_int_equal(found.position.inlining, i % 5 ? i % 4 - 1 : V8_NOT_INLINED);
        /* An exit without a record does not take its neighbour's. */
        assert_false(v8_reloc_find_exit(modes, records->data, records->len, places[i] + 4, &found));
    }
}

TEST(the_table_of_reasons_is_found_in_relative_and_in_absolute_code)
{
    /* movzbl %dil,%edi; then lea 0x100(%rip),%rax or mov 0x2bf2e20(,%rdi,8),%rax */
    static const uint8_t relative[] = {0x40, 0x0f, 0xb6, 0xff, 0x48, 0x8d, 0x05, 0x00, 0x01, 0, 0, 0xc3};
    static const uint8_t absolute[] = {0x40, 0x0f, 0xb6, 0xff, 0x48, 0x8b,
                                       0x04, 0xfd, 0x20, 0x2e, 0xbf, 0x02};
    Snapshot code = snapshot_of(0x5000, relative, sizeof relative, NULL);
    assert_int_equal(v8_table_indexed_by(&code.memory, 0x5000), 0x510b);
    assert_int_equal(v8_table_indexed_by(&code.memory, 0x500b), 0);
    code = snapshot_of(0x5000, absolute, sizeof absolute, NULL);
    assert_int_equal(v8_table_indexed_by(&code.memory, 0x5000), 0x2bf2e20);
}

enum {
    UNDECIDED,
    DONT_TENURE,
    MAYBE_TENURE,
    TENURE
};

static uint64_t feedback(uint64_t state, uint64_t created, uint64_t found)
{
    return created << 32 | state << 26 | found;
}

static void assert_decisions(const V8SiteLedger *ledger, const char *expected)
{
    g_autoptr(json_t) json = v8_ledger_json(ledger);
    g_autoptr(GString) text = g_string_new(NULL);
    const json_t *decisions = json_object_get(json, "decisions");
    for (size_t i = 0; i < json_array_size(decisions); i++)
        g_string_append_printf(text, "%s => %s; ",
                               json_string_value(json_object_get(json_array_get(decisions, i), "from")),
                               json_string_value(json_object_get(json_array_get(decisions, i), "to")));
    assert_string_equal(text->str, expected);
}

TEST(a_decision_is_unknown_until_its_outcome_has_been_seen)
{
    V8SiteLedger ledger = {0};
    v8_ledger_note_digest(&ledger, feedback(UNDECIDED, 200, 200));
    v8_ledger_note_reading(&ledger, feedback(UNDECIDED, 200, 200));
    assert_decisions(&ledger, "undecided => [unknown]; ");
    /* A reading that has overtaken the next digest is put right by it. */
    v8_ledger_note_reading(&ledger, feedback(TENURE, 0, 0));
    v8_ledger_note_digest(&ledger, feedback(MAYBE_TENURE, 300, 300));
    v8_ledger_note_reading(&ledger, feedback(TENURE, 0, 0));
    /* A reset is no decision. */
    v8_ledger_note_digest(&ledger, feedback(UNDECIDED, 50, 100));
    assert_decisions(&ledger, "undecided => maybe tenure; maybe tenure => tenure; undecided => undecided; ");
}

TEST(a_site_that_moved_keeps_its_past)
{
    V8SiteLedger before = {0}, after = {0};
    v8_ledger_note_digest(&before, feedback(UNDECIDED, 200, 200));
    v8_ledger_note_digest(&after, feedback(MAYBE_TENURE, 900, 100));
    v8_ledger_note_reading(&after, feedback(DONT_TENURE, 0, 0));
    v8_ledger_prepend(&after, &before);
    assert_decisions(&after, "undecided => maybe tenure; maybe tenure => don't tenure; ");
    assert_int_equal(after.created, 1100);
}

static void add_up(void *sum, const Sample *sample)
{
    assert_true(sample->count > 1);
    amount_add(sum, (Amount){sample->count, sample->weight_ns});
}

TEST(estimates_add_up_to_what_is_owed_and_do_not_multiply_an_outlier)
{
    Frame frame = {0}, *frames[] = {&frame};
    Estimate estimate = {0};
    for (int i = 0; i < 100; i++)
        estimate_keep(&estimate,
                      &(Sample){.weight_ns = i == 90 ? 1000000 : 100, .frames = frames, .depth = 1});
    assert_int_equal(frame.references, PROBE_SPECIMENS);
    Amount sum = {0};
    for (int owed = 1; owed <= 1000; owed++) {
        estimate.owed += owed + 0.5;
        estimate_pay(&estimate, 0, (SampleSink){.add = add_up, .context = &sum});
    }
    assert_int_equal(sum.count, 501000);
    assert_in_range(sum.weight_ns, 100 * sum.count, 110 * sum.count);
    estimate_clear(&estimate);
    assert_int_equal(frame.references, 0);
}

TEST(the_99th_percentile_counts_every_pause_that_an_entry_stands_for)
{
    g_autoptr(Profile) pauses = profile_new();
    for (int64_t length = 1; length <= 100; length++)
        profile_add(pauses, &(Entry){.time_ns = -length, .detail = "major", .self = {1, length}});
    profile_add(pauses, &(Entry){.time_ns = 1, .detail = "minor", .self = {1000, 2000}});
    profile_add(pauses, &(Entry){.time_ns = 2, .detail = "minor", .self = {5, 500}});
    g_autoptr(GArray) kinds = pauses_by_kind(pauses);
    const PauseKind *major = &g_array_index(kinds, PauseKind, 0), *minor = major + 1;
    assert_true(major->p99_ns == 99 && major->max_ns == 100 && major->amount.weight_ns == 5050);
    assert_true(minor->p99_ns == 2 && minor->max_ns == 100 && minor->amount.count == 1005);

    guint all;
    g_autoptr(GPtrArray) longest = pauses_select(pauses, 91, 3, &all);
    assert_int_equal(all, 11);
    assert_int_equal(pause_length_ns(longest->pdata[1]), 99);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_exit_has_its_own_reason_and_position),
        cmocka_unit_test(the_table_of_reasons_is_found_in_relative_and_in_absolute_code),
        cmocka_unit_test(a_decision_is_unknown_until_its_outcome_has_been_seen),
        cmocka_unit_test(a_site_that_moved_keeps_its_past),
        cmocka_unit_test(estimates_add_up_to_what_is_owed_and_do_not_multiply_an_outlier),
        cmocka_unit_test(the_99th_percentile_counts_every_pause_that_an_entry_stands_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
