/* The store with a failing disk, damaged files, a wrong clock and a sudden end. */
#include "tests/support/random_load.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define REFUSED_NAME "there_is_no_room_for_this"

/* SQLite's writes, counted. Those from `first_failure` on fail, until `failures` of them have. */
static struct {
    atomic_int writes;
    atomic_int first_failure;
    atomic_int failures;
    atomic_int code;
    atomic_bool refuses_samples; /* or only those writes fail that hold REFUSED_NAME */
} disk;

static ssize_t write_or_fail(int fd, const void *data, size_t size, off_t offset)
{
    if (disk.refuses_samples && memmem(data, size, REFUSED_NAME, strlen(REFUSED_NAME))) {
        errno = ENOSPC;
        return -1;
    }
    if (disk.writes++ < disk.first_failure || disk.failures <= 0)
        return pwrite(fd, data, size, offset);
    disk.failures--;
    errno = disk.code;
    return -1;
}

static void break_disk(int after_writes, int failures, int code)
{
    disk.writes = 0;
    disk.first_failure = after_writes;
    disk.code = code;
    disk.failures = failures;
}

static void mend_disk(void)
{
    disk.failures = 0;
}

static void keep_quiet(const char *domain G_GNUC_UNUSED, GLogLevelFlags level G_GNUC_UNUSED,
                       const char *message G_GNUC_UNUSED, gpointer data G_GNUC_UNUSED)
{
}

static void run_sql(History *history, const char *sql, const char *expected)
{
    g_autofree char *path = history_path(history);
    sqlite3 *handle = NULL;
    char **table = NULL;
    assert_int_equal(sqlite3_open(path, &handle), SQLITE_OK);
    assert_int_equal(sqlite3_get_table(handle, sql, &table, NULL, NULL, NULL), SQLITE_OK);
    if (expected)
        assert_string_equal(table[1], expected);
    sqlite3_free_table(table);
    sqlite3_close(handle);
}

static GBytes *read_file(const char *path)
{
    char *data = NULL;
    gsize size = 0;
    assert_true(g_file_get_contents(path, &data, &size, NULL));
    return g_bytes_new_take(data, size);
}

static void check_all_parts(History *history)
{
    history_check(history, (Query){.keep = KEEP_ALL, .types = QUERY_ALL_TYPES});
    history_check(history, (Query){.group = GROUP_FUNCTION});
    history_check(history, (Query){.group = GROUP_THREAD});
}

/* From the making of the file through saves, a summing-up and a checkpoint, to its closing. Returns the
 * number of writes. */
static int live_through_failure(int write, int failures, int code)
{
    break_disk(write, failures, code);
    g_autoptr(History) history = history_new();
    history->truth = profile_new();
    history->now_ns = AT(40);
    history_open(history);
    g_autoptr(RandomLoad) load = random_load_new(history, 1);
    random_load_run(load, SECONDS(30), 60);
    check_all_parts(history);
    if (failures > 1)
        mend_disk();
    history_wait(history, SECONDS(35));
    history_close(history);
    int writes = disk.writes;
    mend_disk();

    run_sql(history, "PRAGMA integrity_check", "ok");
    history_open(history);
    check_all_parts(history);
    assert_string_equal(store_health(history->store).set_aside, "");
    return writes;
}

TEST(a_failed_write_at_any_point_loses_nothing)
{
    int writes = live_through_failure(0, 0, 0);
    assert_true(writes > 50);
    for (int write = 0; write < writes; write++) {
        live_through_failure(write, 1, EIO);
        live_through_failure(write, INT_MAX, ENOSPC);
    }
}

TEST(a_full_disk_is_reported_and_the_store_opens_on_it)
{
    g_autoptr(History) history = history_open_with_truth();
    history_burn(history, SECONDS(10), "main;before");
    history_close(history);
    break_disk(0, INT_MAX, ENOSPC);
    history_open(history);
    history_burn(history, SECONDS(10), "main;during");
    StoreHealth health = store_health(history->store);
    assert_non_null(strstr(health.problem, "the disk is full"));
    assert_true(health.unsaved_bytes > 0);
    check_all_parts(history);

    mend_disk();
    history_burn(history, SECONDS(5), "main;after");
    health = store_health(history->store);
    assert_string_equal(health.problem, "");
    assert_int_equal(health.unsaved_bytes + health.dropped_samples, 0);
}

