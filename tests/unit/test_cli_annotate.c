#include "cli/annotate/heat.h"
#include "cli/annotate/listing.h"
#include "cli/annotate/mounts.h"
#include "cli/annotate/source_text.h"
#include "proto/reducer.h"
#include "proto/sample_type.h"
#include "tests/support/unit.h"

#include <string.h>

static SourceText *text_of(const char *text)
{
    return source_text_new(g_bytes_new(text, strlen(text)), false);
}

TEST(heat_changes_at_the_stated_shares)
{
    assert_int_equal(heat_of(0.0049), HEAT_PLAIN);
    assert_int_equal(heat_of(0.005), HEAT_YELLOW);
    assert_int_equal(heat_of(0.0499), HEAT_YELLOW);
    assert_int_equal(heat_of(0.05), HEAT_ORANGE);
    assert_int_equal(heat_of(0.1499), HEAT_ORANGE);
    assert_int_equal(heat_of(0.15), HEAT_RED);
}

TEST(a_function_ends_where_its_indentation_does)
{
    g_autoptr(SourceText) braces = text_of("  f() {\n    a;\n\n#if X\n    b;\n  }\n  g() {}\n}\n");
    assert_int_equal(source_text_function_end(braces, 1, 2), 6);
    assert_int_equal(source_text_function_end(braces, 7, 7), 7);
    assert_int_equal(source_text_heading(braces, 2), 1);
    assert_int_equal(source_text_heading(braces, 7), 7);
    g_autoptr(SourceText) python = text_of("def f():\n    a\n    b\n\n\ndef g():\n    c\n");
    assert_int_equal(source_text_function_end(python, 1, 2), 3);
}

TEST(a_long_line_is_cut_between_characters)
{
    g_autofree char *start = g_strnfill(SOURCE_MAX_LINE_BYTES - 1, 'x');
    g_autofree char *whole = g_strconcat(start, "字字", NULL), *expected = g_strconcat(start, "…", NULL);
    g_autoptr(SourceText) text = text_of(whole);
    g_autofree char *line = source_text_line(text, 1);
    assert_string_equal(line, expected);
}

TEST(a_path_is_shared_only_through_the_same_mount)
{
    const char *host = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n";
    const char *guest = "2 0 0:50 / / rw - overlay overlay rw\n"
                        "3 2 8:1 /srv/my\\040app /srv/my\\040app ro - ext4 /dev/sda1 rw\n"
                        "4 2 8:1 /home/ann /opt rw - ext4 /dev/sda1 rw\n";
    assert_true(mounts_agree(guest, host, "/srv/my app/main.js"));
    assert_false(mounts_agree(guest, host, "/srv/my app2/main.js"));
    assert_false(mounts_agree(guest, host, "/srv/my app/../main.js"));
    assert_false(mounts_agree(guest, host, "/opt/main.js"));
    assert_false(mounts_agree("", "", "/main.js"));
}

static Profile *random_profile(GRand *chance)
{
    static const char *const names[] = {"focus", "a", "b", "c"};
    Profile *profile = profile_new();
    for (int sample = 0; sample < 200; sample++) {
        StackId stack = STACK_ROOT;
        for (int depth = g_rand_int_range(chance, 1, 9); depth > 0; depth--) {
            FrameInfo frame = {.name = names[g_rand_int_range(chance, 0, G_N_ELEMENTS(names))],
                               .line = g_rand_int_range(chance, 0, 3),
                               .kind = FRAME_SCRIPT,
                               .flags = stack != STACK_ROOT && g_rand_boolean(chance) ? FRAME_INLINED : 0};
            stack = profile_push(profile, stack, profile_intern_frame(profile, &frame));
        }
        bool deopt = sample % 10 == 0;
        profile_add(profile, &(Entry){.stack = stack,
                                      .type = deopt ? SAMPLE_DEOPT : SAMPLE_CPU,
                                      .detail = deopt ? "wrong map" : NULL,
                                      .self.count = g_rand_int_range(chance, 1, 9)});
    }
    return profile;
}

static json_t *list(const Profile *profile, bool focus_only, uint32_t *nodes)
{
    Query query = {.types = QUERY_ALL_TYPES, .focus = "focus", .focus_only = focus_only, .keep = KEEP_LINES};
    g_autoptr(Profile) answer = profile_reduce(profile, &query);
    g_autoptr(Outline) outline = outline_new(answer, &query);
    g_autoptr(GArray) runners = g_array_new(false, false, 1);
    assert_int_equal(outline->total.count, answer->coverage.focused.count);
    *nodes = answer->stacks.count;
    return listing_new(outline, &(ListingSettings){.runners = runners, .whole = true});
}

TEST(cutting_stacks_down_to_the_focus_changes_no_line)
{
    for (guint32 seed = 1; seed <= 20; seed++) {
        g_autoptr(GRand) chance = g_rand_new_with_seed(seed);
        g_autoptr(Profile) profile = random_profile(chance);
        uint32_t all_nodes, cut_nodes;
        json_t *all = list(profile, false, &all_nodes), *cut = list(profile, true, &cut_nodes);
        assert_true(json_equal(all, cut));
        assert_true(cut_nodes < all_nodes);
        json_decref(all);
        json_decref(cut);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(heat_changes_at_the_stated_shares),
        cmocka_unit_test(a_function_ends_where_its_indentation_does),
        cmocka_unit_test(a_long_line_is_cut_between_characters),
        cmocka_unit_test(a_path_is_shared_only_through_the_same_mount),
        cmocka_unit_test(cutting_stacks_down_to_the_focus_changes_no_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
