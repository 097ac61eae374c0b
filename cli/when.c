#include "cli/when.h"

#include "proto/error.h"
#include "proto/units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define NS_PER_MICROSECOND 1000

static const char calendar_pattern[] =
    "^(?: (?<word>today|yesterday) | (?<year>\\d{4}) (?: [-/](?<month>\\d\\d?)[-/](?<day>\\d\\d?) "
    "                                                  | (?<month>\\d\\d)(?<day>\\d\\d)(?=t) ) )?"
    " (?: (?:t|,?\\s*(?:at\\s+)?)"
    "     (?: (?<hour>\\d\\d?):(?<minute>\\d\\d)(?::(?<second>\\d\\d(?:[.,]\\d+)?))?"
    "       | (?<=t)(?<hour>\\d\\d)(?<minute>\\d\\d)(?<second>\\d\\d(?:[.,]\\d+)?)?"
    "       | (?<hour>\\d\\d?)(?=\\s*[ap]m\\b) )"
    "     \\s*(?<half>[ap]m\\b)? )?"
    " \\s*(?<zone> [+-]\\d\\d(?::?\\d\\d)? | [a-z][a-z0-9_/+-]* )?$";

int64_t when_now(void)
{
    return g_get_real_time() * NS_PER_MICROSECOND;
}

/* NULL if the group matched nothing. */
static char *group_text(const GMatchInfo *match, const char *name)
{
    g_autofree char *text = g_match_info_fetch_named(match, name);
    return text && *text ? g_steal_pointer(&text) : NULL;
}

/* -1 if the group matched nothing. */
static double group_number(const GMatchInfo *match, const char *name)
{
    g_autofree char *text = group_text(match, name);
    return text ? g_ascii_strtod(g_strdelimit(text, ",", '.'), NULL) : -1;
}

static GDateTime *date_in(int64_t time_ns, GTimeZone *zone)
{
    g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(time_ns / NS_PER_SECOND);
    return g_date_time_to_timezone(utc, zone);
}

/* The local zone's abbreviation is taken too, since headers print it. */
static GTimeZone *find_zone(const char *name, GTimeZone *local, int64_t now_ns)
{
    g_autoptr(GDateTime) now = date_in(now_ns, local);
    if (!name)
        return g_time_zone_ref(local);
    g_autofree char *lower = g_ascii_strdown(name, -1);
    if (g_strv_contains((const char *[]){"z", "utc", "gmt", NULL}, lower))
        return g_time_zone_new_utc();
    if (g_ascii_strcasecmp(name, g_date_time_get_timezone_abbreviation(now)) == 0)
        return g_time_zone_new_offset(g_date_time_get_utc_offset(now) / G_TIME_SPAN_SECOND);
    /* Not "UTC+2", which POSIX reads as two hours west. */
    return strchr("+-", name[0]) || strchr(name, '/') ? g_time_zone_new_identifier(name) : NULL;
}

/* The matched time, on its own date or else `days_ago`. Negative if there is no such time. */
static int64_t matched_time(const GMatchInfo *match, GTimeZone *zone, int64_t now_ns, int days_ago)
{
    g_autoptr(GDateTime) now = date_in(now_ns, zone);
    g_autoptr(GDateTime) then = g_date_time_add_days(now, -days_ago);
    int year = (int)group_number(match, "year"), month = (int)group_number(match, "month");
    int day = (int)group_number(match, "day"), hour = (int)MAX(group_number(match, "hour"), 0);
    if (year < 0)
        g_date_time_get_ymd(then, &year, &month, &day);
    g_autofree char *half = group_text(match, "half");
    if (half)
        hour = hour > 12 ? -1 : hour % 12 + (g_ascii_tolower(half[0]) == 'p' ? 12 : 0);
    g_autoptr(GDateTime) time =
        g_date_time_new(zone, year, month, day, hour, (int)MAX(group_number(match, "minute"), 0),
                        MAX(group_number(match, "second"), 0));
    if (!time || llabs(g_date_time_to_unix(time)) >= TIME_MAX_NS / NS_PER_SECOND)
        return -1;
    return g_date_time_to_unix(time) * NS_PER_SECOND + g_date_time_get_microsecond(time) * NS_PER_MICROSECOND;
}

