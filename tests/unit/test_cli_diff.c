#include "tests/support/unit.h"

#include "cli/diff.h"
#include "cli/input.h"
#include "proto/reducer.h"

#include <string.h>

static Profile *stacks_of(const char *collapsed)
{
    bool comm_is_frame;
    return collapsed_parse(collapsed, strlen(collapsed), &comm_is_frame, NULL);
}

/* The changes that are more than noise, a label a line. */
static char *changes(const char *old_text, const char *new_text)
{
    Query query = {.group = GROUP_FUNCTION};
    g_autoptr(Profile) old_stacks = stacks_of(old_text);
    g_autoptr(Profile) new_stacks = stacks_of(new_text);
    g_autoptr(Profile) old = profile_reduce(old_stacks, &query);
    g_autoptr(Profile) new = profile_reduce(new_stacks, &query);
    g_autoptr(GArray) rows = diff_functions(new, old, DIFF_SHARE, false);
    GString *labels = g_string_new(NULL);
    for (guint i = 0; i < rows->len && g_array_index(rows, DiffRow, i).significant; i++) {
        frame_append_label(labels, profile_frame(new, g_array_index(rows, DiffRow, i).frame));
        g_string_append_c(labels, '\n');
    }
    return g_string_free(labels, FALSE);
}

static bool are_matched(const char *old_label, const char *new_label)
{
    g_autofree char *old = g_strdup_printf("%s 1000\nother 1000\n", old_label);
    g_autofree char *new = g_strdup_printf("%s 1000\nother 1000\n", new_label);
    g_autofree char *listed = changes(old, new);
    return !*listed;
}

