#include "daemon/runtimes/v8/instructions.h"
#include "tests/support/unit.h"

TEST(code_that_no_function_has_claimed_is_left_alone)
{
    V8Isolate isolate = {0};
    v8_code_index_init(&isolate.codes);
    V8Compiled *compiled = g_new0(V8Compiled, 1);
    compiled->code = (V8Code){.start = 0x1000, .size = 64, .kind = V8_CODE_SPARKPLUG, .optimization_id = -1};
    v8_code_index_add(&isolate.codes, compiled);
    const struct walk_frame frame = {.pc = 0x1008, .flags = WALK_FRAME_EXACT};
    assert_ptr_equal(v8_code_index_known(&isolate.codes, frame.pc, isolate.moment), compiled);

    RuntimeCode code;
    assert_false(v8_name_instruction(&isolate, &frame, &frame, &(Namer){0}));
    assert_false(v8_locate_code(&isolate, &frame, &code));
    v8_code_index_clear(&isolate.codes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(code_that_no_function_has_claimed_is_left_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