TEST(a_disk_that_stays_full_costs_counted_samples_and_leaves_a_gap)
{
    g_autoptr(History) history = history_new();
    history_open(history);
    history_burn(history, SECONDS(5), "main;before");
    break_disk(0, INT_MAX, ENOSPC);
    g_autoptr(Origin) origin = history_origin(7, "jit");
    const unsigned count = 20000;
    for (unsigned i = 0; i < count; i++) {
        g_autofree char *name = g_strdup_printf("%0900u", i);
        history_add_stack(history, (Sample){.origin = origin}, name);
        history_wait(history, NS_PER_SECOND / HISTORY_HZ);
        assert_true(store_health(history->store).unsaved_bytes <= 8 << 20);
    }
    mend_disk();
    history_wait(history, SECONDS(35));
    g_autoptr(Profile) top = history_ask(history, (Query){.group = GROUP_FUNCTION});
    uint64_t dropped = store_health(history->store).dropped_samples;
    assert_in_range(dropped, 1, count);
    assert_int_equal(top->coverage.selected.count + dropped, count + 5 * HISTORY_HZ);
    assert_int_equal(profile_find_leaf(top, "before").self.count, 5 * HISTORY_HZ);
    assert_int_equal(profile_find_leaf(top, FRAME_NAME_UNKNOWN).self.count, 0);
    assert_int_equal(top->coverage.gaps->len, 1);
}

static History *closed_history(void)
{
    History *history = history_open_with_truth();
    g_autoptr(RandomLoad) load = random_load_new(history, 1);
    random_load_run(load, SECONDS(70), 3000);
    history_close(history);
    return history;
}

static void overwrite(const char *path, off_t offset, size_t size, char filler)
{
    g_autofree char *bytes = g_strnfill(size, filler);
    int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, bytes, size, offset), size);
    close(fd);
}

/* Whatever was damaged, new samples are kept and answered. */
static void assert_goes_on(History *history)
{
    history_open(history);
    for (Grouping group = GROUP_STACK; group <= GROUP_PROCESS; group++)
        profile_free(history_try_ask(history, (Query){.group = group}, NULL));
    history_wait(history, SECONDS(60));
    int64_t since = history->now_ns;
    history_burn(history, SECONDS(10), "main;after");
    history_check(history, (Query){.since_ns = since});
}

TEST(a_damaged_store_is_set_aside_unchanged)
{
    for (unsigned damage = 0; damage < 4; damage++) {
        g_autoptr(History) history = closed_history();
        g_autofree char *path = history_path(history);
        if (damage == 0)
            overwrite(path, 0, 100, 'x');
        else if (damage == 1)
            assert_int_equal(truncate(path, 3 * DB_PAGE_BYTES), 0);
        else
            run_sql(history, damage == 2 ? "DROP TABLE name" : "PRAGMA application_id = 1", NULL);
        g_autoptr(GBytes) before = read_file(path);
        assert_goes_on(history);
        g_autoptr(GBytes) after = read_file(store_health(history->store).set_aside);
        assert_true(g_bytes_equal(before, after));
    }
}

TEST(damage_to_any_page_is_survived)
{
    for (off_t offset = 0;; offset += DB_PAGE_BYTES) {
        g_autoptr(History) history = closed_history();
        g_autofree char *path = history_path(history);
        g_autoptr(GBytes) file = read_file(path);
        if ((size_t)offset >= g_bytes_get_size(file))
            break;
        overwrite(path, offset, DB_PAGE_BYTES, '\x55');
        assert_goes_on(history);
    }
}

TEST(a_damaged_window_is_left_out_with_a_note)
{
    g_autoptr(History) history = history_open_with_truth();
    history_burn(history, SECONDS(15), "main");
    history_close(history);
    run_sql(history, "UPDATE blob SET data = substr(data, 1, 20) WHERE id = (SELECT max(id) FROM blob)",
            NULL);
    history_open(history);
    g_autoptr(Profile) stacks = history_ask(history, (Query){0});
    assert_int_equal(stacks->coverage.selected.count, 10 * HISTORY_HZ);
    assert_non_null(strstr(stacks->coverage.notes->pdata[0], "damaged"));
}

