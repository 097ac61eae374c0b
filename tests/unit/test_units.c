#include "proto/units.h"
#include "tests/support/unit.h"

static int64_t parsed(bool (*parse)(const char *, int64_t *, GError **), const char *text)
{
    int64_t value = 0;
    return parse(text, &value, NULL) ? value : -1;
}

TEST(durations_take_the_usual_spellings)
{
    assert_int_equal(parsed(units_parse_duration, "50ms"), 50000000);
    assert_int_equal(parsed(units_parse_duration, "0"), 0);
    assert_int_equal(parsed(units_parse_duration, "1.5H"), 5400000000000);
    assert_int_equal(parsed(units_parse_duration, " 1h 30 min "), 5400000000000);
    assert_int_equal(parsed(units_parse_duration, "7 days"), 604800000000000);
}

TEST(sizes_are_powers_of_1024)
{
    assert_int_equal(parsed(units_parse_size, "4096"), 4096);
    assert_int_equal(parsed(units_parse_size, "512 MiB"), 536870912);
    assert_int_equal(parsed(units_parse_size, "1.5GB"), 1610612736);
}

TEST(anything_doubtful_is_refused)
{
    static const char *const durations[] = {"", "7", "d", "-1s", "1,5h", "1.2.3s", "1e3s", ".s", "99999w"};
    static const char *const sizes[] = {"", "G", "1,000", "1 000", "1X", "-1G", "99999999T"};
    for (size_t i = 0; i < G_N_ELEMENTS(durations); i++)
        assert_int_equal(parsed(units_parse_duration, durations[i]), -1);
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
        assert_int_equal(parsed(units_parse_size, sizes[i]), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_take_the_usual_spellings),
        cmocka_unit_test(sizes_are_powers_of_1024),
        cmocka_unit_test(anything_doubtful_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
