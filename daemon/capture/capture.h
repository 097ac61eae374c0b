/* Samples and process events from every CPU, handed on in the order in which they happened. */
#pragma once

#include "daemon/capture/sampler.h"
#include "daemon/process/event.h"

#include <systemd/sd-event.h>

typedef struct Capture Capture;

typedef struct {
    /* Returns true if the kernel had to be told at once, so that the next event may be as pressing. */
    bool (*on_event)(void *context, const ProcessEvent *event);
    void (*on_sample)(void *context, const RawSample *sample);
    void *context;
} CaptureHandler;

/* Listens for events; no stream runs yet. `hz` sizes the buffer. */
Capture *capture_new(sd_event *loop, unsigned hz, CaptureHandler handler, GError **error);
void capture_free(Capture *capture);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Capture, capture_free)

Sampler *capture_sampler(Capture *capture);
unsigned capture_online_cpus(const Capture *capture);

/* Starts a stream's timers, or replaces them. On failure it stays as it was. */
bool capture_start_stream(Capture *capture, unsigned stream, uint64_t period_ns, GError **error);
void capture_stop_stream(Capture *capture, unsigned stream);

/* Hands on everything that has happened so far. */
void capture_flush(Capture *capture);
/* Starts over on each CPU that has come online since the last call. */
void capture_follow_hotplug(Capture *capture);

/* Has this PID gone to another program, by events that have not been handed on yet? What /proc says of it
 * is then no longer true of the samples in hand. Not to be called from `on_event`. */
bool capture_foresees_replacement(Capture *capture, pid_t pid);
