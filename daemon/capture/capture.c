#include "daemon/capture/capture.h"

#include "daemon/capture/perf_event.h"
#include "daemon/capture/sideband.h"
#include "daemon/model/clock.h"
#include "proto/error.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <unistd.h>

/* After events have woken us, they may not do so again for a pause, which doubles for as long as they keep
 * coming and none is pressing. A sample that needs them reads them in any case. */
#define SHORTEST_PAUSE_US 4000
#define LONGEST_PAUSE_US 512000
/* A program that has replaced a library will do so again, and its stacks are cut until we hear of it. */
#define WARY_US (5 * G_USEC_PER_SEC)
#define LONGEST_WARY_PAUSE_US 32000

typedef struct {
    int event, link; /* -1 while closed */
} Timer;

typedef struct {
    uint64_t period_ns;
    Timer *timers; /* by CPU; NULL while stopped */
} Stream;

struct Capture {
    CaptureHandler handler;
    int cpus;
    unsigned online_cpus;
    Sampler *sampler;
    Sideband *sideband;
    Stream streams[ABI_STREAMS];

    sd_event_source *on_samples, *on_backlog, *on_news, *on_pause_over;
    uint64_t pause_us;
    uint64_t read_until_ns;
    uint64_t armed_us;
    int64_t wary_until_us;
};

static void timer_close(Timer *timer)
{
    if (timer->link >= 0)
        close(timer->link);
    if (timer->event >= 0)
        close(timer->event);
    *timer = (Timer){-1, -1};
}

/* Returns false with errno set. */
static bool timer_open(Capture *capture, Timer *timer, int cpu, unsigned stream, uint64_t period_ns)
{
    timer->event = perf_event_open_timer(cpu, period_ns);
    timer->link = timer->event < 0 ? -1 : sampler_attach(capture->sampler, timer->event, stream);
    return timer->link >= 0;
}

static void timers_free(Timer *timers, int count)
{
    for (int cpu = 0; timers && cpu < count; cpu++)
        timer_close(&timers[cpu]);
    g_free(timers);
}

bool capture_start_stream(Capture *capture, unsigned stream, uint64_t period_ns, GError **error)
{
    Timer *timers = g_new(Timer, capture->cpus);
    for (int cpu = 0; cpu < capture->cpus; cpu++) {
        if (!timer_open(capture, &timers[cpu], cpu, stream, period_ns) && errno != ENODEV) {
            perf_event_explain(error, cpu);
            timers_free(timers, cpu + 1);
            return false;
        }
    }
    capture_stop_stream(capture, stream);
    capture->streams[stream] = (Stream){period_ns, timers};
    return true;
}

void capture_stop_stream(Capture *capture, unsigned stream)
{
    timers_free(g_steal_pointer(&capture->streams[stream].timers), capture->cpus);
}

static void pause_for(Capture *capture, uint64_t pause_us)
{
    capture->pause_us = MAX(pause_us, SHORTEST_PAUSE_US);
    sd_event_source_set_time_relative(capture->on_pause_over, capture->pause_us);
    sd_event_source_set_enabled(capture->on_pause_over, SD_EVENT_ONESHOT);
}

static void hand_on_events(Capture *capture, uint64_t until_ns)
{
    for (const ProcessEvent *event; (event = sideband_next(capture->sideband, until_ns));) {
        if (!capture->handler.on_event(capture->handler.context, event))
            continue;
        capture->wary_until_us = g_get_monotonic_time() + WARY_US;
        pause_for(capture, 0);
    }
}

/* Pauses at the present, so that samples which come faster than they are read cannot hold up the loop. */
static bool hand_on_sample(void *context, const RawSample *sample)
{
    Capture *capture = context;
    hand_on_events(capture, sample->head->time_ns);
    capture->handler.on_sample(capture->handler.context, sample);
    return sample->head->time_ns <= capture->read_until_ns;
}

void capture_flush(Capture *capture)
{
    capture->read_until_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (!sampler_read(capture->sampler))
        sd_event_source_set_enabled(capture->on_backlog, SD_EVENT_ONESHOT);
    hand_on_events(capture, capture->read_until_ns);
}

static int on_backlog(sd_event_source *source G_GNUC_UNUSED, void *context)
{
    capture_flush(context);
    return 0;
}

static int on_samples(sd_event_source *source, int fd G_GNUC_UNUSED, uint32_t events G_GNUC_UNUSED,
                      void *context)
{
    return on_backlog(source, context);
}

static void listen_or_pause(Capture *capture)
{
    capture_flush(capture);
    if (!sideband_hush_if_busy(capture->sideband) ||
        sd_event_source_get_enabled(capture->on_pause_over, NULL) > 0)
        return;
    int64_t now_us = g_get_monotonic_time();
    uint64_t longest_us = now_us < capture->wary_until_us ? LONGEST_WARY_PAUSE_US : LONGEST_PAUSE_US;
    bool keep_coming = now_us - capture->armed_us < LONGEST_PAUSE_US;
    pause_for(capture, keep_coming ? MIN(2 * capture->pause_us, longest_us) : 0);
}

