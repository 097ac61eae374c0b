#include "cli/events.h"

#include "cli/answer.h"
#include "cli/client.h"
#include "cli/fields.h"

/* Goes by the processes that the daemon still knows of. */
static char *explain_none(const Query *query, const char *socket_path)
{
    g_autoptr(json_t) status = client_call_once(socket_path, MESSAGE_STATUS, NULL, NULL);
    g_autoptr(json_t) reply = client_call_once(socket_path, MESSAGE_PS, NULL, NULL);
    if (!status || !reply)
        return NULL;
    if (!field_flag(status, "probes") || !field_flag(status, "introspect"))
        return g_strdup_printf("profd runs with --no-%s",
                               field_flag(status, "probes") ? "introspect" : "probes");
    const json_t *processes = json_object_get(reply, "processes");
    const char *cause = NULL;
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        if (!selection_has_process(query, process))
            continue;
        if (field_text(process, "probes"))
            return g_strdup("there were none while the probes were attached");
        if (!field_flag(process, "registered"))
            cause = cause ?: "probes go only on registered processes; see `profctl register`";
        else if (g_strcmp0(field_text(process, "runtime"), "node") == 0)
            cause = field_text(process, "remedy") ?: "a process gets its probes once it has run for a moment";
    }
    return g_strdup(cause);
}

Profile *events_run(const Selection *selection, const Query *query, const Arguments *arguments,
                    const char *what, GError **error)
{
    Profile *profile = selection_run(selection, query, error);
    if (!profile || profile->entries.count || !amount_size(profile->coverage.selected))
        return profile;
    g_autofree char *cause = selection->source->live && !selection->source->fleet
                                 ? explain_none(query, argument(arguments, OPT_SOCKET))
                                 : NULL;
    g_autofree char *note = g_strdup_printf("no %s: %s", what, cause ?: "they are recorded for Node.js only");
    profile_add_note(profile, note);
    return profile;
}

bool events_are_estimated(const Profile *profile)
{
    return g_ptr_array_find_with_equal_func(profile->coverage.notes, NOTE_ESTIMATES, g_str_equal, NULL);
}

json_t *events_json(const Profile *profile, const Query *query)
{
    json_t *json = answer_json(profile, query);
    json_object_set_new(json, "estimated", json_boolean(events_are_estimated(profile)));
    return json;
}
