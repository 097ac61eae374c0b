#include "daemon/config.h"

#include "daemon/process/labels.h"
#include "daemon/store/store.h"
#include "proto/error.h"
#include "proto/message.h"
#include "proto/units.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#define DEFAULT_STATE_DIR "/var/lib/profd"
#define DEFAULT_HZ 99
#define DEFAULT_RETENTION_NS (7 * 24 * 3600 * NS_PER_SECOND)
#define DEFAULT_STORE_BYTES (1 << 30)
#define MIN_RETENTION_NS (60 * NS_PER_SECOND)
#define MAX_SOCKET_PATH (sizeof((struct sockaddr_un *)0)->sun_path - 1)
#define NO_BREAK_SPACE "\u00a0"

static const char *const policy_names[] = {"all", "interpreters", "none"};

const char *register_policy_name(RegisterPolicy policy)
{
    return policy_names[policy];
}

static bool set_path(char **path, const char *value)
{
    g_free(*path);
    *path = g_strdup(value);
    return true;
}

static bool set_socket(Config *config, const char *value, GError **error)
{
    if (strlen(value) > MAX_SOCKET_PATH)
        return error_set(error, "a socket's path holds at most %zu bytes", MAX_SOCKET_PATH);
    return set_path(&config->socket, value);
}

static bool set_state_dir(Config *config, const char *value, GError **error G_GNUC_UNUSED)
{
    return set_path(&config->state_dir, value);
}

static bool set_rate(unsigned *rate, const char *value, GError **error)
{
    guint64 hz = 0;
    if (!g_ascii_string_to_unsigned(value, 10, 1, SAMPLING_MAX_HZ, &hz, NULL))
        return error_set(error, "\"%s\" is not a whole number from 1 to %d", value, SAMPLING_MAX_HZ);
    *rate = hz;
    return true;
}

static bool set_hz(Config *config, const char *value, GError **error)
{
    return set_rate(&config->hz, value, error);
}

static bool set_buffer_hz(Config *config, const char *value, GError **error)
{
    return set_rate(&config->buffer_hz, value, error);
}

static bool set_policy(Config *config, const char *value, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(policy_names); i++) {
        if (g_ascii_strcasecmp(value, policy_names[i]) == 0) {
            config->policy = i;
            return true;
        }
    }
    return error_set(error, "\"%s\" is not all, interpreters or none", value);
}

/* A switch is on unless `value` is what `negated` asks for. */
static bool set_switch(bool *on, bool negated, const char *value, GError **error)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        if (g_ascii_strcasecmp(value, words[i]) == 0) {
            *on = i % 2 != negated;
            return true;
        }
    }
    return error_set(error, "\"%s\" is not yes or no", value);
}

static bool set_introspect(Config *config, const char *value, GError **error)
{
    return set_switch(&config->introspect, false, value, error);
}

static bool set_no_introspect(Config *config, const char *value, GError **error)
{
    return set_switch(&config->introspect, true, value, error);
}

static bool set_probes(Config *config, const char *value, GError **error)
{
    return set_switch(&config->probes, false, value, error);
}

static bool set_no_probes(Config *config, const char *value, GError **error)
{
    return set_switch(&config->probes, true, value, error);
}

static bool set_retention(Config *config, const char *value, GError **error)
{
    return units_parse_duration(value, &config->retention_ns, error) &&
           (config->retention_ns >= MIN_RETENTION_NS || error_set(error, "%s is less than 1m", value));
}

static bool set_store_size(Config *config, const char *value, GError **error)
{
    return units_parse_size(value, &config->max_store_bytes, error) &&
           (config->max_store_bytes >= (int64_t)STORE_MIN_BYTES ||
            error_set(error, "%s is less than 1M", value));
}

