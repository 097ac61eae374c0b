#include "daemon/runtimes/hotspot/method.h"
#include "tests/support/fake_jvm.h"
#include "tests/support/unit.h"

#include <string.h>

#define SOUND "App.main:11;App.outer:21;lib.Text.inner:5301"

static void assert_named(FakeJvm *fake, const char *expected)
{
    g_autofree char *names = fake_jvm_name(fake);
    assert_string_equal(names, expected);
}

static void assert_sampled(FakeJvm *fake, const char *expected)
{
    assert_true(fake_jvm_sample(fake));
    assert_named(fake, expected);
}

TEST(interpreted_compiled_and_inlined_frames_have_their_lines_in_both_layouts)
{
    for (int modern = 0; modern < 2; modern++) {
        g_autoptr(FakeJvm) fake = fake_jvm_new(modern);
        assert_sampled(fake, SOUND);
    }
}

TEST(a_known_stack_is_named_after_its_process_has_gone)
{
    g_autoptr(FakeJvm) fake = fake_jvm_new(true);
    assert_sampled(fake, SOUND);
    fake->memory.size = 0;
    assert_named(fake, SOUND);
}

TEST(a_deoptimised_frame_is_named_by_the_pc_that_it_had)
{
    g_autoptr(FakeJvm) fake = fake_jvm_new(false);
    assert_sampled(fake, SOUND);
    uint64_t handler = fake->walk.at.pc + 64;
    fake_jvm_put(fake, fake->nmethod + fake->jvm.layout.nmethod.deopt_handler, handler, 4);
    fake_jvm_put(fake, fake->walk.at.sp, fake->walk.at.pc, 8);
    fake->walk.at.pc = handler;
    assert_sampled(fake, SOUND);
    assert_sampled(fake, SOUND);
}

TEST(a_prologue_belongs_to_no_inlined_method)
{
    g_autoptr(FakeJvm) fake = fake_jvm_new(true);
    struct walk_position *at = &fake->walk.at;
    at->fp = hotspot_peek_pointer(fake->jvm.memory, at->sp + 16);
    at->sp += 24;
    at->pc -= 32;
    at->exact = 1;
    assert_sampled(fake, "App.main:11;App.outer:20");
}

TEST(methods_that_took_the_place_of_unloaded_ones_have_their_own_names)
{
    g_autoptr(FakeJvm) fake = fake_jvm_new(true);
    assert_sampled(fake, SOUND);
    fake_jvm_count_unloading(fake);
    fake_jvm_define(fake, fake->main, "New", "start", 10);
    fake_jvm_define(fake, fake->inner, "New", "leaf", 30);
    fake_jvm_recompile(fake);
    assert_sampled(fake, "New.start:11;App.outer:21;New.leaf:331");
}

TEST(a_sample_that_is_named_too_late_gets_no_name_from_what_came_after)
{
    g_autoptr(FakeJvm) fake = fake_jvm_new(true);
    assert_true(fake_jvm_sample(fake));
    assert_true(fake->walk.urgent);
    fake_jvm_count_unloading(fake);
    fake_jvm_define(fake, fake->main, "New", "start", 10);
    fake_jvm_recompile(fake);
    assert_named(fake, "[unknown]:0;[unknown]:0");
}

TEST(an_unloading_costs_only_the_interpreted_frames_of_late_samples)
{
    g_autoptr(FakeJvm) fake = fake_jvm_new(true);
    assert_sampled(fake, SOUND);
    fake_jvm_count_unloading(fake);
    fake_jvm_recompile(fake);
    assert_true(fake_jvm_sample(fake));
    fake_jvm_count_unloading(fake);
    /* Live code vouches for its methods. The interpreted one might have been away in between. */
    assert_named(fake, "[unknown]:0;App.outer:21;lib.Text.inner:5301");
    assert_sampled(fake, SOUND);
}

