#include "cli/sites.h"

#include "cli/answer.h"
#include "cli/client.h"
#include "cli/fields.h"
#include "cli/progress.h"
#include "cli/table.h"
#include "cli/text.h"
#include "cli/when.h"
#include "proto/error.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DEFAULT_DURATION_NS (10 * NS_PER_SECOND)
#define DEFAULT_ROWS 20

typedef struct {
    uint32_t pid, limit;
    int64_t duration_ns;
} Request;

static bool read_request(const Arguments *arguments, Request *request, GError **error)
{
    uint64_t own = OPTIONS_ALWAYS | OPTION(SITES) | OPTION(PID) | OPTION(DURATION) | OPTION(LIMIT);
    const char *other = arguments_any(arguments, ~own);
    char **pids = argument_list(arguments, OPT_PID);
    *request = (Request){0, argument(arguments, OPT_JSON) ? 0 : DEFAULT_ROWS, DEFAULT_DURATION_NS};
    if (other)
        return error_set_usage(error, "--sites watches a process from now on, so --%s does not apply", other);
    if (!pids || pids[1])
        return error_set_usage(error, "--sites needs one --pid");
    return argument_number(arguments, OPT_PID, 1, G_MAXINT32, &request->pid, error) &&
           argument_number(arguments, OPT_LIMIT, 0, G_MAXINT32, &request->limit, error) &&
           argument_duration(arguments, OPT_DURATION, &request->duration_ns, error);
}

/* Until the time is up, the process or the daemon ends, or Ctrl-C is pressed. */
static void wait_for_end(const Client *client, const Request *request)
{
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_BLOCK, &interrupt, NULL);
    G_GNUC_UNUSED g_autoptr(Progress) progress = progress_start("watching allocation sites; Ctrl-C ends it");
    struct pollfd waits[] = {{signalfd(-1, &interrupt, SFD_CLOEXEC), POLLIN, 0},
                             {(int)syscall(SYS_pidfd_open, request->pid, 0), POLLIN, 0},
                             {client->fd, POLLIN, 0}};
    struct timespec duration = {request->duration_ns / NS_PER_SECOND, request->duration_ns % NS_PER_SECOND};
    ppoll(waits, G_N_ELEMENTS(waits), &duration, NULL);
    close(waits[0].fd);
    close(waits[1].fd);
}

/* Sites that V8 has weighed come first, then those that allocate most. */
static int compare_sites(gconstpointer left, gconstpointer right)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    return COMPARE(json_array_size(json_object_get(b, "decisions")) > 0,
                   json_array_size(json_object_get(a, "decisions")) > 0)
               ?: COMPARE(field_integer(b, "created"), field_integer(a, "created"))
               ?: g_strcmp0(field_text(a, "name"), field_text(b, "name"));
}

static json_t *rank_sites(json_t *all, uint32_t limit)
{
    g_autoptr(GPtrArray) sites = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(all); i++) {
        json_t *site = json_array_get(all, i);
        double created = (double)field_integer(site, "created"), found = (double)field_integer(site, "found");
        json_object_set_new(site, "ratio", created > 0 ? json_real(found / created) : json_null());
        g_ptr_array_add(sites, site);
    }
    g_ptr_array_sort(sites, compare_sites);
    json_t *rows = json_array();
    for (guint i = 0; i < MIN(sites->len, limit ?: sites->len); i++)
        json_array_append(rows, sites->pdata[i]);
    return rows;
}

static void add_counts(Table *table, const json_t *counts)
{
    json_int_t created = field_integer(counts, "created"), found = field_integer(counts, "found");
    table_add(table, "%" JSON_INTEGER_FORMAT, created);
    table_add(table, "%" JSON_INTEGER_FORMAT, found);
    if (created)
        table_add(table, "%.3f", (double)found / (double)created);
    else
        table_add(table, "-");
}

static void add_site(Table *table, const json_t *site)
{
    g_autofree char *function = frame_label(&(FrameInfo){.name = field_text(site, "name") ?: "",
                                                         .file = field_text(site, "file"),
                                                         .start_line = field_integer(site, "line"),
                                                         .kind = FRAME_SCRIPT});
    add_counts(table, site);
    table_add(table, "%s", field_text(site, "state") ?: "-");
    if (field_integer(site, "site"))
        table_add(table, "%s, site %" JSON_INTEGER_FORMAT, function, field_integer(site, "site"));
    else
        table_add(table, FRAME_NAME_UNKNOWN);
    const json_t *decisions = json_object_get(site, "decisions");
    for (size_t i = 0; i < json_array_size(decisions); i++) {
        const json_t *decision = json_array_get(decisions, i);
        json_int_t times = field_integer(decision, "times");
        g_autofree char *repeats =
            times > 1 ? g_strdup_printf(" (%" JSON_INTEGER_FORMAT " times)", times) : NULL;
        add_counts(table, decision);
        table_add(table, "%s", "");
        table_add(table, "  %s => %s%s", field_text(decision, "from") ?: "-",
                  field_text(decision, "to") ?: "-", repeats ?: "");
    }
}

static void print_sites(const json_t *rows, size_t all, uint32_t pid, Period period)
{
    g_autofree char *when = when_format_period(period, true);
    printf("%s · process %u · %zu allocation site%s in use\n", when, pid, all, all == 1 ? "" : "s");
    g_autoptr(Table) table = table_new(">CREATED\t>FOUND\t>RATIO\tSTATE\tSITE, THEN ITS DECISIONS");
    for (size_t i = 0; i < json_array_size(rows); i++)
        add_site(table, json_array_get(rows, i));
    table_print(table, stdout);
    if (json_array_size(rows) < all)
        text_report("note: these are %zu of %zu sites; -n 0 shows all", json_array_size(rows), all);
}

bool sites_run(const Arguments *arguments, GError **error)
{
    Request request;
    if (!read_request(arguments, &request, error))
        return false;
    g_autoptr(Client) client = client_connect(argument(arguments, OPT_SOCKET), NULL, error);
    g_autoptr(json_t) started =
        client ? client_call(client, MESSAGE_SITES_START, json_pack("{si}", "pid", request.pid), error)
               : NULL;
    if (!started)
        return false;
    Period period = {.since_ns = when_now()};
    wait_for_end(client, &request);
    period.until_ns = when_now();
    g_autoptr(json_t) reply = client_call(client, MESSAGE_SITES_STOP, NULL, error);
    if (!reply)
        return false;
    if (field_text(reply, "problem"))
        return error_set(error, "%s", field_text(reply, "problem"));

    json_t *all = json_object_get(reply, "sites");
    g_autoptr(json_t) rows = rank_sites(all, request.limit);
    if (argument(arguments, OPT_JSON))
        answer_print_json(json_pack("{si so so sO}", "pid", request.pid, "since",
                                    answer_time_json(period.since_ns), "until",
                                    answer_time_json(period.until_ns), "rows", rows));
    else
        print_sites(rows, json_array_size(all), request.pid, period);
    return true;
}
