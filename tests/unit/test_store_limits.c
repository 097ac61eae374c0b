/* The store within its retention and its size. */
#include "tests/support/random_load.h"
#include "tests/support/unit.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#define MIB (UINT64_C(1) << 20)

static History *open_with(int64_t retention_ns, uint64_t max_bytes)
{
    History *history = history_new();
    history->truth = profile_new();
    history->settings.retention_ns = retention_ns;
    history->settings.max_bytes = max_bytes;
    history_open(history);
    return history;
}

static void assert_fits(History *history)
{
    StoreHealth health = store_health(history->store);
    assert_string_equal(health.problem, "");
    assert_in_range(health.bytes, 1, history->settings.max_bytes);
}

static int64_t count_rows(History *history, const char *sql)
{
    history_close(history);
    g_autoptr(Db) db = db_open(history->directory, NULL);
    int64_t count = db_number(db, sql, BIND_NONE);
    assert_true(db_check(db, NULL));
    return count;
}

TEST(pressure_prunes_and_coarsens_but_keeps_every_period_and_total)
{
    g_autoptr(History) history = open_with(7 * NS_PER_DAY, MIB);
    g_autoptr(RandomLoad) load = random_load_new(history, 1);
    g_autoptr(Origin) origin = history_origin(7, "steady");
    for (unsigned minute = 0; minute < 80; minute++) {
        history_add_stack(history, (Sample){.origin = origin, .count = 500}, "main;serve;hot");
        random_load_run(load, NS_PER_MINUTE, 1200);
        assert_fits(history);
    }
    assert_int_equal(store_health(history->store).oldest_ns, AT(0));
    history_check(history, (Query){.group = GROUP_FUNCTION});
    history_check(
        history, (Query){.group = GROUP_FUNCTION, .until_ns = AT(3600), .select[SELECT_PID] = VALUES("101")});
    history_check(history, (Query){.group = GROUP_THREAD, .types = QUERY_ALL_TYPES});
    history_check(history, (Query){.select[SELECT_COMM] = VALUES("steady")});
    history_check(history, (Query){.keep = KEEP_ALL, .since_ns = history->now_ns - SECONDS(10)});

    g_autoptr(Profile) stacks = history_ask(history, (Query){.until_ns = AT(3600)});
    assert_int_equal(stacks->coverage.selected.count, 60 * (500 + 1200));
    assert_true(profile_find_leaf(stacks, FRAME_NAME_PRUNED).self.count > 0);
    assert_non_null(strstr(stacks->coverage.notes->pdata[0], FRAME_NAME_PRUNED));
}

TEST(a_pruned_deopt_keeps_its_place)
{
    g_autoptr(History) history = open_with(7 * NS_PER_DAY, MIB);
    g_autoptr(RandomLoad) load = random_load_new(history, 2);
    random_load_run(load, NS_PER_MINUTE, 60000);
    history_wait(history, NS_PER_MINUTE);
    g_autoptr(Profile) deopts = history_ask(history, (Query){.types = 1 << SAMPLE_DEOPT});
    assert_int_equal(deopts->coverage.notes->len, 1);
    /* Of about 1,200; a few have nothing but machinery on their stacks. */
    assert_in_range(profile_find_leaf(deopts, FRAME_NAME_PRUNED).self.count, 0, 30);
    history_check(history, (Query){.types = 1 << SAMPLE_DEOPT, .group = GROUP_PROCESS});
}

TEST(a_lower_cap_shrinks_the_file)
{
    g_autoptr(History) history = open_with(7 * NS_PER_DAY, 1024 * MIB);
    g_autoptr(RandomLoad) load = random_load_new(history, 3);
    random_load_run(load, 20 * NS_PER_MINUTE, 130000);
    assert_true(store_health(history->store).bytes > 3 * MIB / 2);
    history->settings.max_bytes = MIB;
    store_configure(history->store, &history->settings);
    history_wait(history, NS_PER_MINUTE);
    assert_fits(history);
    history_check(history, (Query){.group = GROUP_FUNCTION});
}

TEST(old_periods_expire)
{
    g_autoptr(History) history = open_with(SECONDS(20), MIB);
    history_burn(history, SECONDS(10), "main;old");
    history_burn(history, SECONDS(30), "main;new");
    g_autoptr(Profile) all = history_ask(history, (Query){.since_ns = AT(0), .group = GROUP_FUNCTION});
    assert_int_equal(all->coverage.since_ns, AT(20));
    assert_int_equal(all->coverage.selected.count, 20 * HISTORY_HZ);
    assert_int_equal(count_rows(history, "SELECT count(*) FROM blob"), 4 * PART_COUNT);
}