TEST(a_function_is_itself_after_a_deploy)
{
    static const char *const pairs[][2] = {
        {"f (/srv/releases/41/a.js:10)", "f (/srv/releases/42/a.js:17)"},
        {"f (/srv/blue/lib/a.js:10)", "f (/opt/green/lib/a.js:3)"},
        {"(anonymous) (/app-1.2.3/a.js:10)", "(anonymous) (/app-1.3.0/a.js:90)"},
        {"(anonymous) (/app/main.3f2a1b9c.js:1)", "(anonymous) (/app/main.77e0d1aa.js:1)"},
        {"<lambda> (/a/site-packages/x/y.py:3)", "<lambda> (/b/site-packages/x/y.py:4)"},
        {"render (/app/view.js:10)", "render (/app/page.js:10)"},
        {"com.x.Api.lambda$handle$0", "com.x.Api.lambda$handle$3"},
        {"com.x.Api$$Lambda$14/0x0000000800c03000.run", "com.x.Api$$Lambda$92/0x0000000800c0a840.run"},
        {"com.x.Api$$Lambda/0x00007f1a2c000a00.run", "com.x.Api$$Lambda.0x00007f99b4001230.run"},
        {"jdk.proxy1.$Proxy12.get", "jdk.proxy1.$Proxy31.get"},
        {"work.isra.0", "work.constprop.2"},
        {"main::{lambda(int)#1}::operator()", "main::{lambda(int)#2}::operator()"},
        {"app::run::h0123456789abcdef", "app::run::hfedcba9876543210"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        if (!are_matched(pairs[i][0], pairs[i][1]))
            fail_msg("%s is not taken for %s", pairs[i][1], pairs[i][0]);
}

TEST(different_functions_stay_apart)
{
    static const char *const pairs[][2] = {
        {"f (/app/a.js:10)", "g (/app/a.js:10)"},
        {"(anonymous) (/app/a.js:1)", "(anonymous) (/app/b.js:1)"},
        {"get (/r1/node_modules/a/index.js:1)", "get (/r2/node_modules/b/index.js:1)"},
        {"sha1", "sha256"},
        {"read", "read_[k]"},
        {"libc.so.6+0x1000", "libc.so.6+0x2000"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        if (are_matched(pairs[i][0], pairs[i][1]))
            fail_msg("%s is taken for %s", pairs[i][1], pairs[i][0]);
}

TEST(namesakes_in_other_files_and_on_other_lines_are_told_apart)
{
    g_autofree char *by_file =
        changes("get (/r/41/users/index.js:5) 1000\nget (/r/41/orders/index.js:5) 4000\n",
                "get (/r/42/users/index.js:9) 4000\nget (/r/42/orders/index.js:9) 4000\n");
    assert_true(g_str_has_prefix(by_file, "get (/r/42/users/index.js:9)\n"));
    /* The shift puts each on the line where the next one was. */
    g_autofree char *by_line =
        changes("(anonymous) (a.js:1) 1000\n(anonymous) (a.js:2) 3000\n(anonymous) (a.js:3) 1000\n",
                "(anonymous) (a.js:2) 3000\n(anonymous) (a.js:3) 3000\n(anonymous) (a.js:4) 1000\n");
    assert_true(g_str_has_prefix(by_line, "(anonymous) (a.js:2)\n"));
}

TEST(a_period_that_spans_a_deploy_counts_both_releases_together)
{
    g_autofree char *listed =
        changes("f (/srv/releases/a/x.js:1) 2000\nother 2000\n",
                "f (/srv/releases/a/x.js:1) 500\nf (/srv/releases/b/x.js:8) 1500\nother 2000\n");
    assert_string_equal(listed, "");
}

TEST(a_run_whose_lines_are_unknown_shows_no_false_change)
{
    Query query = {.group = GROUP_FUNCTION};
    g_autoptr(Profile) stacks = stacks_of("f (a.js:1);f (a.js:2) 1000\nf (a.js:1) 1000\nother 2000\n");
    g_autoptr(Profile) old = profile_reduce(stacks, &query);
    for (FrameId id = 0; id < stacks->frames.count; id++)
        ((FrameInfo *)profile_frame(stacks, id))->start_line = 0;
    for (int by_total = 0; by_total <= 1; by_total++) {
        g_autoptr(Profile) new = profile_reduce(stacks, &query);
        g_autoptr(GArray) rows = diff_functions(new, old, DIFF_SHARE, by_total);
        assert_false(g_array_index(rows, DiffRow, 0).significant);
    }
}

#define FUNCTIONS 300
#define DRAWS 20000

/* Samples anonymous functions whose heat falls off as 1/n; an edit above `shifted` moved the later ones. */
static char *sample_file(GRand *random, int shifted, int slow)
{
    double weights[FUNCTIONS], sum = 0;
    unsigned counts[FUNCTIONS] = {0};
    for (int f = 0; f < FUNCTIONS; f++)
        weights[f] = sum += (f == slow ? 3.0 : 1.0) / (1 + f * 37 % FUNCTIONS) / (f % 3 ? 1 : 100);
    for (int draw = 0; draw < DRAWS; draw++) {
        double point = g_rand_double_range(random, 0, sum);
        int f = 0;
        while (weights[f] < point)
            f++;
        counts[f]++;
    }
    GString *text = g_string_new(NULL);
    for (int f = 0; f < FUNCTIONS; f++)
        g_string_append_printf(text, "(anonymous) (big.js:%d) %u\n",
                               1 + 20 * f + f * f % 13 + (f >= shifted ? 27 : 0), counts[f]);
    return g_string_free(text, FALSE);
}

TEST(among_hundreds_of_anonymous_functions_noise_is_not_listed_and_a_regression_is_first)
{
    for (guint32 seed = 0; seed < 20; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        int shifted = g_rand_int_range(random, 0, 73);
        g_autofree char *old = sample_file(random, FUNCTIONS, -1);
        g_autofree char *same = sample_file(random, seed % 2 ? shifted : FUNCTIONS, -1);
        g_autofree char *worse = sample_file(random, shifted, 73);
        g_autofree char *none = changes(old, same);
        g_autofree char *some = changes(old, worse);
        assert_string_equal(none, "");
        assert_true(g_str_has_prefix(some, "(anonymous) (big.js:1500)\n"));
    }
}

TEST(aligned_stacks_share_their_nodes)
{
    g_autoptr(Profile) old =
        stacks_of("main (/r/41/a.js:1);f (/r/41/a.js:5) 3\nmain (/r/41/a.js:1);gone (/r/41/a.js:9) 2\n");
    g_autoptr(Profile) new = stacks_of("main (/r/42/a.js:2);f (/r/42/a.js:6) 7\n");
    g_autoptr(GArray) entries = diff_align(new, old);
    assert_int_equal(g_array_index(entries, Entry, 0).stack, profile_entry(new, 0)->stack);
    assert_string_equal(profile_leaf(new, g_array_index(entries, Entry, 1).stack)->name, "gone");
    assert_int_equal(new->stacks.count, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_function_is_itself_after_a_deploy),
        cmocka_unit_test(different_functions_stay_apart),
        cmocka_unit_test(namesakes_in_other_files_and_on_other_lines_are_told_apart),
        cmocka_unit_test(a_period_that_spans_a_deploy_counts_both_releases_together),
        cmocka_unit_test(among_hundreds_of_anonymous_functions_noise_is_not_listed_and_a_regression_is_first),
        cmocka_unit_test(a_run_whose_lines_are_unknown_shows_no_false_change),
        cmocka_unit_test(aligned_stacks_share_their_nodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
