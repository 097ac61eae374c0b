/* The BPF program: loading it, its maps, and its ring buffer. */
#pragma once

#include "bpf/walk/rules.h"
#include "daemon/capture/raw_sample.h"

#include <glib.h>
#include <stdint.h>

typedef struct Sampler Sampler;

/* Returns false to pause the reading after this sample. */
typedef bool (*SamplerReader)(void *context, const RawSample *sample);

/* The ring buffer is sized for `samples_per_second`. */
Sampler *sampler_new(int cpus, uint64_t samples_per_second, SamplerReader reader, void *context,
                     GError **error);
void sampler_free(Sampler *sampler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sampler, sampler_free)

/* Runs the program at each overflow of a perf event, and enables that. Returns the link's descriptor, or -1
 * with errno set. */
int sampler_attach(Sampler *sampler, int event, unsigned stream);

/* As sampler_attach, for a uprobe. Any thread may call it. */
int sampler_attach_probe(Sampler *sampler, int event, uint64_t cookie);
/* PROBE_METERS of them. */
struct probe_meter *sampler_meters(Sampler *sampler);

/* Readable when samples are urgent or the ring is filling. */
int sampler_fd(const Sampler *sampler);
/* Returns true if the ring is empty now, false if the reader paused. */
bool sampler_read(Sampler *sampler);

/* Sets its serial. False if the kernel's table is full; the process's samples then stay deferred. */
bool sampler_describe(Sampler *sampler, struct process_key key, struct process_description *description);
void sampler_forget(Sampler *sampler, struct process_key key);

struct rule_cache *sampler_rules(Sampler *sampler);
/* A KernelLookup, whose context is the sampler. */
const char *sampler_name_kernel_address(void *context, uint64_t address);
/* How many samples found the ring full since the last call. */
uint64_t sampler_take_lost(Sampler *sampler, unsigned stream);
/* Starts the set of sighted identities afresh if it has grown too full to tell new ones. */
void sampler_age_sightings(Sampler *sampler);
/* The kernel memory behind the maps and programs. */
uint64_t sampler_map_bytes(const Sampler *sampler);
