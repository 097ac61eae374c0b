/* The daemon's settings. Later sources win: defaults, FILE, the .conf files of FILE.d, $PROFD_SOCKET and the
 * command line. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define CONFIG_DEFAULT_FILE "/etc/profd.conf"
#define CONFIG_MAX_HZ 20000
#define CONFIG_MAX_FILE_SIZE (1 << 20)

typedef enum {
    REGISTER_ALL,
    REGISTER_INTERPRETERS,
    REGISTER_NONE,
} RegisterPolicy;

typedef struct {
    char *socket;
    char *state_dir;
    unsigned hz;
    RegisterPolicy policy;
    bool introspect;
    bool probes;
    int64_t retention_ns;
    int64_t max_store_bytes;
    GPtrArray *labels; /* "key=value" */
} Config;

/* What the command line said. A reload applies it again. */
typedef struct {
    char *file;          /* NULL for the default, which may be missing */
    GPtrArray *settings; /* "key=value" */
    gboolean check_only;
    gboolean version;
} Arguments;

/* Exits after --help. Errors are usage errors. */
Arguments *config_parse_arguments(char **argv, GError **error);
void arguments_free(Arguments *arguments);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arguments, arguments_free)

/* The defaults. */
Config *config_new(void);
Config *config_load(const Arguments *arguments, GError **error);
void config_free(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)

/* Applies the contents of a file. An error names `path` and the line. */
bool config_apply_text(Config *config, const char *path, const char *text, size_t size, GError **error);
/* The settings in force, as a file that gives them again. */
char *config_to_text(const Config *config);

const char *register_policy_name(RegisterPolicy policy);
