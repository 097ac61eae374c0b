#include "cli/verbs/verb.h"

#include "cli/answer.h"
#include "cli/client.h"
#include "cli/selection.h"
#include "cli/text.h"
#include "proto/error.h"

#include <stdlib.h>

#define OPTIONS_RULE (OPTION(PID) | OPTION(COMM) | OPTION(UNIT))

static json_t *send_rule(Client *client, bool registered, Selector selector, const char *value,
                         GError **error)
{
    g_autofree char *valid = g_utf8_make_valid(value, -1);
    g_autoptr(json_t) rule =
        json_pack("{so}", selector_name(selector),
                  selector == SELECT_PID ? json_integer(strtol(value, NULL, 10)) : json_string(valid));
    g_autoptr(json_t) reply =
        client_call(client, registered ? MESSAGE_REGISTER : MESSAGE_UNREGISTER, json_incref(rule), error);
    if (!reply)
        return NULL;
    text_report("%s %s %s%s", registered ? "registered" : "unregistered", selector_name(selector), value,
                selector == SELECT_PID ? "" : ", now and in future");
    json_object_set_new(rule, "registered", json_boolean(registered));
    return g_steal_pointer(&rule);
}

static bool change(const Arguments *arguments, bool registered, GError **error)
{
    if (!!argument(arguments, OPT_PID) + !!argument(arguments, OPT_COMM) + !!argument(arguments, OPT_UNIT) !=
        1)
        return error_set_usage(error, "give one of --pid, --comm and --unit");
    g_auto(Selection) selection = {0};
    if (!selection_read_processes(&selection, arguments, error))
        return false;
    g_autoptr(Client) client = client_connect(argument(arguments, OPT_SOCKET), NULL, error);
    if (!client)
        return false;
    g_autoptr(json_t) rules = json_array();
    for (Selector selector = 0; selector < SELECT_COUNT; selector++)
        for (char **value = selection.query.select[selector]; value && *value; value++)
            if (json_array_append_new(rules, send_rule(client, registered, selector, *value, error)) < 0)
                return false;
    if (argument(arguments, OPT_JSON))
        answer_print_json(json_pack("{sO}", "rules", rules));
    return true;
}

static int run_register(const Arguments *arguments, GError **error)
{
    return change(arguments, true, error) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_unregister(const Arguments *arguments, GError **error)
{
    return change(arguments, false, error) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const Verb verb_register = {
    .name = "register",
    .summary = "Collect the stacks of a process, a command or a unit",
    .options = OPTIONS_RULE,
    .details = "--comm and --unit are rules: they cover future processes, and survive a restart.\n",
    .examples = "  profctl register --pid 4242\n"
                "  profctl register --unit api.service\n",
    .run = run_register,
};

const Verb verb_unregister = {
    .name = "unregister",
    .summary = "Stop collecting the stacks of a process, a command or a unit",
    .options = OPTIONS_RULE,
    .details = "Its samples are still counted under its name, so that shares stay true.\n"
               "--comm and --unit are rules: they cover future processes, and survive a restart.\n",
    .examples = "  profctl unregister --comm postgres\n"
                "  profctl unregister --pid 4242\n",
    .run = run_unregister,
};