TEST(a_deleted_store_is_made_again)
{
    g_autoptr(History) history = history_open_with_truth();
    history_burn(history, SECONDS(5), "main;before");
    g_autofree char *path = history_path(history);
    assert_int_equal(g_unlink(path), 0);
    history_burn(history, SECONDS(3), "main;after");
    history_check(history, (Query){.since_ns = AT(5)});
}

static void assert_refused(History *history, const char *cause)
{
    g_autoptr(GError) error = NULL;
    assert_null(store_open(history->loop, history->directory, &history->settings, history->now_ns, &error));
    assert_non_null(strstr(error->message, cause));
    assert_non_null(strstr(error->message, history->directory));
}

TEST(a_newer_store_is_refused_untouched)
{
    g_autoptr(History) history = closed_history();
    run_sql(history, "PRAGMA user_version = 2", NULL);
    g_autofree char *path = history_path(history);
    g_autoptr(GBytes) before = read_file(path);
    assert_refused(history, "newer profd");
    g_autoptr(GBytes) after = read_file(path);
    assert_true(g_bytes_equal(before, after));
    g_autoptr(GDir) files = g_dir_open(history->directory, 0, NULL);
    assert_string_equal(g_dir_read_name(files), DB_FILE_NAME);
    assert_null(g_dir_read_name(files));
}

TEST(a_second_daemon_is_refused)
{
    g_autoptr(History) history = history_open_with_truth();
    history_burn(history, SECONDS(6), "main");
    assert_refused(history, "another profd");
    history_burn(history, SECONDS(6), "main");
    check_all_parts(history);
}

TEST(a_clock_that_goes_back_loses_nothing)
{
    g_autoptr(History) history = history_open_with_truth();
    g_autoptr(RandomLoad) load = random_load_new(history, 1);
    random_load_run(load, SECONDS(702), 700);
    history->now_ns = AT(33);
    random_load_run(load, SECONDS(100), 100);
    history_check(history, (Query){.until_ns = AT(800), .group = GROUP_FUNCTION});
    random_load_run(load, SECONDS(1200), 1200);
    check_all_parts(history);
    history_check(history, (Query){.since_ns = AT(30), .until_ns = AT(125), .group = GROUP_FUNCTION});
}

TEST(a_wrong_date_expires_nothing)
{
    g_autoptr(History) history = history_open_with_truth();
    history_burn(history, SECONDS(10), "main;before");
    history->now_ns += 400 * NS_PER_DAY;
    history_burn(history, SECONDS(10), "main;wrong");
    history_close(history);
    history_open(history);
    history_wait(history, NS_PER_HOUR);
    history->now_ns = AT(4000);
    history_burn(history, SECONDS(10), "main;after");
    g_autoptr(Profile) all = history_ask(history, (Query){.since_ns = AT(0)});
    assert_int_equal(all->coverage.selected.count, 20 * HISTORY_HZ);
    assert_int_equal(all->coverage.gaps->len, 1);
}

TEST(a_date_that_lasts_is_believed)
{
    g_autoptr(History) history = history_open_with_truth();
    history_burn(history, SECONDS(10), "main");
    history->now_ns += 30 * NS_PER_DAY;
    history_wait(history, NS_PER_DAY + NS_PER_MINUTE);
    assert_int_equal(history_count(history, AT(0), 0), 0);
}

#define KILLS 100
#define CRASH_SAMPLES_PER_SECOND 200

/* Runs flat out on its own clock, under pressure, so that the kill falls into every kind of work. */
static G_NORETURN void run_until_killed(History *history, _Atomic int64_t *reached_ns)
{
    history_open(history);
    RandomLoad *load = random_load_new(history, history->now_ns);
    for (alarm(120);; *reached_ns = history->now_ns)
        random_load_run(load, NS_PER_SECOND, CRASH_SAMPLES_PER_SECOND);
}

/* Waits until the child has lived for longer than a kill may cost, so that it must have saved. */
static void await_a_save(const _Atomic int64_t *reached_ns, int64_t began_ns)
{
    int64_t deadline = g_get_monotonic_time() + G_TIME_SPAN_MINUTE;
    while (*reached_ns <= began_ns + SECONDS(10)) {
        assert_true(g_get_monotonic_time() < deadline);
        g_usleep(G_TIME_SPAN_MILLISECOND);
    }
}

