/* Every option of every verb is a row in one table, which drives parsing, --help and completion. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* In the order of --help. A set of options is a mask of OPTION() bits. */
typedef enum {
    OPT_BY,
    OPT_DIFF_BY,
    OPT_SORT,
    OPT_LIMIT,
    OPT_ONCE,
    OPT_STEP,
    OPT_DEPTH,
    OPT_MIN,
    OPT_INVERT,
    OPT_ALL,
    OPT_BASE_OFFSET,
    OPT_BASE_SINCE,
    OPT_BASE_UNTIL,
    OPT_BASE_LABEL,
    OPT_EVENTS,
    OPT_MIN_PAUSE,
    OPT_SITES,
    OPT_RECORD_PID,
    OPT_DURATION,
    OPT_ASM,
    OPT_WATCH,
    OPT_SOURCE,
    OPT_WHOLE,
    OPT_HZ,
    OPT_NO_INTROSPECT,
    OPT_OUTPUT,
    OPT_FORMAT,
    OPT_DIFF_OUTPUT,
    OPT_DIFF_FORMAT,
    OPT_PAGE,
    OPT_CHECK,
    OPT_PROMETHEUS,
    OPT_PUSH_ONCE,
    OPT_PUSH_HOST,
    OPT_PUSH_SINCE,
    OPT_MAX_STACKS,
    OPT_STATE_DIR,
    OPT_FOCUS,
    OPT_TIERS,
    OPT_VM_FRAMES,
    OPT_PID,
    OPT_COMM,
    OPT_SERVICE,
    OPT_UNIT,
    OPT_CONTAINER,
    OPT_LABEL,
    OPT_HOST,
    OPT_SINCE,
    OPT_UNTIL,
    OPT_AROUND,
    OPT_WINDOW,
    OPT_INPUT,
    OPT_FLEET,
    OPT_CREDENTIALS_FILE,
    OPT_CA_FILE,
    OPT_SOCKET,
    OPT_JSON,
    OPT_HELP,
    OPT_COUNT,
} OptionId;

#define OPTION(name) (UINT64_C(1) << OPT_##name)
#define OPTIONS_ALWAYS (OPTION(SOCKET) | OPTION(JSON) | OPTION(HELP))
#define OPTIONS_PROCESSES                                                                                    \
    (OPTION(PID) | OPTION(COMM) | OPTION(SERVICE) | OPTION(UNIT) | OPTION(CONTAINER) | OPTION(LABEL))
#define OPTIONS_PERIOD (OPTION(SINCE) | OPTION(UNTIL) | OPTION(AROUND) | OPTION(WINDOW))
#define OPTIONS_FLEET (OPTION(FLEET) | OPTION(HOST) | OPTION(CREDENTIALS_FILE) | OPTION(CA_FILE))
#define OPTIONS_READING                                                                                      \
    (OPTIONS_PROCESSES | OPTIONS_PERIOD | OPTIONS_FLEET | OPTION(INPUT) | OPTION(TIERS) | OPTION(VM_FRAMES))

typedef struct {
    const char *name;
    char letter;
    const char *value; /* its placeholder; NULL for a switch */
    const char *help;
    const char *choices; /* what to complete, separated by spaces */
} Option;

extern const Option options[OPT_COUNT];

/* A parsed command line. Strings are borrowed from argv. */
typedef struct {
    GPtrArray *values[OPT_COUNT]; /* NULL if not given; else each value, then NULL */
    char **operands;
    int operand_count;
} Arguments;

/* argv[0] is the verb. With `command_follows`, options end at the first operand. */
bool arguments_parse(Arguments *arguments, int argc, char **argv, uint64_t allowed, bool command_follows,
                     GError **error);
void arguments_clear(Arguments *arguments);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Arguments, arguments_clear)

/* The last value given, "" for a switch, or NULL. */
const char *argument(const Arguments *arguments, OptionId id);
/* Every value given, or NULL. */
char **argument_list(const Arguments *arguments, OptionId id);
/* The name of the first of these options that was given, or NULL. */
const char *arguments_any(const Arguments *arguments, uint64_t set);

/* These leave `*value` alone if the option was not given. */
bool argument_number(const Arguments *arguments, OptionId id, uint32_t min, uint32_t max, uint32_t *value,
                     GError **error);
bool argument_duration(const Arguments *arguments, OptionId id, int64_t *value_ns, GError **error);
/* The place of the value among the option's choices. */
bool argument_choice(const Arguments *arguments, OptionId id, unsigned *value, GError **error);
