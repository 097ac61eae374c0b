#include "cli/format/format.h"

#include "proto/error.h"

#include <string.h>

/* The first extension that fits decides, so .speedscope.json precedes .json. */
static const Format *const formats[] = {
    &format_collapsed, &format_pprof, &format_speedscope, &format_html, &format_svg, &format_json,
};

static bool has_extension(const Format *format, const char *file)
{
    for (size_t i = 0; i < G_N_ELEMENTS(format->extensions) && format->extensions[i]; i++)
        if (g_str_has_suffix(file, format->extensions[i]))
            return true;
    return false;
}

const Format *format_choose(const char *name, const char *path, const Format *fallback, GError **error)
{
    g_autofree char *file = g_ascii_strdown(!path ? "" : strrchr(path, '/') ?: path, -1);
    if (!name && !strchr(file, '.'))
        return fallback;
    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (name ? g_ascii_strcasecmp(name, formats[i]->name) == 0 : has_extension(formats[i], file))
            return formats[i];
        g_string_append_printf(known, "%s%s", i ? ", " : "",
                               name ? formats[i]->name : formats[i]->extensions[0]);
    }
    if (name)
        error_set_usage(error, "unknown format \"%s\"; choose one of %s", name, known->str);
    else
        error_set_usage(error, "the name %s does not tell the format; end it in one of %s, or give --format",
                        path, known->str);
    return NULL;
}
