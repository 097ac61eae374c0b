/* One client's requests, through a socket to a real session. Each line of the input is a letter for the type,
 * counting from 'a', and then the body; a line that starts otherwise is sent as it is. The input is also what
 * an earlier daemon left as its rules.
 *
 * The profiler is this file's own, so that the linker leaves out the real one: it knows one process. */
#include "daemon/server/session.h"
#include "daemon/service/pushes.h"
#include "daemon/service/report.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/sandbox.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_TEXT 4096 /* all of it fits the socket's buffer */
#define PATIENCE_US (60 * G_USEC_PER_SEC)

struct Profiler {
    Origin origin;
    const Rules *rules;
};

void profiler_flush(Profiler *profiler G_GNUC_UNUSED)
{
}

void profiler_registration_changed(Profiler *profiler)
{
    rules_decide(profiler->rules, &profiler->origin, true);
}

Origin *profiler_find_process(Profiler *profiler, pid_t pid)
{
    return pid == profiler->origin.pid ? &profiler->origin : NULL;
}

Recording *profiler_start_recording(Profiler *profiler, const RecordingSettings *settings,
                                    SampleSink sink G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    g_assert_true(settings->pid == profiler->origin.pid && settings->hz >= 1 &&
                  settings->hz <= SAMPLING_MAX_HZ);
    return g_malloc(1);
}

void profiler_stop_recording(Profiler *profiler G_GNUC_UNUSED, Recording *recording)
{
    g_free(recording);
}

Survey *profiler_start_survey(Profiler *profiler, pid_t pid, GError **error G_GNUC_UNUSED)
{
    g_assert_true(pid == profiler->origin.pid);
    return g_malloc(1);
}

json_t *profiler_stop_survey(Profiler *profiler G_GNUC_UNUSED, Survey *survey)
{
    g_free(survey);
    return json_pack("{s[]}", "sites");
}

void profiler_visit_processes(Profiler *profiler, void (*visit)(void *, const ProcessReport *), void *context)
{
    visit(context, &(ProcessReport){.origin = &profiler->origin});
}

void profiler_visit_counters(Profiler *profiler G_GNUC_UNUSED,
                             void (*visit)(void *, CounterGroup, const char *, uint64_t), void *context)
{
    visit(context, COUNTER_INFO, "samples", 1);
}

static void send_requests(int fd, const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, MIN(size, MAX_TEXT));
    g_autoptr(GString) stream = g_string_new(NULL);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (g_ascii_islower(*line)) {
            struct {
                char magic[4];
                uint16_t version, type;
                uint32_t body_size, payload_size;
            } header = {{'P', 'R', 'F', 'D'}, PROTOCOL_VERSION, *line - 'a', strlen(line + 1), 0};
            g_string_append_len(stream, (const char *)&header, sizeof header);
            line++;
        }
        g_string_append(stream, line);
    }
    g_assert_true(write(fd, stream->str, stream->len) == (ssize_t)stream->len && shutdown(fd, SHUT_WR) == 0);
}

static void check_replies(GBytes *replies)
{
    size_t size = 0;
    const uint8_t *bytes = g_bytes_get_data(replies, &size);
    for (size_t done = 0, length; done < size; done += length) {
        length = message_size(bytes + done, size - done, NULL);
        g_autoptr(GBytes) one = g_bytes_new_from_bytes(replies, done, length);
        g_autoptr(Message) reply = message_decode(one, NULL);
        g_assert_true(reply && reply->type <= MESSAGE_PROFILE);
        g_assert_true(reply->type != MESSAGE_ERROR ||
                      json_is_string(json_object_get(reply->body, "message")));
    }
}

static void converse(sd_event *loop, State *state, const uint8_t *data, size_t size)
{
    int ends[2];
    g_assert_true(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    send_requests(ends[0], data, size);
    g_autoptr(GPtrArray) sessions = g_ptr_array_new_with_free_func((GDestroyNotify)session_free);
    session_start(loop, ends[1], state, sessions);
    GByteArray *received = g_byte_array_new();
    while (sessions->len) {
        g_assert_true(sd_event_run(loop, PATIENCE_US) > 0);
        uint8_t chunk[4096];
        for (ssize_t count; (count = read(ends[0], chunk, sizeof chunk)) > 0;)
            g_byte_array_append(received, chunk, count);
    }
    close(ends[0]);
    g_autoptr(GBytes) replies = g_byte_array_free_to_bytes(received);
    check_replies(replies);
}

static void keep_quiet(const char *domain G_GNUC_UNUSED, GLogLevelFlags level G_GNUC_UNUSED,
                       const char *message G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
}

static sd_event *shared_loop;
static Store *shared_store;

static void close_store(void)
{
    store_close(shared_store);
    sd_event_unref(shared_loop);
}

static void open_store(const char *folder)
{
    g_log_set_handler(NULL, G_LOG_LEVEL_WARNING, keep_quiet, NULL);
    g_assert_true(sd_event_new(&shared_loop) >= 0);
    StoreSettings settings = {
        .retention_ns = NS_PER_SECOND * 60, .max_bytes = STORE_MIN_BYTES, .hz = 1, .cpus = 1};
    shared_store = store_open(shared_loop, folder, &settings, clock_now_ns(CLOCK_REALTIME), NULL);
    g_assert_true(shared_store && atexit(close_store) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const Sandbox *sandbox = sandbox_shared();
    if (!shared_store)
        open_store(sandbox->path);
    sandbox_write_bytes(sandbox, "rules.json", data, size);
    g_autoptr(Rules) rules = rules_load(sandbox->path);
    g_autoptr(Config) config = config_new();
    g_autoptr(json_t) pushes = json_object();
    Profiler profiler = {
        {.pid = 7, .comm = "node", .service = "api", .unit = "api.service", .labels = (char *[]){NULL}},
        rules};
    State state = {.config = config,
                   .rules = rules,
                   .store = shared_store,
                   .profiler = &profiler,
                   .pushes = pushes,
                   .cpus = 1};
    converse(shared_loop, &state, data, size);

    /* Whatever it was told, it can still say how it is. */
    g_autoptr(json_t) status = report_status(&state);
    g_autofree char *text = json_dumps(status, 0);
    g_assert_true(text && json_object_size(pushes) <= PUSHES_MAX);
    return 0;
}
