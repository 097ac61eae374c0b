#include "cli/options.h"

#include "proto/error.h"
#include "proto/profile.h"
#include "proto/units.h"

#include <getopt.h>
#include <string.h>

G_STATIC_ASSERT(OPT_COUNT <= 64);

const Option options[OPT_COUNT] = {
    [OPT_BY] = {"by", 0, "WHAT",
                "function, line, module, process, thread, service, unit, container, host or label:KEY",
                "function line module process thread service unit container host label:"},
    [OPT_DIFF_BY] = {"by", 0, "share|cpu", "compare shares of the selection (the default), or CPU time",
                     "share cpu"},
    [OPT_SORT] = {"sort", 0, "self|total", "go by a function's own time (the default), or with its callees'",
                  "self total"},
    [OPT_LIMIT] = {"limit", 'n', "N", "show N rows; 0 for all", NULL},
    [OPT_ONCE] = {"once", 0, NULL, "print one table, even on a terminal", NULL},
    [OPT_STEP] = {"step", 0, "LENGTH", "the time that a row covers; by default about 30 rows fill the period",
                  "10s 1m 10m 1h"},
    [OPT_DEPTH] = {"depth", 0, "N", "show N levels", NULL},
    [OPT_MIN] = {"min", 0, "PERCENT", "leave out branches below this share (default 1)", NULL},
    [OPT_INVERT] = {"invert", 0, NULL, "start at the leaves, and show their callers", NULL},
    [OPT_ALL] = {"all", 0, NULL, "list changes that may be noise too", NULL},
    [OPT_BASE_OFFSET] = {"base-offset", 0, "LENGTH", "compare with the same period this long before",
                         "1h 1d 7d"},
    [OPT_BASE_SINCE] = {"base-since", 0, "TIME", "compare with the period that starts then", NULL},
    [OPT_BASE_UNTIL] = {"base-until", 0, "TIME", "compare with the period that ends then", NULL},
    [OPT_BASE_LABEL] = {"base-label", 0, "KEY=VALUE", "compare with the processes that have this label",
                        NULL},
    [OPT_EVENTS] = {"events", 0, NULL, "list single pauses, with their times", NULL},
    [OPT_MIN_PAUSE] = {"min", 0, "LENGTH", "list only pauses at least this long", "1ms 10ms 50ms"},
    [OPT_SITES] = {"sites", 0, NULL, "watch the allocation sites of the process given by --pid", NULL},
    [OPT_RECORD_PID] = {"pid", 'p', "PID", "record a running process and its children", NULL},
    [OPT_DURATION] = {"duration", 'd', "LENGTH", "stop after this long", "10s 30s 1m"},
    [OPT_ASM] = {"asm", 0, NULL, "add the machine code, from a process that still runs", NULL},
    [OPT_WATCH] = {"duration", 'd', "LENGTH", "sample its instructions for this long (default 2s)",
                   "2s 10s 1m"},
    [OPT_SOURCE] = {"source", 0, "FOLDER", "look for source files here first; may be repeated", NULL},
    [OPT_WHOLE] = {"all", 0, NULL, "show cold lines and instructions too", NULL},
    [OPT_HZ] = {"hz", 0, "N", "samples a second on each CPU (default 997)", NULL},
    [OPT_NO_INTROSPECT] = {"no-introspect", 0, NULL, "name JIT code from perf maps and jitdumps alone", NULL},
    [OPT_OUTPUT] = {"output", 'o', "FILE", "write to FILE, in the format that its extension names", NULL},
    [OPT_FORMAT] = {"format", 0, "FORMAT", "collapsed, pprof, speedscope, html, svg or json",
                    "collapsed pprof speedscope html svg json"},
    [OPT_DIFF_OUTPUT] = {"output", 'o', "FILE", "draw a flame graph in FILE, an .html or .svg file", NULL},
    [OPT_DIFF_FORMAT] = {"format", 0, "FORMAT", "draw it as html or svg, whatever the extension", "html svg"},
    [OPT_PAGE] = {"output", 'o', "FILE", "write a page to FILE, whose name ends in .html", NULL},
    [OPT_CHECK] = {"check", 0, NULL, "exit with 1 if the daemon is unwell", NULL},
    [OPT_PROMETHEUS] = {"prometheus", 0, NULL, "print in Prometheus's text format", NULL},
    [OPT_PUSH_ONCE] = {"once", 0, NULL, "send everything up to now, and exit", NULL},
    [OPT_PUSH_HOST] = {"host", 0, "NAME", "this host's name in the fleet (default its host name)", NULL},
    [OPT_PUSH_SINCE] = {"since", 0, "TIME", "send nothing older (default all the history)", "now 1h 1d"},
    [OPT_MAX_STACKS] = {"max-stacks", 0, "N", "of a minute's stacks, send ClickHouse about N (default 10000)",
                        NULL},
    [OPT_STATE_DIR] = {"state-dir", 0, "PATH", "the cursor's folder (default ~/.local/state/profd)", NULL},
    [OPT_FOCUS] = {"focus", 0, "FUNC", "only stacks that hold this function", NULL},
    [OPT_TIERS] = {"tiers", 0, NULL, "split each function by the tier that ran it", NULL},
    [OPT_VM_FRAMES] = {"vm-frames", 0, NULL, "show the interpreter's own machinery", NULL},
    [OPT_PID] = {"pid", 'p', "PID", "this process", NULL},
    [OPT_COMM] = {"comm", 0, "NAME", "processes with this command name", NULL},
    [OPT_SERVICE] = {"service", 0, "NAME", "processes of this service", NULL},
    [OPT_UNIT] = {"unit", 0, "NAME", "processes of this systemd unit", NULL},
    [OPT_CONTAINER] = {"container", 0, "ID", "processes of the container whose id starts so", NULL},
    [OPT_LABEL] = {"label", 0, "KEY=VALUE", "processes with this label", NULL},
    [OPT_HOST] = {"host", 0, "NAME", "this host of the fleet", NULL},
    [OPT_SINCE] = {"since", 0, "TIME", "90s, 2d, 03:12, 'yesterday 03:12', ISO 8601 or @epoch (default 1m)",
                   "5m 1h 1d today yesterday"},
    [OPT_UNTIL] = {"until", 0, "TIME", "the end of the period (default now)", "now today"},
    [OPT_AROUND] = {"around", 0, "TIME", "the period that has TIME in its middle", NULL},
    [OPT_WINDOW] = {"window", 0, "LENGTH", "the length of that period (default 10m)", "2m 30m 1h"},
    [OPT_INPUT] = {"input", 'i', "FILE", "read a pprof or collapsed file, not the daemon; - for stdin", NULL},
    [OPT_FLEET] = {"fleet", 0, "URL", "ask ClickHouse about all hosts, not the daemon (default $PROFD_FLEET)",
                   NULL},
    [OPT_CREDENTIALS_FILE] = {"credentials-file", 0, "FILE", "the server's user and password, or token",
                              NULL},
    [OPT_CA_FILE] = {"ca-file", 0, "FILE", "the authorities that vouch for the server (default the system's)",
                     NULL},
    [OPT_SOCKET] = {"socket", 0, "PATH",
                    "the daemon's socket (default $PROFD_SOCKET, else /run/profd/profd.sock)", NULL},
    [OPT_JSON] = {"json", 0, NULL, "print JSON", NULL},
    [OPT_HELP] = {"help", 'h', NULL, "show this help", NULL},
};

