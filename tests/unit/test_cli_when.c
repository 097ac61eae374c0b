#include "tests/support/unit.h"

#include "cli/when.h"

#include <string.h>

/* Central European time, spelt out so that the test needs no zone files. */
#define ZONE "CET-1CEST,M3.5.0,M10.5.0/3"

static int64_t iso_ns(const char *text)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, NULL);
    return g_date_time_to_unix(time) * NS_PER_SECOND + g_date_time_get_microsecond(time) * 1000;
}

static bool parse(const char *text, int64_t *time_ns, GError **error)
{
    g_autoptr(GTimeZone) zone = g_time_zone_new_identifier(ZONE);
    /* 09:00 on the day that the clocks went forward. */
    return when_parse(text, iso_ns("2024-03-31T07:00:00Z"), zone, time_ns, error);
}

TEST(every_spelling_gives_its_moment)
{
    static const char *const cases[][2] = {
        {"now", "2024-03-31T07:00:00Z"},
        {"90s", "2024-03-31T06:58:30Z"},
        {"-90s", "2024-03-31T06:58:30Z"},
        {" 2 Hours ago ", "2024-03-31T05:00:00Z"},
        {"1h30m", "2024-03-31T05:30:00Z"},
        {"2d", "2024-03-29T07:00:00Z"},
        {"03:12", "2024-03-31T01:12:00Z"},
        {"3:12", "2024-03-31T01:12:00Z"},
        {"01:12:30", "2024-03-31T00:12:30Z"},
        {"09:00", "2024-03-31T07:00:00Z"},
        {"09:01", "2024-03-30T08:01:00Z"},
        {"3pm", "2024-03-30T14:00:00Z"},
        {"12:30 AM", "2024-03-30T23:30:00Z"},
        {"03:12 UTC", "2024-03-31T03:12:00Z"},
        {"03:12z", "2024-03-31T03:12:00Z"},
        {"03:12 CEST", "2024-03-31T01:12:00Z"},
        {"03:12 -05:00", "2024-03-30T08:12:00Z"},
        {"today", "2024-03-30T23:00:00Z"},
        {"Yesterday", "2024-03-29T23:00:00Z"},
        {"yesterday 03:12", "2024-03-30T02:12:00Z"},
        {"yesterday at 03:12 utc", "2024-03-30T03:12:00Z"},
        {"2024-01-05", "2024-01-04T23:00:00Z"},
        {"2024/1/5 3:12", "2024-01-05T02:12:00Z"},
        {"2024-01-05T03:12", "2024-01-05T02:12:00Z"},
        {"2024-01-05t03:12:13.25z", "2024-01-05T03:12:13.25Z"},
        {"2024-01-05T03:12:13,5+0530", "2024-01-04T21:42:13.5Z"},
        {"2024-01-05 03:12:13+00", "2024-01-05T03:12:13Z"},
        {"2024-01-05T03:12:13.500000000+00:00", "2024-01-05T03:12:13.5Z"},
        {"20240105T031213Z", "2024-01-05T03:12:13Z"},
        {"@1704424333", "2024-01-05T03:12:13Z"},
        {"@1704424333.25", "2024-01-05T03:12:13.25Z"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t time_ns = 0;
        if (!parse(cases[i][0], &time_ns, NULL) || time_ns != iso_ns(cases[i][1]))
            fail_msg("\"%s\" is not %s", cases[i][0], cases[i][1]);
    }
}

TEST(what_is_ambiguous_or_impossible_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"01/02/2024", "the year first"},
        {"90", "cannot read"},
        {"soon", "cannot read"},
        {"", "cannot read"},
        {"25:00", "no such date or time"},
        {"2023-02-29", "no such date or time"},
        {"13pm", "no such date or time"},
        {"9999-01-01", "no such date or time"},
        {"03:12 PST", "unknown time zone"},
        {"03:12 UTC+2", "unknown time zone"},
        {"@1704424333000", "seconds since 1970"},
        {"@nan", "seconds since 1970"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t time_ns;
        g_autoptr(GError) error = NULL;
        if (parse(cases[i][0], &time_ns, &error) || !strstr(error->message, cases[i][1]))
            fail_msg("\"%s\" is not refused for \"%s\"", cases[i][0], cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_its_moment),
        cmocka_unit_test(what_is_ambiguous_or_impossible_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
