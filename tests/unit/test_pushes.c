#include "daemon/service/pushes.h"
#include "proto/message.h"
#include "tests/support/unit.h"

#define START_NS (1700000000 * NS_PER_SECOND)

static void report_failure(json_t *pushes, const char *url, bool finished)
{
    g_autoptr(json_t) report = json_pack("{ss sI ss sb}", "url", url, "sent_ns", (json_int_t)START_NS,
                                         "problem", "no such host", "finished", finished);
    assert_true(pushes_note(pushes, report, START_NS, NULL));
}

static size_t problems_after(json_t *pushes, int minutes)
{
    g_autoptr(json_t) problems = json_array();
    g_autoptr(json_t) listed = pushes_describe(pushes, START_NS + minutes * NS_PER_MINUTE, problems);
    assert_int_equal(json_array_size(listed), json_array_size(problems));
    return json_array_size(problems);
}

TEST(a_forwarder_that_gave_up_is_forgotten_and_one_that_died_is_not)
{
    g_autoptr(json_t) pushes = json_object();
    report_failure(pushes, "gave-up", true);
    report_failure(pushes, "died", false);
    assert_int_equal(problems_after(pushes, 9), 2);
    assert_int_equal(problems_after(pushes, 11), 1);
    assert_non_null(json_object_get(pushes, "died"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_forwarder_that_gave_up_is_forgotten_and_one_that_died_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
