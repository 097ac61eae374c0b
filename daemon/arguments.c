#include "daemon/arguments.h"

#include "daemon/config.h"
#include "proto/error.h"

#include <string.h>

static gboolean keep_setting(const char *option, const char *value, gpointer data, GError **error)
{
    Arguments *arguments = data;
    if (value && g_str_has_prefix(option, "--no-"))
        return error_set_usage(error, "%s takes no value", option);
    g_ptr_array_add(arguments->settings, g_strjoin("=", option + strlen("--"), value, NULL));
    return TRUE;
}

static GOptionGroup *option_group_new(Arguments *arguments)
{
    GOptionGroup *group = g_option_group_new("profd", "", "", arguments, NULL);
    const GOptionEntry own[] = {
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &arguments->file,
         "Read this file and FILE.d/*.conf (" CONFIG_DEFAULT_FILE ")", "FILE"},
        {"check-config", 0, 0, G_OPTION_ARG_NONE, &arguments->check_only,
         "Check the settings, print them and exit", NULL},
        {"version", 0, 0, G_OPTION_ARG_NONE, &arguments->version, "Print the version and exit", NULL},
        {0},
    };
    g_option_group_add_entries(group, own);
    for (const ConfigKey *key = config_keys; key->name; key++) {
        /* As file names, values reach the callback untouched by the locale. GLib drops the value of an
         * option that is declared to have none, so a switch may have one. */
        int flags = G_OPTION_FLAG_FILENAME | (key->argument ? 0 : G_OPTION_FLAG_OPTIONAL_ARG);
        const GOptionEntry entry[] = {
            {key->name, 0, flags | (key->help ? 0 : G_OPTION_FLAG_HIDDEN), G_OPTION_ARG_CALLBACK,
             keep_setting, key->help, key->argument},
            {0},
        };
        g_option_group_add_entries(group, entry);
    }
    return group;
}

Arguments *daemon_arguments_parse(char **argv, GError **error)
{
    g_autoptr(Arguments) arguments = g_new0(Arguments, 1);
    arguments->settings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_summary(context, "Samples the stacks of this machine's programs, all the time, and "
                                          "keeps their history.\nAsk it with profctl.");
    g_option_context_set_description(context, "Each setting is a key of the configuration file too: see "
                                              "profd.conf(5).\n");
    g_option_context_set_main_group(context, option_group_new(arguments));

    g_auto(GStrv) words = g_strdupv(argv);
    g_autoptr(GError) cause = NULL;
    if (!g_option_context_parse_strv(context, &words, &cause))
        error_set_usage(error, "%s; see profd --help", cause->message);
    else if (g_strv_length(words) > 1)
        error_set_usage(error, "unexpected argument \"%s\"; questions go to profctl", words[1]);
    else
        return g_steal_pointer(&arguments);
    return NULL;
}

void arguments_free(Arguments *arguments)
{
    if (!arguments)
        return;
    g_free(arguments->file);
    g_ptr_array_unref(arguments->settings);
    g_free(arguments);
}
