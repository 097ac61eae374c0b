#include "daemon/daemon.h"

#include "daemon/capture/perf_event.h"
#include "daemon/server/server.h"
#include "daemon/service/report.h"
#include "proto/error.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <systemd/sd-daemon.h>

#define SWEEP_INTERVAL_US (10 * G_TIME_SPAN_SECOND)
#define PINGS_PER_WATCHDOG_PERIOD 4
#define LEAST_CLOCK_JUMP_NS (5 * CLOCK_SECOND)

struct Daemon {
    const Arguments *arguments;
    State state;
    sd_event *loop;
    FrameTable *frames;
    Listener *listener;
    Server *server;
    uint64_t watchdog_us; /* 0 without a watchdog */
    int64_t last_ping_us;
    int64_t last_sweep_us;
    int64_t last_minute_us;
    int64_t boot_ns; /* by the wall clock, so it moves only when that is set */
};

static bool is_registered(void *context, const Origin *origin, bool interpreted)
{
    const State *state = context;
    RegisterPolicy policy = state->config->policy;
    return rules_decide(state->rules, origin,
                        policy == REGISTER_ALL || (policy == REGISTER_INTERPRETERS && interpreted));
}

static ProfilerSettings profiler_settings(State *state, const Config *config)
{
    return (ProfilerSettings){
        .hz = config->hz,
        .buffer_hz = MAX(config->buffer_hz, config->hz),
        .introspect = config->introspect,
        .probes = config->probes,
        .labels = (const char *const *)config->labels->pdata,
        .is_registered = is_registered,
        .context = state,
    };
}

static StoreSettings store_settings(const State *state)
{
    return (StoreSettings){
        .retention_ns = state->config->retention_ns,
        .max_bytes = state->config->max_store_bytes,
        .hz = state->config->hz,
        .cpus = state->cpus,
    };
}

static void configure_store(State *state)
{
    StoreSettings settings = store_settings(state);
    store_configure(state->store, &settings);
}

static bool is_due(int64_t *last_us, int64_t interval_us)
{
    int64_t now_us = g_get_monotonic_time();
    if (now_us - *last_us < interval_us)
        return false;
    *last_us = now_us;
    return true;
}

static void report_clock_jump(Daemon *daemon)
{
    int64_t jump_ns = clock_to_wall_ns(CLOCK_BOOTTIME) - daemon->boot_ns;
    daemon->boot_ns += jump_ns;
    if (jump_ns >= LEAST_CLOCK_JUMP_NS)
        g_message("the clock was set ahead by %.0f s, which history shows as a gap",
                  (double)jump_ns / CLOCK_SECOND);
    else if (jump_ns <= -LEAST_CLOCK_JUMP_NS)
        g_message("the clock was set back by %.0f s; history will hold both passes through that stretch",
                  (double)-jump_ns / CLOCK_SECOND);
}

static void sweep(Daemon *daemon)
{
    report_clock_jump(daemon);
    frame_table_sweep(daemon->frames);
    server_sweep(daemon->server);
    unsigned cpus = get_nprocs();
    if (cpus != daemon->state.cpus) {
        daemon->state.cpus = cpus;
        configure_store(&daemon->state);
    }
}

/* All periodic work rides on the profiler's tick, so the watchdog also vouches for sampling. */
static void on_tick(void *context)
{
    Daemon *daemon = context;
    store_tick(daemon->state.store, clock_now_ns(CLOCK_REALTIME));
    if (daemon->watchdog_us &&
        is_due(&daemon->last_ping_us, (int64_t)daemon->watchdog_us / PINGS_PER_WATCHDOG_PERIOD))
        sd_notify(false, "WATCHDOG=1");
    if (is_due(&daemon->last_sweep_us, SWEEP_INTERVAL_US))
        sweep(daemon);
    if (is_due(&daemon->last_minute_us, G_TIME_SPAN_MINUTE))
        report_start_minute(&daemon->state);
}

static void announce(const Daemon *daemon, const char *what)
{
    const State *state = &daemon->state;
    g_autofree char *status = g_strdup_printf("sampling %u CPUs at %u Hz; registering %s", state->cpus,
                                              state->config->hz, register_policy_name(state->config->policy));
    g_message("%s; %s", what, status);
    sd_notifyf(false, "READY=1\nSTATUS=%s", status);
}

static void keep_path(const char *key, char **wanted, const char *running)
{
    if (strcmp(*wanted, running) == 0)
        return;
    g_warning("%s stays %s until profd is restarted", key, running);
    g_free(*wanted);
    *wanted = g_strdup(running);
}

