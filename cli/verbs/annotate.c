#include "cli/verbs/verb.h"

#include "cli/annotate/assembly.h"
#include "cli/annotate/listing.h"
#include "cli/annotate/print.h"
#include "cli/annotate/watch.h"
#include "cli/answer.h"
#include "cli/client.h"
#include "cli/fields.h"
#include "cli/output.h"
#include "cli/record/recorder.h"
#include "cli/selection.h"
#include "cli/text.h"
#include "cli/when.h"
#include "proto/error.h"

#include <stdlib.h>

#define DEFAULT_DURATION_NS (2 * NS_PER_SECOND)

typedef struct {
    const char *page; /* its path, or NULL */
    bool with_code;
    WatchSettings watch;
    ListingSettings listing;
} Settings;

static bool read_settings(const Arguments *arguments, Settings *settings, GError **error)
{
    const char *page = argument(arguments, OPT_PAGE);
    *settings = (Settings){
        .page = page,
        .with_code = page || argument(arguments, OPT_ASM),
        .watch = {argument(arguments, OPT_SOCKET), NULL, RECORD_DEFAULT_HZ, DEFAULT_DURATION_NS},
        .listing = {NULL, argument_list(arguments, OPT_SOURCE),
                    page || arguments_any(arguments, OPTION(WHOLE) | OPTION(JSON))},
    };
    const char *for_code = arguments_any(arguments, OPTION(WATCH) | OPTION(HZ));
    if (for_code && !settings->with_code)
        return error_set_usage(error, "--%s is for --asm; choose the period of the samples with --since",
                               for_code);
    for (char **folder = settings->listing.folders; folder && *folder; folder++)
        if (!g_file_test(*folder, G_FILE_TEST_IS_DIR))
            return error_set(error, "--source %s: no such folder", *folder);
    if (page && format_choose(NULL, page, NULL, NULL) != &format_html)
        return error_set_usage(error, "annotate writes a page, so name a file that ends in .html, not \"%s\"",
                               page);
    return argument_number(arguments, OPT_HZ, 1, SAMPLING_MAX_HZ, &settings->watch.hz, error) &&
           argument_duration(arguments, OPT_WATCH, &settings->watch.duration_ns, error) &&
           (!page || output_check(page, &format_annotation, error));
}

/* The busiest process whose code can be looked at; else NULL, with a note. */
static const Runner *choose_runner(const Outline *outline, const GArray *runners, const Source *source)
{
    bool in_kernel = ((const Scope *)outline->functions->pdata[0])->function.kind == FRAME_KERNEL;
    for (guint i = 0; !in_kernel && i < runners->len; i++)
        if (g_array_index(runners, Runner, i).is_watched)
            return &g_array_index(runners, Runner, i);
    profile_add_note(
        outline->profile,
        in_kernel       ? "no machine code: profd does not hand out the kernel's"
        : source->fleet ? "no machine code: a fleet holds none; run annotate on the host for that"
        : source->live  ? "no machine code: it is gone, since every process that ran the function has exited"
                        : "no machine code: a file holds none; annotate a running process for that");
    return NULL;
}

static json_t *assemble(Outline *outline, const Runner *runner, const Settings *settings, GError **error)
{
    g_autoptr(Disassembler) disassembler = disassembler_new(error);
    g_autoptr(json_t) report = disassembler ? watch_code(runner, &settings->watch, error) : NULL;
    if (!report)
        return NULL;
    watch_explain(report, runner, &settings->watch,
                  ((const Scope *)outline->functions->pdata[0])->function.kind, outline->profile);
    g_autoptr(GArray) alone = g_array_append_vals(g_array_new(false, false, sizeof(Runner)), runner, 1);
    g_autoptr(Sources) sources = sources_new(alone, settings->listing.folders);
    json_t *assembly = assembly_new(report, outline, sources, disassembler);

    g_autofree char *length = when_format_length(settings->watch.duration_ns);
    g_autofree char *samples = text_count(field_integer(report, "samples"));
    g_autofree char *covers =
        g_strdup_printf("Machine code of process %d · %s new samples of the function in %s at %u Hz",
                        runner->tags.pid, samples, length, settings->watch.hz);
    json_object_update_new(assembly, json_pack("{si ss}", "pid", runner->tags.pid, "covers", covers));
    return assembly;
}

