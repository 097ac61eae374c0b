/* Collects a recording, a sample at a time. It loses nothing but the exact times of CPU samples. */
#pragma once

#include "proto/profile.h"

/* Past this many stack nodes and entries, a sample is counted under [pruned]. */
#define BUILDER_MAX_RECORDS (4u << 20)

typedef struct ProfileBuilder ProfileBuilder;

typedef struct {
    unsigned type; /* SampleType */
    int64_t time_ns;
    Amount amount;
    const char *detail;
    const Tags *tags;
    /* Leaf first. Frames are remembered by address: see profile_builder_forget_frames(). */
    const FrameInfo *const *frames;
    uint32_t depth;
} BuilderSample;

ProfileBuilder *profile_builder_new(int64_t since_ns, uint32_t hz, uint32_t cpus);
void profile_builder_free(ProfileBuilder *builder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProfileBuilder, profile_builder_free)

void profile_builder_add(ProfileBuilder *builder, const BuilderSample *sample);
void profile_builder_lose(ProfileBuilder *builder, uint64_t count);
/* Call between the freeing of any frame that was added and the next sample. */
void profile_builder_forget_frames(ProfileBuilder *builder);
/* CPU samples so far. */
uint64_t profile_builder_samples(const ProfileBuilder *builder);
/* Call once; the caller owns the profile. */
Profile *profile_builder_finish(ProfileBuilder *builder, int64_t until_ns);