/* What getopt returns for a long option: its id, above every letter. */
#define LONG_BASE 256

static void add_value(Arguments *arguments, OptionId id, char *value)
{
    if (!arguments->values[id])
        arguments->values[id] = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    g_ptr_array_add(arguments->values[id], value);
}

static bool refuse(int code, const char *word, GError **error)
{
    if (code == ':')
        return error_set_usage(error, "%s needs a value", word);
    if (optopt >= LONG_BASE)
        return error_set_usage(error, "--%s takes no value", options[optopt - LONG_BASE].name);
    if (optopt)
        return error_set_usage(error, "unknown option -%c", optopt);
    return error_set_usage(error, "unknown or ambiguous option %s", word);
}

bool arguments_parse(Arguments *arguments, int argc, char **argv, uint64_t allowed, bool command_follows,
                     GError **error)
{
    struct option longs[OPT_COUNT + 1] = {0}, *next = longs;
    OptionId by_letter[LONG_BASE] = {0};
    g_autoptr(GString) letters = g_string_new(command_follows ? "+:" : ":");
    for (OptionId id = 0; id < OPT_COUNT; id++) {
        const Option *option = &options[id];
        if (!(allowed >> id & 1))
            continue;
        *next++ = (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                                  LONG_BASE + id};
        by_letter[(unsigned char)option->letter] = id;
        if (option->letter)
            g_string_append_printf(letters, "%c%s", option->letter, option->value ? ":" : "");
    }
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters->str, longs, NULL)) != -1;) {
        if (code == '?' || code == ':')
            return refuse(code, argv[optind - 1], error);
        OptionId id = code >= LONG_BASE ? (OptionId)(code - LONG_BASE) : by_letter[code];
        if (optarg && !*optarg)
            return error_set_usage(error, "the value of --%s is empty", options[id].name);
        add_value(arguments, id, optarg ? optarg : "");
    }
    arguments->operands = argv + optind;
    arguments->operand_count = argc - optind;
    return true;
}

