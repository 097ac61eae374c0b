#include "daemon/server/session.h"

#include "daemon/process/target.h"
#include "daemon/profiler/code_heat.h"
#include "daemon/service/pushes.h"
#include "daemon/service/report.h"
#include "proto/error.h"

#include <sys/socket.h>

/* Takes `body`, which may be NULL. */
static bool reply_ok(Session *session, json_t *body)
{
    connection_reply(session->connection, message_encode(MESSAGE_OK, body));
    json_decref(body);
    return true;
}

static void on_answer(void *context, Profile *profile, const GError *error)
{
    Session *session = context;
    session->query = NULL;
    if (profile)
        connection_reply_profile(session->connection, profile);
    else
        connection_reply(session->connection, message_encode_error(error));
}

static bool answer_query(Session *session, const Message *request, GError **error)
{
    g_autoptr(Query) query = query_from_json(request->body, error);
    if (!query)
        return false;
    state_flush(session->state);
    session->query = store_query(session->state->store, query, on_answer, session);
    return true;
}

static const Origin *find_process(void *profiler, int32_t pid)
{
    return profiler_find_process(profiler, pid);
}

static bool answer_status(Session *session, const Message *request G_GNUC_UNUSED,
                          GError **error G_GNUC_UNUSED)
{
    State *state = session->state;
    profiler_flush(state->profiler);
    rules_prune(state->rules, find_process, state->profiler);
    return reply_ok(session, report_status(state));
}

static bool answer_ps(Session *session, const Message *request G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    profiler_flush(session->state->profiler);
    return reply_ok(session, report_processes(session->state));
}

static const Origin *requested_process(State *state, const json_t *body, GError **error)
{
    json_int_t pid = json_integer_value(json_object_get(body, "pid"));
    profiler_flush(state->profiler);
    const Origin *origin = pid > 0 && pid <= INT32_MAX ? profiler_find_process(state->profiler, pid) : NULL;
    if (!origin)
        error_set(error, "no such process: PID %" JSON_INTEGER_FORMAT "; see profctl ps", pid);
    return origin;
}

static bool add_rule(State *state, const json_t *body, bool registered, GError **error)
{
    if (json_object_get(body, "pid")) {
        rules_prune(state->rules, find_process, state->profiler);
        const Origin *origin = requested_process(state, body, error);
        return origin && rules_add_process(state->rules, origin, registered, error);
    }
    const char *field = json_object_get(body, "unit") ? "unit" : "comm";
    return rules_add_name(state->rules, field, json_string_value(json_object_get(body, field)), registered,
                          error);
}

static bool answer_register(Session *session, const Message *request, GError **error)
{
    if (!add_rule(session->state, request->body, request->type == MESSAGE_REGISTER, error))
        return false;
    profiler_registration_changed(session->state->profiler);
    return reply_ok(session, NULL);
}

/* If not, the PID of a command that the client starts means another process here. */
static bool shares_pid_namespace(const Session *session)
{
    g_autoptr(Target) client = session->client ? target_new(session->client) : NULL;
    return client && target_own_pid(client) == session->client;
}

static bool may_record(const Session *session, json_int_t hz, bool from_exec, GError **error)
{
    unsigned recordings = 0;
    for (guint i = 0; i < session->all->len; i++)
        recordings += ((Session *)session->all->pdata[i])->recorder != NULL;
    if (session->recorder)
        return error_set_usage(error, "this connection is already recording");
    if (recordings >= MAX_RECORDINGS)
        return error_set(error, "%d recordings are running, the most that profd allows", MAX_RECORDINGS);
    if (hz < 1 || hz > SAMPLING_MAX_HZ)
        return error_set_usage(error, "--hz must be from 1 to %d", SAMPLING_MAX_HZ);
    if (from_exec && !shares_pid_namespace(session))
        return error_set(error, "profd runs in another PID namespace; record from there, or use --pid with a "
                                "PID from profctl ps");
    return true;
}

static bool answer_record_start(Session *session, const Message *request, GError **error)
{
    State *state = session->state;
    json_int_t hz = json_integer_value(json_object_get(request->body, "hz"));
    bool from_exec = json_is_true(json_object_get(request->body, "from_exec"));
    if (!may_record(session, hz, from_exec, error))
        return false;
    const Origin *origin = requested_process(state, request->body, error);
    if (!origin)
        return false;
    /* No client can switch on what the operator has switched off. */
    bool introspect =
        state->config->introspect && !json_is_false(json_object_get(request->body, "introspect"));
    RecordingSettings settings = {
        .pid = origin->pid, .hz = hz, .introspect = introspect, .from_exec = from_exec};
    const char *code_of = json_string_value(json_object_get(request->body, "code_of"));
    code_heat_free(session->code_heat);
    settings.code_heat = session->code_heat = code_of ? code_heat_new(origin->pid, code_of) : NULL;
    session->recorder = recorder_new(state->profiler, &settings, state->cpus, error);
    return session->recorder && reply_ok(session, NULL);
}