/* As a JIT that makes and drops functions does. */
static void churn(History *history, unsigned *serial, unsigned count)
{
    g_autoptr(Origin) origin = history_origin(7, "jit");
    for (unsigned i = 0; i < count; i++, ++*serial) {
        g_autofree char *stack = g_strdup_printf("main;generated_function_%u", *serial);
        history_add_stack(history, (Sample){.origin = origin}, stack);
    }
    history_add_stack(history, (Sample){.origin = origin, .count = 10 * count}, "main;hot");
    frame_table_sweep(history->frames);
    history_wait(history, HISTORY_WINDOW_NS);
}

TEST(unused_names_are_freed_and_their_ids_used_again)
{
    g_autoptr(History) history = open_with(NS_PER_MINUTE, 1024 * MIB);
    unsigned serial = 0;
    for (unsigned i = 0; i < 240; i++) {
        churn(history, &serial, 100);
        if (i % 20 == 19)
            history_check(history, (Query){.since_ns = history->now_ns - NS_PER_MINUTE, .keep = KEEP_ALL});
    }
    assert_in_range(count_rows(history, "SELECT max(id) FROM name"), 1200, 4000);
}

TEST(endless_new_names_are_folded_before_a_period_is_dropped)
{
    g_autoptr(History) history = open_with(20 * NS_PER_MINUTE, MIB);
    unsigned serial = 0;
    for (unsigned i = 0; i < 20; i++) {
        churn(history, &serial, 2000);
        assert_fits(history);
    }
    g_autoptr(Profile) top = history_ask(history, (Query){.group = GROUP_FUNCTION});
    assert_int_equal(top->coverage.since_ns, AT(0));
    assert_int_equal(profile_find_leaf(top, "hot").self.count, 10 * serial);
    assert_int_equal(profile_find_leaf(top, "main").total.count, 11 * serial);
    assert_int_equal(profile_find_leaf(top, FRAME_NAME_UNKNOWN).self.count, 0);
    assert_in_range(profile_find_leaf(top, FRAME_NAME_PRUNED).self.count, serial / 2, serial);
}

TEST(when_nothing_is_left_to_fold_the_oldest_period_goes)
{
    g_autoptr(History) history = open_with(20 * NS_PER_MINUTE, MIB);
    for (unsigned i = 0; i < 120 * 200; i++) {
        g_autofree char *comm = g_strdup_printf("program-%u", i);
        g_autoptr(Origin) origin = history_origin(7, comm);
        history_add_stack(history, (Sample){.origin = origin}, "main");
        history_wait(history, HISTORY_WINDOW_NS / 200);
    }
    assert_fits(history);
    int64_t oldest = store_health(history->store).oldest_ns;
    assert_in_range(oldest, AT(5), AT(570));
    history_check(history, (Query){.since_ns = oldest, .group = GROUP_PROCESS});
}

TEST(short_processes_keep_their_totals_in_a_few_bytes_each)
{
    g_autoptr(History) history = open_with(7 * NS_PER_DAY, 2 * MIB);
    const unsigned per_minute = 3000, minutes = 12;
    for (unsigned i = 0; i < per_minute * minutes; i++) {
        g_autoptr(Origin) origin = history_origin(1000 + i, "cc1");
        g_autofree char *stack =
            g_strdup_printf("main;compile;pass%u;step%u", i * 7919 % 31, i * 104729 % 97);
        history_add_stack(history, (Sample){.origin = origin, .count = 1 + i % 3}, stack);
        history_wait(history, NS_PER_MINUTE / per_minute);
    }
    assert_fits(history);
    history_check(history, (Query){.group = GROUP_PROCESS});
    history_check(history, (Query){.group = GROUP_FUNCTION, .select[SELECT_COMM] = VALUES("cc1")});
    for (Grouping group = GROUP_STACK; group <= GROUP_FUNCTION; group++) {
        g_autoptr(Profile) one =
            history_ask(history, (Query){.group = group, .select[SELECT_PID] = VALUES("1002")});
        assert_int_equal(one->coverage.selected.count, 3);
        assert_int_equal(one->coverage.selected.count, profile_find_leaf(one, FRAME_NAME_PRUNED).self.count +
                                                           profile_find_leaf(one, "step35").self.count);
    }
}

