/* The daemon's settings. Later sources win: defaults, FILE, the .conf files of FILE.d, $PROFD_SOCKET and the
 * command line. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define CONFIG_DEFAULT_FILE "/etc/profd.conf"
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
    unsigned buffer_hz;
    RegisterPolicy policy;
    bool introspect;
    bool probes;
    int64_t retention_ns;
    int64_t max_store_bytes;
    GPtrArray *labels; /* "key=value" */
} Config;

/* A key of the file, and an option of the command line. */
typedef struct {
    const char *name;
    bool (*set)(Config *config, const char *value, GError **error);
    const char *argument; /* NULL for a switch */
    const char *help;     /* NULL hides the option */
} ConfigKey;

extern const ConfigKey config_keys[]; /* ends in one without a name */

/* The defaults. */
Config *config_new(void);
/* Without `named_file` it reads the default, which may be missing. `options` are "key=value" strings. */
Config *config_load(const char *named_file, const GPtrArray *options, GError **error);
void config_free(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)

/* Applies the contents of a file. An error names `path` and the line. */
bool config_apply_text(Config *config, const char *path, const char *text, size_t size, GError **error);
/* The settings in force, as a file that gives them again. */
char *config_to_text(const Config *config);

const char *register_policy_name(RegisterPolicy policy);
