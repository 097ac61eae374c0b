#include "cli/verbs/verb.h"

#include "cli/answer.h"
#include "cli/output.h"
#include "cli/record/recorder.h"
#include "cli/selection.h"
#include "cli/text.h"
#include "proto/error.h"

#define DEFAULT_OUTPUT "profd.pprof"
#define SUMMARY_ROWS 10

static bool read_settings(const Arguments *arguments, RecorderSettings *settings, GError **error)
{
    *settings = (RecorderSettings){
        .socket_path = argument(arguments, OPT_SOCKET),
        .command = arguments->operand_count ? arguments->operands : NULL,
        .hz = RECORD_DEFAULT_HZ,
        .introspect = !argument(arguments, OPT_NO_INTROSPECT),
    };
    char **pids = argument_list(arguments, OPT_RECORD_PID);
    if (!settings->command == !pids || (pids && pids[1]))
        return error_set_usage(error, "record needs either a command (-- CMD...) or one --pid");
    return argument_number(arguments, OPT_RECORD_PID, 1, G_MAXINT32, &settings->pid, error) &&
           argument_number(arguments, OPT_HZ, 1, SAMPLING_MAX_HZ, &settings->hz, error) &&
           argument_duration(arguments, OPT_DURATION, &settings->duration_ns, error);
}

static bool save(Selection *selection, const Profile *recording, const char *path, const Format *format,
                 GError **error)
{
    g_autoptr(Profile) shaped = NULL;
    if (format != &format_pprof) {
        selection_shape(selection, format);
        shaped = source_query(selection->source, &selection->query, NULL);
    }
    return output_write(path, format,
                        &(Report){.title = selection->source->name, .profile = shaped ?: recording}, error);
}

static void summarise(Source *source, const char *path, bool json)
{
    Query query = {.group = GROUP_FUNCTION, .limit = SUMMARY_ROWS};
    g_autoptr(Profile) top = source_query(source, &query, NULL);
    answer_print_header(top, &query, stderr);
    if (top->entries.count)
        answer_print_rows(top, &query, stderr);
    else
        text_report("note: no samples: it hardly ran on a CPU, and waiting is not sampled");
    if (output_is_standard(path))
        return;
    text_report("saved %s", path);
    if (json)
        answer_print_json(answer_top_json(top, &query));
}

static int run(const Arguments *arguments, GError **error)
{
    RecorderSettings settings;
    const char *path = argument(arguments, OPT_OUTPUT) ?: DEFAULT_OUTPUT,
               *name = argument(arguments, OPT_FORMAT);
    const Format *format = name ? format_choose(name, NULL, NULL, error) : format_choose(NULL, path, &format_pprof, NULL) ?: &format_pprof;
    if (!format || !read_settings(arguments, &settings, error) || !output_check(path, format, error))
        return EXIT_OWN_FAILURE;

    int failure;
    Recorder *recorder = recorder_new(&settings);
    Profile *recording = recorder_run(recorder, &failure, error);
    g_auto(Selection) selection = {0};
    bool saved = false;
    if (recording) {
        g_autofree char *title =
            settings.command ? g_strdup(settings.command[0]) : g_strdup_printf("pid %u", settings.pid);
        selection.source = source_new_profile(title, recording);
        selection.now_ns = selection.source->period.until_ns;
        saved = save(&selection, recording, path, format, error);
    }
    if (saved)
        summarise(selection.source, path, argument(arguments, OPT_JSON));
    int status = recorder_finish(recorder);
    return saved ? status : failure;
}

const Verb verb_record = {
    .name = "record",
    .summary = "Profile one command or process in detail, into a file",
    .operands = "[-- CMD...]",
    .max_operands = -1,
    .options = OPTION(RECORD_PID) | OPTION(DURATION) | OPTION(HZ) | OPTION(NO_INTROSPECT) | OPTION(OUTPUT) |
               OPTION(FORMAT),
    .details =
        "It follows children, and writes " DEFAULT_OUTPUT
        " by default; Ctrl-C still saves. Under sudo, CMD runs as\n"
        "you, and the file is yours. With no daemon running, it starts a private one, which takes root.\n"
        "It exits with CMD's status; with 125 if it fails itself, 126 if CMD cannot run, 127 if CMD is not "
        "found.\n",
    .examples = "  sudo profctl record -- node app.js\n"
                "  profctl record --pid 4242 --duration 10s -o spike.pprof\n"
                "  profctl record --hz 4999 -o build.html -- make\n",
    .run = run,
};