TEST(a_scope_that_calls_itself_is_unknown)
{
    g_autoptr(FakeJvm) fake = fake_jvm_new(false);
    fake_jvm_put(fake, fake->scopes + 4, 4, 1);
    assert_sampled(fake, "App.main:11;[unknown]:0");
}

TEST(freed_code_ends_the_walk)
{
    g_autoptr(FakeJvm) fake = fake_jvm_new(false);
    assert_sampled(fake, SOUND);
    const HotspotLayout *layout = &fake->jvm.layout;
    fake_jvm_put(fake, fake->nmethod - layout->heap.block_size + layout->heap.block_used, 0, 1);
    assert_false(fake_jvm_sample(fake));
    assert_named(fake, FRAME_NAME_TRUNCATED);
}

TEST(class_names_lose_what_differs_between_runs)
{
    static const struct {
        const char *internal, *shown;
        bool is_glue;
    } rows[] = {
        {"java/util/Map$Entry", "java.util.Map$Entry", false},
        {"app/Main$$Lambda$14+0x00007f2c48001000", "app.Main$$Lambda", true},
        {"app/Main$$Lambda+0x000000001d040210", "app.Main$$Lambda", true},
        {"java/lang/invoke/LambdaForm$MH+0x00007f2c48004400", "java.lang.invoke.LambdaForm$MH", true},
        {"java/lang/invoke/Invokers$Holder", "java.lang.invoke.Invokers$Holder", true},
        {"app/Generated+0x00007f2c48008000", "app.Generated", false},
        {"app/Lazy$Holder", "app.Lazy$Holder", false},
        {"app/Main$$Lambdas", "app.Main$$Lambdas", false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GString) name = g_string_new(rows[i].internal);
        assert_int_equal(java_class_name_tidy(name), rows[i].is_glue);
        assert_string_equal(name->str, rows[i].shown);
    }
}

TEST(surrogate_pairs_become_characters)
{
    g_autoptr(GString) text = g_string_new("é\xed\xa0\xbd\xed\xb8\x80\xed\xa0\xb5\xed\xb2\xb3\xed\xa0");
    java_text_to_utf8(text);
    assert_string_equal(text->str, "é😀𝒳\xed\xa0");
}

TEST(a_shelf_keeps_to_its_budget_and_keeps_what_is_in_use)
{
    enum {
        BUDGET = 100000,
        ITEM = 1000
    };
    Shelf shelf;
    shelf_init(&shelf, BUDGET, g_free);
    for (uint64_t key = 0; key < 10 * BUDGET / ITEM; key++) {
        shelf_add(&shelf, g_memdup2(&(ShelfItem){key, ITEM}, sizeof(ShelfItem)));
        assert_non_null(shelf_find(&shelf, 0));
        assert_true(g_hash_table_size(shelf.recent) + g_hash_table_size(shelf.older) <= BUDGET / ITEM);
    }
    assert_null(shelf_find(&shelf, 1));
    shelf_clear(&shelf);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(interpreted_compiled_and_inlined_frames_have_their_lines_in_both_layouts),
        cmocka_unit_test(a_known_stack_is_named_after_its_process_has_gone),
        cmocka_unit_test(a_deoptimised_frame_is_named_by_the_pc_that_it_had),
        cmocka_unit_test(a_prologue_belongs_to_no_inlined_method),
        cmocka_unit_test(methods_that_took_the_place_of_unloaded_ones_have_their_own_names),
        cmocka_unit_test(a_sample_that_is_named_too_late_gets_no_name_from_what_came_after),
        cmocka_unit_test(an_unloading_costs_only_the_interpreted_frames_of_late_samples),
        cmocka_unit_test(a_scope_that_calls_itself_is_unknown),
        cmocka_unit_test(freed_code_ends_the_walk),
        cmocka_unit_test(class_names_lose_what_differs_between_runs),
        cmocka_unit_test(surrogate_pairs_become_characters),
        cmocka_unit_test(a_shelf_keeps_to_its_budget_and_keeps_what_is_in_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
