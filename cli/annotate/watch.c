#include "cli/annotate/watch.h"

#include "cli/annotate/heat.h"
#include "cli/client.h"
#include "cli/fields.h"
#include "cli/progress.h"
#include "cli/when.h"

/* Each question makes the daemon take in its samples, so that it copies short-lived code in time. */
#define POLL_US 50000

json_t *watch_code(const Runner *runner, const WatchSettings *settings, GError **error)
{
    g_autoptr(Client) client = client_connect(settings->socket_path, NULL, error);
    if (!client)
        return NULL;
    g_autoptr(json_t) started = client_call(
        client, MESSAGE_RECORD_START,
        json_pack("{si si ss}", "pid", runner->tags.pid, "hz", settings->hz, "code_of", settings->focus),
        error);
    if (!started)
        return NULL;
    g_autofree char *activity = g_strdup_printf("sampling the instructions of process %d", runner->tags.pid);
    G_GNUC_UNUSED g_autoptr(Progress) progress = progress_start(activity);
    gint64 end_us = g_get_monotonic_time() + settings->duration_ns / 1000;
    for (gint64 left_us; (left_us = end_us - g_get_monotonic_time()) > 0;) {
        g_usleep(MIN(left_us, POLL_US));
        g_autoptr(json_t) so_far = client_call(client, MESSAGE_RECORD_PROGRESS, NULL, error);
        if (!so_far)
            return NULL;
    }
    return client_call(client, MESSAGE_RECORD_CODE, NULL, error);
}

static void explain_part(Profile *profile, json_int_t part, json_int_t samples, const char *where)
{
    double share = share_of((double)part, (double)samples);
    if (heat_of(share) == HEAT_PLAIN)
        return;
    g_autofree char *note =
        g_strdup_printf("no machine code for %.1f%% of the new samples: %s", 100 * share, where);
    profile_add_note(profile, note);
}

void watch_explain(const json_t *report, const Runner *runner, const WatchSettings *settings, FrameKind kind,
                   Profile *profile)
{
    static const struct {
        const char *key, *where;
    } causes[] = {
        {"gone", "the code was gone before it could be copied, or its bounds are unknown"},
        {"past_limit", "the code is larger than profd hands out"},
        {"only_calls", "they were in what it calls, and none landed in its own code"},
    };
    json_int_t samples = field_integer(report, "samples"), left = samples;
    if (!samples) {
        g_autofree char *length = when_format_length(settings->duration_ns);
        g_autofree char *note =
            g_strdup_printf("no machine code: process %d did not run the function in the %s "
                            "for which it was watched; try a longer --duration",
                            runner->tags.pid, length);
        profile_add_note(profile, note);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++) {
        explain_part(profile, field_integer(report, causes[i].key), samples, causes[i].where);
        left -= field_integer(report, causes[i].key);
    }
    const json_t *code = json_object_get(report, "code");
    for (size_t i = 0; i < json_array_size(code); i++)
        left -= field_integer(json_array_get(code, i), "samples");
    explain_part(profile, left, samples,
                 kind == FRAME_NATIVE ? "the code is gone, or is the runtime's own"
                                      : "an interpreter ran the function, or its code is gone");
}
