#include "cli/complete.h"
#include "cli/text.h"
#include "cli/verbs/verb.h"
#include "proto/error.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

static bool check_operands(const Verb *verb, const Arguments *arguments, GError **error)
{
    if (arguments->operand_count < verb->min_operands)
        return error_set_usage(error, "%s needs %s", verb->name, verb->operands);
    if (verb->max_operands >= 0 && arguments->operand_count > verb->max_operands)
        return error_set_usage(
            error, "unexpected argument \"%s\"%s", arguments->operands[verb->max_operands],
            verb->options & OPTION(INPUT) ? "; give a file with -i, and quote what has spaces" : "");
    return true;
}

static int run_verb(const Verb *verb, int argc, char **argv, GError **error)
{
    g_auto(Arguments) arguments = {0};
    if (!arguments_parse(&arguments, argc, argv, verb->options | OPTIONS_ALWAYS, verb->max_operands < 0,
                         error))
        return EXIT_USAGE;
    if (argument(&arguments, OPT_HELP)) {
        verb_print_help(verb, stdout);
        return EXIT_SUCCESS;
    }
    return check_operands(verb, &arguments, error) ? verb->run(&arguments, error) : EXIT_USAGE;
}

static int run_without_verb(char **words, GError **error)
{
    if (!words[0]) {
        verbs_print_help(stderr);
        return EXIT_USAGE;
    }
    if (g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, words[0])) {
        if (words[1] && verb_find(words[1]))
            verb_print_help(verb_find(words[1]), stdout);
        else
            verbs_print_help(stdout);
    } else if (g_str_equal(words[0], "--complete")) {
        complete(words + 1, stdout);
    } else if (g_str_equal(words[0], "--version")) {
        puts("profctl " PROFD_VERSION);
    } else {
        error_set_usage(error, words[0][0] == '-' ? "a verb must come before %s" : "unknown verb \"%s\"",
                        words[0]);
    }
    return EXIT_SUCCESS;
}

/* `profctl --socket PATH VERB` means `profctl VERB --socket PATH`. */
static void move_verb_first(char **words)
{
    int place = !words[0]                                       ? 0
                : g_str_has_prefix(words[0], "--socket=")       ? 1
                : g_str_equal(words[0], "--socket") && words[1] ? 2
                                                                : 0;
    char *verb = words[place];
    if (verb) {
        memmove(words + 1, words, place * sizeof *words);
        words[0] = verb;
    }
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    move_verb_first(argv + 1);
    g_autoptr(GError) error = NULL;
    const Verb *verb = argv[1] ? verb_find(argv[1]) : NULL;
    int status = verb ? run_verb(verb, argc - 1, argv + 1, &error) : run_without_verb(argv + 1, &error);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !error)
        error_set_errno(&error, "cannot write to the standard output");
    if (!error)
        return status;
    text_report("profctl: %s", error->message);
    if (!g_error_matches(error, PROFD_ERROR, PROFD_ERROR_USAGE))
        return status ? status : EXIT_FAILURE;
    text_report("See `profctl %s%s--help`.", verb ? verb->name : "", verb ? " " : "");
    return EXIT_USAGE;
}
