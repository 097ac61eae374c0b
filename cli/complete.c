#include "cli/complete.h"

#include "cli/client.h"
#include "cli/text.h"
#include "cli/verbs/verb.h"

#include <string.h>

static void offer(FILE *out, const char *typed, const char *word)
{
    g_autofree char *printable = text_printable(word);
    if (g_str_has_prefix(word, typed) && g_str_equal(word, printable))
        fprintf(out, "%s\n", word);
}

static void add_values(json_t *set, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        json_object_set_new(set, json_string_value(json_array_get(value, i)), json_null());
    g_autofree char *number = json_is_integer(value) ? json_dumps(value, JSON_ENCODE_ANY) : NULL;
    json_object_set_new(set, number ?: json_string_value(value), json_null());
}

/* What the daemon's processes have for `key`. */
static void offer_from_daemon(FILE *out, const char *typed, const char *key, char **words)
{
    const char *socket_path = NULL;
    for (; words[0] && words[1]; words++)
        socket_path = g_str_equal(words[0], "--socket") ? words[1] : socket_path;
    g_autoptr(json_t) reply = client_call_once(socket_path, MESSAGE_PS, NULL, NULL);
    const json_t *processes = json_object_get(reply, "processes");
    g_autoptr(json_t) set = json_object();
    for (size_t i = 0; i < json_array_size(processes); i++)
        add_values(set, json_object_get(json_array_get(processes, i), key));
    for (void *at = json_object_iter(set); at; at = json_object_iter_next(set, at))
        offer(out, typed, json_object_iter_key(at));
}

static void offer_values(FILE *out, const char *typed, OptionId id, char **words)
{
    const Option *option = &options[id];
    g_auto(GStrv) choices = g_strsplit(option->choices ?: "", " ", 0);
    for (char **choice = choices; *choice; choice++)
        offer(out, typed, *choice);
    if (g_strv_contains((const char *[]){"FILE", "PATH", "FOLDER", NULL}, option->value))
        fputs(":files\n", out);
    else if (id == OPT_LABEL || id == OPT_BASE_LABEL)
        offer_from_daemon(out, typed, "labels", words);
    else if ((OPTIONS_PROCESSES | OPTION(RECORD_PID)) >> id & 1)
        offer_from_daemon(out, typed, option->name, words);
}

static void complete_verb(const Verb *verb, char **words, FILE *out)
{
    guint count = g_strv_length(words);
    const char *typed = words[count - 1], *before = words[count - 2];
    uint64_t allowed = verb->options | OPTIONS_ALWAYS;
    for (guint i = 0; verb->max_operands < 0 && i + 1 < count; i++)
        if (g_str_equal(words[i], "--")) {
            fputs(i + 2 == count ? ":command\n" : ":files\n", out);
            return;
        }
    for (OptionId id = 0; id < OPT_COUNT; id++) {
        const Option *option = &options[id];
        bool named = before[0] == '-' &&
                     (before[1] == '-' ? g_str_equal(before + 2, option->name)
                                       : option->letter && before[1] == option->letter && !before[2]);
        if ((allowed >> id & 1) && option->value && named) {
            offer_values(out, typed, id, words);
            return;
        }
    }
    if (typed[0] != '-' && verb->operands && strstr(verb->operands, "OLD NEW")) {
        fputs(":files\n", out);
        return;
    }
    for (OptionId id = 0; id < OPT_COUNT; id++) {
        g_autofree char *spelling = g_strconcat("--", options[id].name, NULL);
        if (allowed >> id & 1)
            offer(out, typed, spelling);
    }
}

void complete(char **words, FILE *out)
{
    if (words[0] && words[1]) {
        if (verb_find(words[0]))
            complete_verb(verb_find(words[0]), words, out);
        return;
    }
    for (const Verb *const *verb = verbs; *verb; verb++)
        offer(out, words[0] ?: "", (*verb)->name);
}
