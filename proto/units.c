#include "proto/units.h"

#include "proto/error.h"

#include <string.h>

#define SECOND 1e9
#define LARGEST 4e18 /* leaves room for a sum of two */

typedef struct {
    const char *spellings; /* each between spaces */
    double factor;
} Unit;

static const Unit time_units[] = {
    {" us usec ", SECOND / 1e6},
    {" ms msec ", SECOND / 1e3},
    {" s sec secs second seconds ", SECOND},
    {" m min mins minute minutes ", 60 * SECOND},
    {" h hr hrs hour hours ", 3600 * SECOND},
    {" d day days ", 24 * 3600 * SECOND},
    {" w week weeks ", 7 * 24 * 3600 * SECOND},
    {0},
};

static const Unit size_units[] = {
    {"  b bytes ", 1},      {" k kb kib ", 0x1p10}, {" m mb mib ", 0x1p20},
    {" g gb gib ", 0x1p30}, {" t tb tib ", 0x1p40}, {0},
};

/* Reads one number with its unit, and moves `text` past them. Negative if there is none. */
static double take_quantity(const char **text, const Unit *units)
{
    size_t digits = strspn(*text, "0123456789.");
    g_autofree char *number = g_strndup(*text, digits);
    char *end = NULL;
    double value = g_ascii_strtod(number, &end);
    const char *name = *text + digits + strspn(*text + digits, " ");
    size_t letters = strspn(name, "abcdefghijklmnopqrstuvwxyz");
    g_autofree char *spelling = g_strdup_printf(" %.*s ", (int)letters, name);
    *text = name + letters + strspn(name + letters, " ");
    for (; digits && !*end && units->spellings; units++)
        if (strstr(units->spellings, spelling))
            return value * units->factor;
    return -1;
}

static bool parse(const char *text, const Unit *units, bool sums, int64_t *result)
{
    g_autofree char *lower = g_strstrip(g_ascii_strdown(text, -1));
    const char *rest = lower;
    double sum = 0;
    do {
        double part = take_quantity(&rest, units);
        sum += part;
        if (part < 0 || sum > LARGEST)
            return false;
    } while (sums && *rest);
    *result = (int64_t)(sum + 0.5);
    return !*rest;
}

bool units_parse_duration(const char *text, int64_t *ns, GError **error)
{
    return parse(strcmp(text, "0") == 0 ? "0s" : text, time_units, true, ns) ||
           error_set_usage(error, "\"%s\" is not a length of time, such as 50ms, 90s, 15m, 12h or 7d", text);
}

bool units_parse_size(const char *text, int64_t *bytes, GError **error)
{
    return parse(text, size_units, false, bytes) ||
           error_set_usage(error, "\"%s\" is not a size, such as 500M or 2G", text);
}