static bool is_recording(const Session *session, GError **error)
{
    return session->recorder || error_set_usage(error, "this connection is not recording");
}

static bool answer_record_progress(Session *session, const Message *request G_GNUC_UNUSED, GError **error)
{
    if (!is_recording(session, error))
        return false;
    profiler_flush(session->state->profiler);
    return reply_ok(session, json_pack("{sI}", "samples", (json_int_t)recorder_samples(session->recorder)));
}

static bool answer_record_stop(Session *session, const Message *request G_GNUC_UNUSED, GError **error)
{
    if (!is_recording(session, error))
        return false;
    g_autoptr(Recorder) recorder = g_steal_pointer(&session->recorder);
    connection_reply_profile(session->connection, recorder_finish(recorder));
    return true;
}

static bool answer_record_code(Session *session, const Message *request G_GNUC_UNUSED, GError **error)
{
    if (!session->code_heat)
        return error_set_usage(error, "this connection is not recording a function's code");
    profiler_flush(session->state->profiler);
    return reply_ok(session, code_heat_report(session->code_heat));
}

static bool answer_sites_start(Session *session, const Message *request, GError **error)
{
    if (session->survey)
        return error_set_usage(error, "this connection is already watching allocation sites");
    const Origin *origin = requested_process(session->state, request->body, error);
    session->survey = origin ? profiler_start_survey(session->state->profiler, origin->pid, error) : NULL;
    return session->survey && reply_ok(session, NULL);
}

static bool answer_sites_stop(Session *session, const Message *request G_GNUC_UNUSED, GError **error)
{
    if (!session->survey)
        return error_set_usage(error, "this connection is not watching allocation sites");
    return reply_ok(session,
                    profiler_stop_survey(session->state->profiler, g_steal_pointer(&session->survey)));
}

static bool answer_push_report(Session *session, const Message *request, GError **error)
{
    return pushes_note(session->state->pushes, request->body, clock_now_ns(CLOCK_REALTIME), error) &&
           reply_ok(session, NULL);
}

/* Each replies, sees to it that a reply comes later, or fails. */
static bool (*const answers[MESSAGE_TYPE_COUNT])(Session *, const Message *, GError **) = {
    [MESSAGE_QUERY] = answer_query,
    [MESSAGE_STATUS] = answer_status,
    [MESSAGE_PS] = answer_ps,
    [MESSAGE_REGISTER] = answer_register,
    [MESSAGE_UNREGISTER] = answer_register,
    [MESSAGE_PUSH_REPORT] = answer_push_report,
    [MESSAGE_RECORD_START] = answer_record_start,
    [MESSAGE_RECORD_PROGRESS] = answer_record_progress,
    [MESSAGE_RECORD_STOP] = answer_record_stop,
    [MESSAGE_RECORD_CODE] = answer_record_code,
    [MESSAGE_SITES_START] = answer_sites_start,
    [MESSAGE_SITES_STOP] = answer_sites_stop,
};

static void on_request(void *context, const Message *request)
{
    Session *session = context;
    g_autoptr(GError) error = NULL;
    if (!answers[request->type])
        error_set_usage(&error, "message type %d is not a request", request->type);
    else if (answers[request->type](session, request, &error))
        return;
    connection_reply(session->connection, message_encode_error(error));
}

static void on_closed(void *context)
{
    Session *session = context;
    g_ptr_array_remove_fast(session->all, session);
}

void session_start(sd_event *loop, int fd, State *state, GPtrArray *all)
{
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    Session *session = g_new(Session, 1);
    *session = (Session){.state = state, .all = all, .client = peer.pid};
    session->connection = connection_new(loop, fd, (ConnectionOwner){on_request, on_closed, session});
    if (session->connection)
        g_ptr_array_add(all, session);
    else
        session_free(session);
}

void session_free(Session *session)
{
    if (session->query)
        store_query_cancel(session->query);
    recorder_free(session->recorder);
    code_heat_free(session->code_heat);
    if (session->survey)
        json_decref(profiler_stop_survey(session->state->profiler, session->survey));
    connection_free(session->connection);
    g_free(session);
}