static bool parse_calendar(const char *text, int64_t now_ns, GTimeZone *local, int64_t *time_ns,
                           GError **error)
{
    g_autoptr(GRegex) regex = g_regex_new(
        calendar_pattern, G_REGEX_CASELESS | G_REGEX_EXTENDED | G_REGEX_DUPNAMES | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    bool matched = g_regex_match(regex, text, 0, &match);
    g_autofree char *word = matched ? group_text(match, "word") : NULL;
    bool dated = word || (matched && group_number(match, "year") >= 0);
    if (!matched || (!dated && group_number(match, "hour") < 0))
        return error_set_usage(error,
                               "cannot read the time \"%s\"; write 90s, 2d, 03:12, \"yesterday 03:12\", "
                               "2024-03-09T03:12 (the year first) or @1709953920",
                               text);
    g_autofree char *zone_name = group_text(match, "zone");
    g_autoptr(GTimeZone) zone = find_zone(zone_name, local, now_ns);
    if (!zone)
        return error_set_usage(error, "unknown time zone \"%s\"; write UTC, +02:00 or Europe/Paris",
                               zone_name);
    *time_ns = matched_time(match, zone, now_ns, word && g_ascii_tolower(word[0]) == 'y');
    if (!dated && *time_ns > now_ns)
        *time_ns = matched_time(match, zone, now_ns, 1);
    return *time_ns >= 0 || error_set_usage(error, "there is no such date or time as \"%s\"", text);
}

static bool parse_epoch(const char *text, int64_t *time_ns, GError **error)
{
    char *end;
    double seconds = g_ascii_strtod(text + 1, &end);
    if (!g_ascii_isdigit(text[1]) || *end || seconds >= (double)TIME_MAX_NS / NS_PER_SECOND)
        return error_set_usage(error, "cannot read the time \"%s\"; after @ come seconds since 1970", text);
    *time_ns = (int64_t)(seconds * G_USEC_PER_SEC + 0.5) * NS_PER_MICROSECOND;
    return true;
}

bool when_parse(const char *text, int64_t now_ns, GTimeZone *zone, int64_t *time_ns, GError **error)
{
    g_autofree char *trimmed = g_strstrip(g_strdup(text));
    g_autofree char *length = g_ascii_strdown(trimmed + (trimmed[0] == '-'), -1);
    if (g_str_has_suffix(length, " ago"))
        length[strlen(length) - strlen(" ago")] = '\0';
    int64_t ago_ns = 0;
    if (g_str_equal(length, "now") || units_parse_duration(length, &ago_ns, NULL))
        *time_ns = now_ns - ago_ns;
    else if (!(trimmed[0] == '@' ? parse_epoch(trimmed, time_ns, error)
                                 : parse_calendar(trimmed, now_ns, zone, time_ns, error)))
        return false;
    *time_ns = MAX(*time_ns, 1); /* to a query, 0 means no bound */
    return true;
}

char *when_format(int64_t time_ns, const char *format)
{
    g_autoptr(GDateTime) second = g_date_time_new_from_unix_local(time_ns / NS_PER_SECOND);
    g_autoptr(GDateTime) time = g_date_time_add(second, time_ns % NS_PER_SECOND / NS_PER_MICROSECOND);
    return g_date_time_format(time, format);
}

char *when_format_period(Period period, bool with_zone)
{
    bool whole_minutes =
        period.since_ns % NS_PER_MINUTE < NS_PER_SECOND && period.until_ns % NS_PER_MINUTE < NS_PER_SECOND;
    bool minutes = whole_minutes ? period.until_ns - period.since_ns >= NS_PER_SECOND
                                 : period.until_ns - period.since_ns >= NS_PER_HOUR;
    g_autofree char *today = when_format(when_now(), "%F ");
    g_autofree char *first_day = when_format(period.since_ns, "%F ");
    g_autofree char *last_day = when_format(period.until_ns, "%F ");
    g_autofree char *since = when_format(period.since_ns, minutes ? "%R" : "%T");
    g_autofree char *until = when_format(period.until_ns, minutes ? "%R" : "%T");
    g_autofree char *zone = when_format(period.until_ns, " %Z");
    bool one_day = g_str_equal(first_day, last_day);
    return g_strconcat(one_day && g_str_equal(first_day, today) ? "" : first_day, since, "–",
                       one_day ? "" : last_day, until, with_zone ? zone : "", NULL);
}

char *when_format_length(int64_t length_ns)
{
    static const struct {
        const char *name;
        int64_t ns;
    } units[] = {{"d", NS_PER_DAY}, {"h", NS_PER_HOUR}, {"m", NS_PER_MINUTE}, {"s", NS_PER_SECOND}};
    for (size_t i = 0; i + 1 < G_N_ELEMENTS(units); i++) {
        int64_t large = length_ns / units[i].ns, small = length_ns % units[i].ns / units[i + 1].ns;
        if (large && small)
            return g_strdup_printf("%" PRId64 "%s %" PRId64 "%s", large, units[i].name, small,
                                   units[i + 1].name);
        if (large)
            return g_strdup_printf("%" PRId64 "%s", large, units[i].name);
    }
    if (length_ns >= NS_PER_SECOND)
        return g_strdup_printf("%.3gs", (double)length_ns / NS_PER_SECOND);
    return g_strdup_printf("%.3gms", (double)length_ns * 1000 / NS_PER_SECOND);
}