/* Takes the blanks and one pair of quotes off `text`, in place. */
static char *unquote(char *text)
{
    size_t length = strlen(g_strstrip(text));
    if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

static bool add_label(Config *config, const char *value, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(value, "=", 2);
    if (!g_utf8_validate(value, -1, NULL))
        return error_set(error, "the text is not UTF-8");
    const char *text = parts[1] ? unquote(parts[1]) : "";
    if (!*g_strstrip(parts[0]) || !*text)
        return error_set(error, "\"%s\" is not KEY=VALUE", value);
    if (strchr(text, '=') && strpbrk(text, ", "))
        return error_set(error, "\"%s\" looks like several labels; give each its own line or option", value);
    g_autofree char *label = g_strconcat(parts[0], "=", text, NULL);
    labels_add(config->labels, label);
    if (strlen(label) > LABELS_MAX_LENGTH || config->labels->len > LABELS_MAX_COUNT)
        return error_set(error, "at most %d labels of %d bytes each fit", LABELS_MAX_COUNT,
                         LABELS_MAX_LENGTH);
    return true;
}

const ConfigKey config_keys[] = {
    {"socket", set_socket, "PATH", "Listen here (" DEFAULT_SOCKET ")"},
    {"state-dir", set_state_dir, "DIR", "Keep history here (" DEFAULT_STATE_DIR ")"},
    {"hz", set_hz, "N", "Samples a second on each busy CPU (" G_STRINGIFY(DEFAULT_HZ) ")"},
    {"buffer-hz", set_buffer_hz, "N", "Make room for the samples of this rate, if it is above hz (1)"},
    {"register", set_policy, "WHO", "Collect the stacks of all, interpreters or none (all)"},
    {"introspect", set_introspect, NULL, NULL},
    {"no-introspect", set_no_introspect, NULL, "Name JIT code from perf maps and jitdumps alone"},
    {"probes", set_probes, NULL, NULL},
    {"no-probes", set_no_probes, NULL, "Do not record deoptimisations and GC pauses"},
    {"retention", set_retention, "TIME", "Keep history for this long (7d)"},
    {"max-store-size", set_store_size, "SIZE", "Keep history within this size (1G)"},
    {"label", add_label, "KEY=VALUE", "Put this label on every sample; may be repeated"},
    {0},
};

static bool fail_on_unknown_key(const char *name, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    for (const ConfigKey *key = config_keys; key->name; key++)
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", key->name);
    return error_set(error, "%.60s: no such key; write KEY = VALUE with one of %s", name, known->str);
}

/* `value` is NULL where the key stands alone. */
static bool set(Config *config, const char *name, const char *value, GError **error)
{
    g_autofree char *plain = g_strdelimit(g_ascii_strdown(name, -1), "_", '-');
    for (const ConfigKey *key = config_keys; key->name; key++) {
        if (strcmp(key->name, plain) != 0)
            continue;
        if (!value && !key->argument)
            value = "yes";
        if (value && *value ? key->set(config, value, error) : error_set(error, "the value is missing"))
            return true;
        g_prefix_error(error, "%s: ", key->name);
        return false;
    }
    return fail_on_unknown_key(name, error);
}

/* A comment runs from a # or ; that starts a word, outside double quotes. */
static void cut_comment(char *line)
{
    bool quoted = false;
    for (char *at = line; *at; at++) {
        quoted ^= *at == '"';
        if (!quoted && strchr("#;", *at) && (at == line || g_ascii_isspace(at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

static bool apply_line(Config *config, char *line, GError **error)
{
    cut_comment(line);
    if (!*g_strstrip(line) || g_ascii_strcasecmp(line, "[profd]") == 0)
        return true;
    char *name = strsep(&line, "=");
    return set(config, g_strstrip(name), line ? unquote(line) : NULL, error);
}

bool config_apply_text(Config *config, const char *path, const char *text, size_t size, GError **error)
{
    if (memchr(text, '\0', size))
        return error_set(error, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8", path);
    g_autoptr(GString) copy = g_string_new_len(text, (gssize)size);
    g_string_replace(copy, BYTE_ORDER_MARK, "", 0);
    g_string_replace(copy, NO_BREAK_SPACE, " ", 0);
    char *line = copy->str;
    for (unsigned number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (g_str_has_prefix(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        if (!apply_line(config, line, error)) {
            g_prefix_error(error, "%s:%u: ", path, number);
            return false;
        }
        line = next;
    }
    return true;
}

static bool apply_file(Config *config, const char *path, bool optional, GError **error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return (optional && errno == ENOENT) || error_set_errno(error, "cannot read %s", path);
    g_autofree char *text = g_malloc(CONFIG_MAX_FILE_SIZE + 1);
    size_t size = fread(text, 1, CONFIG_MAX_FILE_SIZE + 1, file);
    bool read = !ferror(file) || error_set_errno(error, "cannot read %s", path);
    fclose(file);
    if (read && size > CONFIG_MAX_FILE_SIZE)
        return error_set(error, "%s is larger than 1 MiB; is it a configuration file?", path);
    return read && config_apply_text(config, path, text, size, error);
}

static gint compare_names(gconstpointer a, gconstpointer b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool apply_folder(Config *config, const char *file, GError **error)
{
    g_autofree char *path = g_strconcat(file, ".d", NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(GDir) folder = g_dir_open(path, 0, error);
    if (!folder)
        return false;
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; (name = g_dir_read_name(folder));)
        if (name[0] != '.' && g_str_has_suffix(name, ".conf"))
            g_ptr_array_add(files, g_build_filename(path, name, NULL));
    g_ptr_array_sort(files, compare_names);
    for (guint i = 0; i < files->len; i++)
        if (!apply_file(config, files->pdata[i], false, error))
            return false;
    return true;
}

static bool apply_options(Config *config, const GPtrArray *options, GError **error)
{
    for (guint i = 0; i < options->len; i++) {
        g_auto(GStrv) parts = g_strsplit(options->pdata[i], "=", 2);
        g_autoptr(GError) cause = NULL;
        if (!set(config, parts[0], parts[1], &cause))
            return error_set_usage(error, "--%s", cause->message);
    }
    return true;
}

Config *config_new(void)
{
    Config *config = g_new(Config, 1);
    *config = (Config){
        .socket = g_strdup(DEFAULT_SOCKET),
        .state_dir = g_strdup(DEFAULT_STATE_DIR),
        .hz = DEFAULT_HZ,
        .buffer_hz = 1,
        .policy = REGISTER_ALL,
        .introspect = true,
        .probes = true,
        .retention_ns = DEFAULT_RETENTION_NS,
        .max_store_bytes = DEFAULT_STORE_BYTES,
        .labels = g_ptr_array_new_null_terminated(1, g_free, TRUE),
    };
    return config;
}

Config *config_load(const char *named_file, const GPtrArray *options, GError **error)
{
    g_autoptr(Config) config = config_new();
    const char *file = named_file ?: CONFIG_DEFAULT_FILE;
    const char *socket = g_getenv(SOCKET_VARIABLE);
    bool loaded = apply_file(config, file, !named_file, error) && apply_folder(config, file, error) &&
                  (!socket || !*socket || set_socket(config, socket, error)) &&
                  apply_options(config, options, error);
    return loaded ? g_steal_pointer(&config) : NULL;
}

void config_free(Config *config)
{
    if (!config)
        return;
    g_free(config->socket);
    g_free(config->state_dir);
    g_ptr_array_unref(config->labels);
    g_free(config);
}

char *config_to_text(const Config *config)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text,
                    "socket = \"%s\"\nstate-dir = \"%s\"\nhz = %u\nbuffer-hz = %u\nregister = %s\n"
                    "introspect = %s\nprobes = %s\nretention = %.10gh\nmax-store-size = %.10gM\n",
                    config->socket, config->state_dir, config->hz, config->buffer_hz,
                    register_policy_name(config->policy), config->introspect ? "yes" : "no",
                    config->probes ? "yes" : "no", (double)config->retention_ns / NS_PER_SECOND / 3600,
                    (double)config->max_store_bytes / (1 << 20));
    for (guint i = 0; i < config->labels->len; i++)
        g_string_append_printf(text, "label = \"%s\"\n", (const char *)config->labels->pdata[i]);
    return g_string_free(text, FALSE);
}