void arguments_clear(Arguments *arguments)
{
    for (OptionId id = 0; id < OPT_COUNT; id++)
        g_clear_pointer(&arguments->values[id], g_ptr_array_unref);
}

const char *argument(const Arguments *arguments, OptionId id)
{
    const GPtrArray *values = arguments->values[id];
    return values ? values->pdata[values->len - 1] : NULL;
}

char **argument_list(const Arguments *arguments, OptionId id)
{
    return arguments->values[id] ? (char **)arguments->values[id]->pdata : NULL;
}

const char *arguments_any(const Arguments *arguments, uint64_t set)
{
    for (OptionId id = 0; id < OPT_COUNT; id++)
        if ((set >> id & 1) && arguments->values[id])
            return options[id].name;
    return NULL;
}

bool argument_number(const Arguments *arguments, OptionId id, uint32_t min, uint32_t max, uint32_t *value,
                     GError **error)
{
    const char *text = argument(arguments, id);
    guint64 number = *value;
    if (text && !g_ascii_string_to_unsigned(text, 10, min, max, &number, NULL))
        return error_set_usage(error, "--%s takes a whole number from %u to %u, not \"%s\"", options[id].name,
                               min, max, text);
    *value = number;
    return true;
}

bool argument_duration(const Arguments *arguments, OptionId id, int64_t *value_ns, GError **error)
{
    const char *text = argument(arguments, id);
    if (text && (!units_parse_duration(text, value_ns, NULL) || *value_ns <= 0 || *value_ns > TIME_MAX_NS))
        return error_set_usage(error,
                               "--%s takes a length of time with its unit, such as 10s, 5m or 1d, not \"%s\"",
                               options[id].name, text);
    return true;
}

bool argument_choice(const Arguments *arguments, OptionId id, unsigned *value, GError **error)
{
    const char *text = argument(arguments, id);
    if (!text)
        return true;
    g_auto(GStrv) choices = g_strsplit(options[id].choices, " ", 0);
    for (*value = 0; choices[*value]; ++*value)
        if (g_ascii_strcasecmp(text, choices[*value]) == 0)
            return true;
    return error_set_usage(error, "--%s takes %s, not \"%s\"", options[id].name, options[id].value, text);
}
