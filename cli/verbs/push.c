#include "cli/verbs/verb.h"

#include "cli/answer.h"
#include "cli/fleet/forwarder.h"
#include "cli/text.h"
#include "cli/when.h"
#include "proto/error.h"

#include <inttypes.h>
#include <stdlib.h>

#define PATIENCE_SECONDS 60
#define DEFAULT_MAX_STACKS 10000
#define MOST_STACKS 200000

static bool read_settings(ForwarderSettings *settings, const Arguments *arguments, GError **error)
{
    *settings = (ForwarderSettings){
        argument(arguments, OPT_SOCKET),
        argument(arguments, OPT_STATE_DIR),
        {argument(arguments, OPT_PUSH_HOST) ?: g_get_host_name(), .max_stacks = DEFAULT_MAX_STACKS},
        .once = argument(arguments, OPT_PUSH_ONCE)};
    const char *since = argument(arguments, OPT_PUSH_SINCE);
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    if (!g_utf8_validate(settings->sender.host, -1, NULL))
        return error_set_usage(error, "the host's name is not UTF-8; give another with --host");
    return argument_number(arguments, OPT_MAX_STACKS, 1, MOST_STACKS, &settings->sender.max_stacks, error) &&
           (!since || when_parse(since, when_now(), zone, &settings->since_ns, error));
}

static void print_tally(const ForwarderTally *tally, bool json)
{
    g_autofree char *samples = text_count(tally->samples);
    if (json)
        answer_print_json(json_pack("{sI sI sI so}", "windows", (json_int_t)tally->windows, "samples",
                                    (json_int_t)tally->samples, "passed", (json_int_t)tally->passed, "until",
                                    answer_time_json(tally->sent_ns)));
    else
        text_report("sent %s samples in %" PRIu64 " window%s", samples, tally->windows,
                    tally->windows == 1 ? "" : "s");
}

static int run(const Arguments *arguments, GError **error)
{
    const char *url = arguments->operand_count ? arguments->operands[0] : g_getenv(FLEET_VARIABLE);
    if (!url || !*url) {
        error_set_usage(error, "push needs a URL, or $" FLEET_VARIABLE);
        return EXIT_USAGE;
    }
    ForwarderSettings settings;
    if (!read_settings(&settings, arguments, error))
        return EXIT_USAGE;
    Endpoint *endpoint = endpoint_open(url, argument(arguments, OPT_CREDENTIALS_FILE),
                                       argument(arguments, OPT_CA_FILE), error);
    g_autoptr(Http) http = endpoint ? http_new(endpoint, PATIENCE_SECONDS, error) : NULL;
    ForwarderTally tally = {0};
    if (!http || !forwarder_run(http, &settings, &tally, error))
        return EXIT_FAILURE;
    print_tally(&tally, argument(arguments, OPT_JSON));
    if (!tally.passed || !settings.once)
        return EXIT_SUCCESS;
    error_set(error, "some history was passed over, and will not be sent again");
    return EXIT_FAILURE;
}

const Verb verb_push = {
    .name = "push",
    .summary = "Forward the history to ClickHouse or Pyroscope",
    .operands = "[URL]",
    .max_operands = 1,
    .options = OPTION(PUSH_ONCE) | OPTION(PUSH_HOST) | OPTION(PUSH_SINCE) | OPTION(MAX_STACKS) |
               OPTION(STATE_DIR) | OPTION(CREDENTIALS_FILE) | OPTION(CA_FILE),
    .details =
        "It sends each minute as it ends, and on SIGTERM the rest. A cursor remembers how far it has come.\n"
        "The URL is $" FLEET_VARIABLE " unless it is given.\n",
    .examples = "  profctl push clickhouse+https://db.example.com:8443/profd --credentials-file "
                "/etc/profd-push.secret\n"
                "  profctl push 'clickhouse+http://db1:8123,db2:8123/profd?cluster=main' --once\n"
                "  profctl push pyroscope+http://pyroscope:4040\n",
    .run = run,
};