TEST(a_table_of_very_many_processes_keeps_the_large_ones_and_the_sum)
{
    g_autoptr(History) history = history_new();
    history_open(history);
    const unsigned count = 210000;
    for (unsigned i = 1; i <= count; i++) {
        g_autoptr(Origin) origin = history_origin(i, "sh");
        history_add_stack(history, (Sample){.origin = origin, .count = i == count ? 50 : 1}, "main");
        history_wait(history, NS_PER_SECOND / 1000);
    }
    g_autoptr(Profile) table = history_ask(history, (Query){.group = GROUP_PROCESS});
    assert_int_equal(table->coverage.selected.count, count + 49);
    assert_in_range(table->entries.count, 200000, 201000);
    assert_int_equal(profile_tags(table, profile_entry(table, 0)->tags)->pid, 0);
    assert_int_equal(profile_tags(table, profile_entry(table, 1)->tags)->pid, count);
    assert_non_null(strstr(table->coverage.notes->pdata[0], "PID 0"));
}

TEST(older_workers_share_their_functions_and_a_pid_gets_a_coarser_window)
{
    g_autoptr(History) history = open_with(7 * NS_PER_DAY, MIB);
    for (unsigned minute = 0; minute < 30; minute++) {
        for (unsigned i = 0; i < 16 * 200; i++) {
            g_autoptr(Origin) origin = history_origin(100 + i % 16, "worker");
            unsigned function = ((minute * 3200 + i) * 2654435761U >> 7) % 1009;
            g_autofree char *stack =
                g_strdup_printf("main;a%u;b%u;c%u", function, function * i % 499, i % 211);
            history_add_stack(history, (Sample){.origin = origin, .count = 1 + function * i % 7}, stack);
        }
        history_wait(history, NS_PER_MINUTE);
    }
    Query query = {AT(660), AT(720), .group = GROUP_FUNCTION};
    history_check(history, query);
    query.select[SELECT_PID] = VALUES("103");
    g_autoptr(Profile) one = history_ask(history, query);
    assert_true(one->coverage.resolution_ns > NS_PER_MINUTE);
    query.since_ns = one->coverage.since_ns;
    query.until_ns = one->coverage.until_ns;
    history_check(history, query);
}

TEST(names_are_freed_though_no_run_lasts_long)
{
    g_autoptr(History) history = open_with(NS_PER_MINUTE, 1024 * MIB);
    unsigned serial = 0;
    for (unsigned i = 1; i <= 120; i++) {
        churn(history, &serial, 100);
        if (i % 8 == 0) {
            history_close(history);
            history_open(history);
        }
    }
    history_check(history, (Query){.since_ns = history->now_ns - NS_PER_MINUTE, .keep = KEEP_ALL});
    assert_in_range(count_rows(history, "SELECT count(*) FROM name"), 1200, 4000);
}

TEST(a_lower_cap_frees_room_on_a_full_disk)
{
    if (unshare(CLONE_NEWNS) != 0 || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0) {
        print_message("mounting a small disk takes root\n");
        skip();
    }
    g_autoptr(History) history = history_new();
    assert_int_equal(mount("none", history->directory, "tmpfs", 0, "size=16m"), 0);
    history->truth = profile_new();
    history_open(history);
    g_autoptr(RandomLoad) load = random_load_new(history, 3);
    random_load_run(load, 20 * NS_PER_MINUTE, 130000);
    int filler = open(history->directory, O_TMPFILE | O_WRONLY, S_IRUSR);
    for (char page[DB_PAGE_BYTES] = {0}; write(filler, page, sizeof page) > 0;)
        continue;
    random_load_run(load, NS_PER_MINUTE, 6000);
    assert_non_null(strstr(store_health(history->store).problem, "the disk is full"));

    history->settings.max_bytes = MIB;
    store_configure(history->store, &history->settings);
    history_wait(history, NS_PER_MINUTE);
    assert_fits(history);
    history_check(history, (Query){.group = GROUP_FUNCTION});
    close(filler);
    history_close(history);
    assert_int_equal(umount2(history->directory, MNT_DETACH), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pressure_prunes_and_coarsens_but_keeps_every_period_and_total),
        cmocka_unit_test(a_pruned_deopt_keeps_its_place),
        cmocka_unit_test(a_lower_cap_shrinks_the_file),
        cmocka_unit_test(old_periods_expire),
        cmocka_unit_test(unused_names_are_freed_and_their_ids_used_again),
        cmocka_unit_test(endless_new_names_are_folded_before_a_period_is_dropped),
        cmocka_unit_test(when_nothing_is_left_to_fold_the_oldest_period_goes),
        cmocka_unit_test(short_processes_keep_their_totals_in_a_few_bytes_each),
        cmocka_unit_test(a_table_of_very_many_processes_keeps_the_large_ones_and_the_sum),
        cmocka_unit_test(older_workers_share_their_functions_and_a_pid_gets_a_coarser_window),
        cmocka_unit_test(names_are_freed_though_no_run_lasts_long),
        cmocka_unit_test(a_lower_cap_frees_room_on_a_full_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
