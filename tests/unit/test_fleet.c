#include "tests/support/unit.h"

#include "cli/fleet/clickhouse.h"
#include "cli/fleet/parcel.h"

#include <string.h>

TEST(a_url_gives_its_nodes_database_and_cluster)
{
    g_autoptr(Endpoint) many =
        endpoint_parse(" ClickHouse+HTTPS://a:8443,[::1]/db_1/?cluster=main\r\n", NULL);
    assert_true(
        g_strv_equal((const char **)many->nodes, (const char *[]){"https://a:8443", "https://[::1]", NULL}));
    assert_string_equal(many->path, "db_1");
    assert_string_equal(many->cluster, "main");
    g_autoptr(Endpoint) plain = endpoint_parse("clickhouse+http://a/", NULL);
    assert_string_equal(plain->path, "profd");
    assert_null(plain->cluster);
    const char *bad[] = {"",
                         "clickhouse://a",
                         "clickhouse+http://",
                         "clickhouse+http://a/b/c",
                         "clickhouse+http://a,b",
                         "clickhouse+http://a/x?cluster=y'",
                         "pyroscope+http://a,b",
                         "pyroscope+file://a"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_null(endpoint_parse(bad[i], NULL));
}

TEST(credentials_are_read_as_people_save_them)
{
    const char *good[] = {"me:a=b: #c", "\xef\xbb\xbf# note\r\n\r\n USER=me\r\nPassword =  a=b: #c \r\n",
                          "password=a=b: #c\rusername = me"};
    for (size_t i = 0; i < G_N_ELEMENTS(good); i++) {
        g_autoptr(Endpoint) endpoint = g_new0(Endpoint, 1);
        assert_true(endpoint_parse_credentials(endpoint, good[i], strlen(good[i]), NULL));
        assert_string_equal(endpoint->user, "me");
        assert_string_equal(endpoint->password, "a=b: #c");
    }
    const char *bad[] = {"s3cr3t",        "s3cr3t=",           "password = s3cr3t",
                         "a:s3cr3t\nb:c", "a:b\ntoken=s3cr3t", "password: s3cr3t",
                         "\xff\xfes3cr3t"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_autoptr(Endpoint) endpoint = g_new0(Endpoint, 1);
        g_autoptr(GError) error = NULL;
        assert_false(endpoint_parse_credentials(endpoint, bad[i], strlen(bad[i]), &error));
        assert_null(strstr(error->message, "s3cr3t"));
    }
}

TEST(a_reply_that_is_cut_anywhere_fails)
{
    g_autofree char *text = g_strnfill(200, 'x');
    g_autoptr(GString) whole = g_string_new(NULL);
    rows_put_texts(whole, (const char *[]){text, "", NULL});
    rows_put_number(whole, 258, sizeof(uint64_t));
    assert_memory_equal(whole->str, "\x02\xc8\x01x", 4);
    for (size_t size = 0; size <= whole->len; size++) {
        g_autoptr(Rows) rows = rows_new(g_bytes_new(whole->str, size));
        const char *const *texts = rows_texts(rows);
        bool same = g_strv_equal(texts, (const char *[]){text, "", NULL}) && rows_u64(rows) == 258;
        assert_int_equal(rows_check(rows, NULL), size == whole->len);
        assert_int_equal(same, size == whole->len);
    }
}

TEST(thinning_keeps_each_thread_s_sum_and_each_branch_nearly)
{
    enum {
        THREADS = 3,
        BRANCHES = 8,
        STACKS = 3000,
        LIMIT = 200
    };
    for (guint32 seed = 1; seed <= 20; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(Profile) profile = profile_new();
        int64_t sums[THREADS + 1][BRANCHES] = {0}, all = 0;
        for (uint32_t line = 0; line < STACKS; line++)
            profile_intern_frame(profile, &(FrameInfo){.name = "f", .line = line});
        for (int i = 0; i < STACKS; i++) {
            FrameId branch = g_rand_int_range(random, 0, BRANCHES);
            uint64_t count = i % 500 ? g_rand_int_range(random, 1, 4) : 400;
            Entry entry = {profile_push(profile, profile_push(profile, STACK_ROOT, branch), i),
                           g_rand_int_range(random, 1, THREADS + 1), .self = {count, 7 * count}};
            profile_add(profile, &entry);
            sums[entry.tags][branch] += (int64_t)count;
            all += (int64_t)count;
        }
        bool thinned = false;
        g_autoptr(GArray) entries = parcel_thin(profile, LIMIT, &thinned);
        assert_true(thinned && entries->len <= LIMIT + THREADS);
        for (const Entry *entry = (Entry *)entries->data; entry < (Entry *)entries->data + entries->len;
             entry++) {
            assert_int_equal(entry->self.weight_ns, 7 * entry->self.count);
            sums[entry->tags][profile_stack(profile, profile_stack(profile, entry->stack)->parent)->frame] -=
                (int64_t)entry->self.count;
        }
        for (int thread = 1; thread <= THREADS; thread++) {
            int64_t rest = 0;
            for (int branch = 0; branch < BRANCHES; rest += sums[thread][branch++])
                assert_in_range(ABS(sums[thread][branch]), 0, 4 * (all / LIMIT + 1));
            assert_int_equal(rest, 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_url_gives_its_nodes_database_and_cluster),
        cmocka_unit_test(credentials_are_read_as_people_save_them),
        cmocka_unit_test(a_reply_that_is_cut_anywhere_fails),
        cmocka_unit_test(thinning_keeps_each_thread_s_sum_and_each_branch_nearly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