static json_t *annotate(const Selection *selection, Profile *profile, Settings settings, GError **error)
{
    g_autoptr(Outline) outline = outline_new(profile, &selection->query);
    if (!outline->functions->len) {
        error_set(error, "the stacks of %s were too rare to keep; `profctl top` still has its totals",
                  selection->focus);
        return NULL;
    }
    bool live = selection->source->live && !selection->source->fleet;
    g_autoptr(json_t) ps = live ? client_call_once(settings.watch.socket_path, MESSAGE_PS, NULL, NULL) : NULL;
    g_autoptr(GArray) runners = runners_new(profile, ps);
    settings.listing.runners = runners;
    settings.watch.focus = selection->focus;

    const Runner *runner = settings.with_code ? choose_runner(outline, runners, selection->source) : NULL;
    json_t *assembly = runner ? assemble(outline, runner, &settings, error) : json_null();
    if (!assembly)
        return NULL;
    json_t *functions = listing_new(outline, &settings.listing),
           *answer = answer_json(profile, &selection->query);
    json_object_update_new(answer, json_pack("{so so}", "functions", functions, "assembly", assembly));
    return answer;
}

static int run(const Arguments *arguments, GError **error)
{
    Settings settings;
    g_auto(Selection) selection = {0};
    if (!read_settings(arguments, &settings, error) || !selection_open(&selection, arguments, NULL, error) ||
        !selection_focus(&selection, arguments->operands[0], error))
        return EXIT_FAILURE;
    selection_shape(&selection, &format_annotation);
    selection.query.focus_only = true;
    g_autoptr(Profile) profile = selection_run(&selection, &selection.query, error);
    g_autoptr(json_t) annotation = profile ? annotate(&selection, profile, settings, error) : NULL;
    if (!annotation)
        return EXIT_FAILURE;

    g_autofree char *title = selection_title(&selection, &selection.query);
    const Report report = {.title = title, .profile = profile, .annotation = annotation};
    if (settings.page && !output_write(settings.page, &format_annotation, &report, error))
        return EXIT_FAILURE;
    if (argument(arguments, OPT_JSON)) {
        answer_print_json(g_steal_pointer(&annotation));
    } else if (settings.page) {
        answer_print_header(profile, &selection.query, stderr);
    } else {
        answer_print_header(profile, &selection.query, stdout);
        annotation_print(annotation, settings.listing.whole, stdout);
    }
    return EXIT_SUCCESS;
}

const Verb verb_annotate = {
    .name = "annotate",
    .summary = "Show a function's source lines and machine code, with their heat",
    .operands = "FUNC",
    .min_operands = 1,
    .max_operands = 1,
    .options = OPTIONS_READING | OPTION(ASM) | OPTION(WATCH) | OPTION(HZ) | OPTION(SOURCE) | OPTION(WHOLE) |
               OPTION(PAGE),
    .details = "FUNC is as for `callers`. Shares are of the function's samples: yellow from 0.5%, orange "
               "from 5%, red from\n"
               "15%. Inlined functions stand under their call sites, and deopts are marked. --asm samples "
               "the busiest\n"
               "process that still runs the function; -o FILE.html does too, and shows both side by side.\n",
    .examples = "  profctl annotate parseQuery --around 03:12\n"
                "  profctl annotate parseQuery --asm --pid 4242\n"
                "  profctl annotate parseQuery -o parse.html\n"
                "  profctl annotate Cart.total -i profd.pprof --source ~/shop\n",
    .run = run,
};
