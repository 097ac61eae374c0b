#include "daemon/model/clock.h"
#include "daemon/profiler/allowance.h"
#include "tests/support/unit.h"

static void burn(int64_t ns)
{
    for (int64_t end = clock_now_ns(CLOCK_THREAD_CPUTIME_ID) + ns;
         clock_now_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        continue;
}

TEST(slow_samples_use_up_the_allowance_and_time_restores_it)
{
    Allowance allowance = {.debt_ns = 1950 * CLOCK_MILLISECOND};
    unsigned allowed = 0;
    for (; allowed < 100 && allowance_begin(&allowance, 0); allowed++) {
        burn(10 * CLOCK_MILLISECOND);
        allowance_end(&allowance);
    }
    assert_in_range(allowed, 2, 6);
    assert_true(allowance_begin(&allowance, CLOCK_SECOND));
}

TEST(time_off_the_cpu_is_not_charged)
{
    Allowance allowance = {0};
    for (int i = 0; i < 4; i++) {
        assert_true(allowance_begin(&allowance, 0));
        g_usleep(20000);
        allowance_end(&allowance);
    }
    assert_true(allowance.debt_ns < 10 * CLOCK_MILLISECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slow_samples_use_up_the_allowance_and_time_restores_it),
        cmocka_unit_test(time_off_the_cpu_is_not_charged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
