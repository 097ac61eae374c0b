/* Turns the samples of one recording into a profile. */
#pragma once

#include "daemon/profiler/profiler.h"
#include "proto/profile.h"

typedef struct Recorder Recorder;

Recorder *recorder_new(Profiler *profiler, const RecordingSettings *settings, unsigned cpus, GError **error);
void recorder_free(Recorder *recorder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recorder, recorder_free)

/* Call after each frame_table_sweep(). */
void recorder_forget_frames(Recorder *recorder);
uint64_t recorder_samples(const Recorder *recorder);
/* Stops sampling. Call once; the caller owns the profile. */
Profile *recorder_finish(Recorder *recorder);
