#include "cli/verbs/verb.h"

#include "cli/answer.h"
#include "cli/output.h"
#include "cli/selection.h"

#include <stdlib.h>

static int run(const Arguments *arguments, GError **error)
{
    const char *path = argument(arguments, OPT_OUTPUT), *name = argument(arguments, OPT_FORMAT);
    const Format *format =
        format_choose(name, path, argument(arguments, OPT_JSON) ? &format_json : &format_collapsed, error);
    g_auto(Selection) selection = {0};
    if (!format || !output_check(path, format, error) || !selection_open(&selection, arguments, NULL, error))
        return EXIT_FAILURE;
    selection_shape(&selection, format);
    selection.allow_empty &= format == &format_json;
    g_autoptr(Profile) profile = selection_run(&selection, &selection.query, error);
    if (!profile)
        return EXIT_FAILURE;
    answer_print_header(profile, &selection.query, stderr);
    g_autofree char *title = selection_title(&selection, &selection.query);
    Report report = {.title = title, .profile = profile, .vm_frames = argument(arguments, OPT_VM_FRAMES)};
    if (!output_write(path, format, &report, error))
        return EXIT_FAILURE;
    if (argument(arguments, OPT_JSON) && !output_is_standard(path))
        answer_print_json(answer_json(profile, &selection.query));
    return EXIT_SUCCESS;
}

const Verb verb_export = {
    .name = "export",
    .summary = "Write a flame graph, or stacks for another tool",
    .options = OPTIONS_READING | OPTION(OUTPUT) | OPTION(FORMAT) | OPTION(FOCUS),
    .details = "Collapsed stacks go to the standard output by default. The extensions are .folded, .pprof,\n"
               ".speedscope.json, .json, .html and .svg.\n",
    .examples = "  profctl export --since 10m -o flame.html\n"
                "  profctl export --service api | flamegraph.pl > api.svg\n"
                "  profctl export --around 03:12 -o incident.pprof\n"
                "  profctl export -i profd.pprof -o run.speedscope.json\n",
    .run = run,
};