static bool reload(Daemon *daemon, GError **error)
{
    State *state = &daemon->state;
    g_autoptr(Config) config = config_load(daemon->arguments->file, daemon->arguments->settings, error);
    if (!config)
        return false;
    state_flush(state);
    ProfilerSettings settings = profiler_settings(state, config);
    if (!profiler_configure(state->profiler, &settings, error))
        return false;
    keep_path("socket", &config->socket, state->config->socket);
    keep_path("state-dir", &config->state_dir, state->config->state_dir);
    if (config->buffer_hz != state->config->buffer_hz)
        g_warning("buffer-hz stays %u until profd is restarted", state->config->buffer_hz);
    config->buffer_hz = state->config->buffer_hz;
    config_free(state->config);
    state->config = g_steal_pointer(&config);
    configure_store(state);
    profiler_registration_changed(state->profiler);
    return true;
}

static int on_signal(sd_event_source *source G_GNUC_UNUSED, const struct signalfd_siginfo *info, void *data)
{
    Daemon *daemon = data;
    if (info->ssi_signo != SIGHUP)
        return sd_event_exit(daemon->loop, EXIT_SUCCESS);

    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, g_get_monotonic_time());
    g_clear_pointer(&daemon->state.refused_config, g_free);
    g_autoptr(GError) error = NULL;
    if (!reload(daemon, &error)) {
        daemon->state.refused_config = g_strconcat("the new settings were refused: ", error->message, NULL);
        g_warning("%s", daemon->state.refused_config);
    }
    announce(daemon, error ? "the running settings stay" : "reloaded");
    return 0;
}

/* Without the helper no new CPU is sampled and nothing is recorded: leave it to a restart. */
static int on_helper_gone(sd_event_source *source, int fd G_GNUC_UNUSED, uint32_t events G_GNUC_UNUSED,
                          void *data G_GNUC_UNUSED)
{
    return sd_event_exit(sd_event_source_get_event(source), EXIT_FAILURE);
}

/* Before any thread starts, so that each inherits the capabilities and the signal mask. */
static bool start_loop(Daemon *daemon, GError **error)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP};
    int helper = perf_event_start_helper(error);
    if (helper < 0)
        return false;
    int result = sd_event_new(&daemon->loop);
    if (result >= 0)
        result = sd_event_add_io(daemon->loop, NULL, helper, 0, on_helper_gone, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(signals) && result >= 0; i++)
        result =
            sd_event_add_signal(daemon->loop, NULL, signals[i] | SD_EVENT_SIGNAL_PROCMASK, on_signal, daemon);
    return result >= 0 || error_set(error, "cannot start the event loop: %s", g_strerror(-result));
}

/* The socket comes first, so that a second daemon touches nothing, and early clients wait their turn. */
static bool start(Daemon *daemon, GError **error)
{
    State *state = &daemon->state;
    daemon->listener = listener_new(state->config->socket, error);
    if (!daemon->listener)
        return false;
    StoreSettings history = store_settings(state);
    state->store =
        store_open(daemon->loop, state->config->state_dir, &history, clock_now_ns(CLOCK_REALTIME), error);
    if (!state->store)
        return false;
    state->rules = rules_load(state->config->state_dir);
    ProfilerSettings sampling = profiler_settings(state, state->config);
    state->profiler = profiler_new(daemon->loop, daemon->frames, &sampling, store_sink(state->store), error);
    if (!state->profiler)
        return false;
    daemon->server = server_new(daemon->loop, daemon->listener, state, error);
    return daemon->server != NULL;
}

Daemon *daemon_new(const Arguments *arguments, Config *config, GError **error)
{
    int64_t now_us = g_get_monotonic_time();
    g_autoptr(Daemon) daemon = g_new(Daemon, 1);
    *daemon = (Daemon){
        .arguments = arguments,
        .state = {.config = config, .pushes = json_object(), .cpus = get_nprocs(), .started_us = now_us},
        .frames = frame_table_new(),
        .last_sweep_us = now_us,
        .last_minute_us = now_us,
        .boot_ns = clock_to_wall_ns(CLOCK_BOOTTIME),
    };
    sd_watchdog_enabled(false, &daemon->watchdog_us);
    if (!start_loop(daemon, error) || !start(daemon, error))
        return NULL;
    profiler_on_tick(daemon->state.profiler, on_tick, daemon);
    return g_steal_pointer(&daemon);
}

bool daemon_run(Daemon *daemon, GError **error)
{
    g_autofree char *started = g_strconcat("version " PROFD_VERSION ", at ", daemon->listener->path, NULL);
    announce(daemon, started);
    int result = sd_event_loop(daemon->loop);
    sd_notify(false, "STOPPING=1");
    state_flush(&daemon->state);
    if (result < 0)
        return error_set(error, "the event loop failed: %s", g_strerror(-result));
    return result == EXIT_SUCCESS || error_set(error, "the helper process has died; start profd again");
}

void daemon_free(Daemon *daemon)
{
    if (!daemon)
        return;
    server_free(daemon->server);
    listener_free(daemon->listener);
    profiler_free(daemon->state.profiler);
    store_close(daemon->state.store);
    frame_table_free(daemon->frames);
    rules_free(daemon->state.rules);
    config_free(daemon->state.config);
    g_free(daemon->state.refused_config);
    json_decref(daemon->state.pushes);
    sd_event_unref(daemon->loop);
    g_free(daemon);
}