static int on_pause_over(sd_event_source *source G_GNUC_UNUSED, uint64_t now_us, void *context)
{
    Capture *capture = context;
    capture->armed_us = now_us;
    sideband_arm(capture->sideband);
    listen_or_pause(capture);
    return 0;
}

static int on_news(sd_event_source *source G_GNUC_UNUSED, int fd G_GNUC_UNUSED, uint32_t events G_GNUC_UNUSED,
                   void *context)
{
    listen_or_pause(context);
    return 0;
}

static bool listen_on_all_cpus(Capture *capture, GError **error)
{
    for (int cpu = 0; cpu < capture->cpus; cpu++) {
        if (sideband_open_cpu(capture->sideband, cpu))
            capture->online_cpus++;
        else if (errno != ENODEV)
            return perf_event_explain(error, cpu);
    }
    return true;
}

static bool join_loop(Capture *capture, sd_event *loop, GError **error)
{
    int result = sd_event_add_io(loop, &capture->on_samples, sampler_fd(capture->sampler), EPOLLIN | EPOLLET,
                                 on_samples, capture);
    if (result >= 0)
        result = sd_event_add_io(loop, &capture->on_news, sideband_fd(capture->sideband), EPOLLIN, on_news,
                                 capture);
    if (result >= 0)
        result = sd_event_add_defer(loop, &capture->on_backlog, on_backlog, capture);
    if (result >= 0)
        result =
            sd_event_add_time(loop, &capture->on_pause_over, CLOCK_MONOTONIC, 0, 1, on_pause_over, capture);
    return result >= 0 || error_set(error, "cannot watch for samples: %s", g_strerror(-result));
}

Capture *capture_new(sd_event *loop, unsigned hz, CaptureHandler handler, GError **error)
{
    g_autoptr(Capture) capture = g_new0(Capture, 1);
    capture->handler = handler;
    capture->cpus = libbpf_num_possible_cpus();
    if (capture->cpus <= 0) {
        error_set(error, "cannot count the CPUs: %s; is /sys mounted?", g_strerror(-capture->cpus));
        return NULL;
    }
    uint64_t rate = (uint64_t)hz * sysconf(_SC_NPROCESSORS_ONLN);
    capture->sampler = sampler_new(capture->cpus, rate, hand_on_sample, capture, error);
    capture->sideband = capture->sampler ? sideband_new(capture->cpus, error) : NULL;
    if (!capture->sideband || !listen_on_all_cpus(capture, error) || !join_loop(capture, loop, error))
        return NULL;
    return g_steal_pointer(&capture);
}

void capture_free(Capture *capture)
{
    if (!capture)
        return;
    for (unsigned stream = 0; stream < ABI_STREAMS; stream++)
        capture_stop_stream(capture, stream);
    sd_event_source_disable_unref(capture->on_samples);
    sd_event_source_disable_unref(capture->on_backlog);
    sd_event_source_disable_unref(capture->on_news);
    sd_event_source_disable_unref(capture->on_pause_over);
    sideband_free(capture->sideband);
    sampler_free(capture->sampler);
    g_free(capture);
}

Sampler *capture_sampler(Capture *capture)
{
    return capture->sampler;
}

unsigned capture_online_cpus(const Capture *capture)
{
    return capture->online_cpus;
}

/* Only an online CPU has a topology. */
static bool is_online(int cpu)
{
    char path[64];
    g_snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology", cpu);
    return access(path, F_OK) == 0;
}

static bool restart_cpu(Capture *capture, int cpu)
{
    capture_flush(capture);
    if (!sideband_open_cpu(capture->sideband, cpu))
        return false;
    for (unsigned index = 0; index < ABI_STREAMS; index++) {
        Stream *stream = &capture->streams[index];
        if (!stream->timers)
            continue;
        timer_close(&stream->timers[cpu]);
        if (!timer_open(capture, &stream->timers[cpu], cpu, index, stream->period_ns))
            g_warning("cannot sample CPU %d, which has come online: %s", cpu, g_strerror(errno));
    }
    ProcessEvent unheard = {.kind = PROCESS_EVENTS_LOST, .time_ns = clock_now_ns(CLOCK_MONOTONIC)};
    capture->handler.on_event(capture->handler.context, &unheard);
    return true;
}

void capture_follow_hotplug(Capture *capture)
{
    capture->online_cpus = 0;
    for (int cpu = 0; cpu < capture->cpus; cpu++)
        capture->online_cpus +=
            sideband_cpu_is_alive(capture->sideband, cpu) || (is_online(cpu) && restart_cpu(capture, cpu));
}

bool capture_foresees_replacement(Capture *capture, pid_t pid)
{
    return sideband_foresees_replacement(capture->sideband, pid);
}
