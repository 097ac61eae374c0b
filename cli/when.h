/* Times as people type and read them. */
#pragma once

#include "proto/profile.h"

int64_t when_now(void);

/* 90s, "2 hours ago", 03:12, "yesterday 03:12", ISO 8601 or @epoch; in `zone` unless the text names one. */
bool when_parse(const char *text, int64_t now_ns, GTimeZone *zone, int64_t *time_ns, GError **error);

/* In local time, with the conversions of g_date_time_format(). */
char *when_format(int64_t time_ns, const char *format);
/* "03:05–03:20 UTC", with seconds and dates only where they are needed. */
char *when_format_period(Period period, bool with_zone);
/* "250ms", "10s", "1h 30m" */
char *when_format_length(int64_t length_ns);