TEST(a_kill_at_any_moment_costs_the_last_ten_seconds_at_most)
{
    g_autoptr(History) history = history_new();
    history->settings.max_bytes = STORE_MIN_BYTES;
    _Atomic int64_t *reached =
        mmap(NULL, sizeof *reached, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (unsigned i = 0; i < KILLS; i++) {
        *reached = history->now_ns;
        pid_t child = fork();
        if (child == 0) {
            history->loop = NULL;
            if (sd_event_new(&history->loop) >= 0)
                run_until_killed(history, reached);
            _exit(1);
        }
        if (i % 4 == 0) /* the others may be killed while they open the store */
            await_a_save(reached, history->now_ns);
        g_usleep(g_rand_int_range(random, 0, 20000));
        kill(child, SIGKILL);
        int status = 0;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);

        int64_t began = history->now_ns;
        history->now_ns = *reached + SECONDS(10);
        history_open(history);
        assert_string_equal(store_health(history->store).set_aside, "");
        g_autoptr(Profile) all = history_ask(history, (Query){.group = GROUP_FUNCTION});
        g_autoptr(Profile) stacks = history_ask(history, (Query){0});
        /* The next run starts where the saved samples end, so all runs together must leave no hole. */
        int64_t saved = AT(all->coverage.selected.count / CRASH_SAMPLES_PER_SECOND);
        assert_in_range(saved, MAX(began, *reached - SECONDS(10)), *reached + SECONDS(1));
        assert_int_equal(all->coverage.selected.count % (5 * CRASH_SAMPLES_PER_SECOND), 0);
        assert_int_equal(stacks->coverage.selected.count, all->coverage.selected.count);
        history_close(history);
        history->now_ns = saved;
    }
    run_sql(history, "PRAGMA integrity_check", "ok");
    munmap(reached, sizeof *reached);
}

TEST(history_expires_while_saves_fail)
{
    g_autoptr(History) history = history_new();
    history->truth = profile_new();
    history->settings.retention_ns = NS_PER_MINUTE;
    history_open(history);
    history_burn(history, SECONDS(50), "main;before");
    history_wait(history, SECONDS(5));
    disk.refuses_samples = true;
    history_burn(history, SECONDS(35), "main;" REFUSED_NAME);
    StoreHealth health = store_health(history->store);
    disk.refuses_samples = false;
    assert_non_null(strstr(health.problem, "the disk is full"));
    assert_in_range(health.oldest_ns, AT(25), AT(30));

    history_burn(history, SECONDS(10), "main;after");
    assert_string_equal(store_health(history->store).problem, "");
    history_check(history, (Query){.since_ns = AT(40), .keep = KEEP_ALL});
}

int main(void)
{
    sqlite3_vfs *vfs = sqlite3_vfs_find("unix");
    vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)write_or_fail);
    vfs->xSetSystemCall(vfs, "pwrite", (sqlite3_syscall_ptr)write_or_fail);
    g_log_set_handler(NULL, G_LOG_LEVEL_WARNING | G_LOG_LEVEL_MESSAGE, keep_quiet, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_write_at_any_point_loses_nothing),
        cmocka_unit_test(a_full_disk_is_reported_and_the_store_opens_on_it),
        cmocka_unit_test(a_disk_that_stays_full_costs_counted_samples_and_leaves_a_gap),
        cmocka_unit_test(a_damaged_store_is_set_aside_unchanged),
        cmocka_unit_test(damage_to_any_page_is_survived),
        cmocka_unit_test(a_damaged_window_is_left_out_with_a_note),
        cmocka_unit_test(a_deleted_store_is_made_again),
        cmocka_unit_test(a_newer_store_is_refused_untouched),
        cmocka_unit_test(a_second_daemon_is_refused),
        cmocka_unit_test(a_clock_that_goes_back_loses_nothing),
        cmocka_unit_test(a_wrong_date_expires_nothing),
        cmocka_unit_test(a_date_that_lasts_is_believed),
        cmocka_unit_test(a_kill_at_any_moment_costs_the_last_ten_seconds_at_most),
        cmocka_unit_test(history_expires_while_saves_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
