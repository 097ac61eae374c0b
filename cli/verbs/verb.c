#include "cli/verbs/verb.h"

const Verb *const verbs[] = {
    &verb_top,      &verb_timeline,   &verb_tree,   &verb_callers, &verb_annotate, &verb_diff,
    &verb_deopts,   &verb_gc,         &verb_export, &verb_record,  &verb_ps,       &verb_status,
    &verb_register, &verb_unregister, &verb_push,   NULL,
};

const Verb *verb_find(const char *name)
{
    for (const Verb *const *verb = verbs; *verb; verb++)
        if (g_str_equal((*verb)->name, name))
            return *verb;
    return NULL;
}

static void print_options(FILE *out, const char *heading, uint64_t set)
{
    if (set)
        fprintf(out, "\n%s:\n", heading);
    for (OptionId id = 0; id < OPT_COUNT; id++) {
        const Option *option = &options[id];
        if (!(set >> id & 1))
            continue;
        g_autofree char *spelling = g_strconcat("--", option->name, " ", option->value, NULL);
        if (option->letter)
            fprintf(out, "  -%c, %-23s %s\n", option->letter, spelling, option->help);
        else
            fprintf(out, "      %-23s %s\n", spelling, option->help);
    }
}

void verb_print_help(const Verb *verb, FILE *out)
{
    uint64_t selectors = OPTIONS_PROCESSES | OPTIONS_PERIOD | OPTION(INPUT) | OPTION(HOST) | OPTION(FLEET);
    fprintf(out, "Usage: profctl %s [OPTION...]%s%s\n\n%s.\n%s", verb->name, verb->operands ? " " : "",
            verb->operands ?: "", verb->summary, verb->details ?: "");
    print_options(out, "Options", (verb->options & ~selectors) | OPTIONS_ALWAYS);
    print_options(out, "Selectors", verb->options & selectors);
    fprintf(out, "\nExamples:\n%s", verb->examples);
}

void verbs_print_help(FILE *out)
{
    fputs("Usage: profctl VERB [OPTION...]\n\nAsks profd what this machine's CPUs were doing.\n\nVerbs:\n",
          out);
    for (const Verb *const *verb = verbs; *verb; verb++)
        fprintf(out, "  %-11s %s\n", (*verb)->name, (*verb)->summary);
    fputs("\nExamples:\n"
          "  profctl top                                   what is hot now\n"
          "  profctl top --around 03:12                    what was hot when the alert fired\n"
          "  profctl diff --since 10m --base-offset 1d     what has changed since yesterday\n"
          "  profctl export --service api -o api.html      a flame graph\n"
          "  profctl record -- node app.js                 one command, in detail\n"
          "\n`profctl VERB --help` and `man profctl` say more; `profctl --version` prints the version.\n",
          out);
}
