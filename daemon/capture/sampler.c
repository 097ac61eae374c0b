#include "daemon/capture/sampler.h"

#include "bpf/sampler.skel.h"
#include "daemon/capture/ring.h"
#include "proto/error.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define KERNEL_LOCKDOWN "/sys/kernel/security/lockdown"
/* The ring holds a quarter of a second of deep stacks. */
#define RING_BYTES_PER_HZ 1024
#define SMALLEST_RING (2 * 1024 * 1024)
#define LARGEST_RING (64 * 1024 * 1024)
#define MAX_RULE_DOUBLINGS 3
/* One bit in 32 set: as many new identities pass for old ones. */
#define MAX_SIGHTINGS (sizeof((struct sampler_bpf__bss *)0)->sightings / 4)

struct Sampler {
    /* libbpf's object holds half a megabyte of instructions and types, so these outlive it. */
    GArray *descriptors;
    int on_tick, on_probe, name_kernel_address; /* programs */
    int ring_map, process_map;
    struct sampler_bpf__bss *shared;
    struct rule_cache rules;

    Ring *ring;
    SamplerReader reader;
    void *context;
    uint64_t descriptions;
};

G_GNUC_PRINTF(2, 0)
static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    if (level == LIBBPF_WARN)
        g_logv(G_LOG_DOMAIN, G_LOG_LEVEL_DEBUG, format, arguments);
    return 0;
}

static bool explain_failure(GError **error)
{
    int cause = errno;
    if (access(KERNEL_BTF, R_OK) != 0)
        return error_set(error,
                         "this kernel has no BTF (" KERNEL_BTF " is missing); profd needs Linux 6.1 or "
                         "later, built with CONFIG_DEBUG_INFO_BTF");
    g_autofree char *lockdown = NULL;
    if (g_file_get_contents(KERNEL_LOCKDOWN, &lockdown, NULL, NULL) && strstr(lockdown, "[confidentiality]"))
        return error_set(error, "this kernel's lockdown forbids profilers; boot it with lockdown=integrity");
    if (cause == EPERM)
        return error_set(error,
                         "cannot load the BPF program: permission denied; run profd as root, or through "
                         "its systemd unit");
    return error_set(error,
                     "the kernel refused the BPF program: %s; profd needs Linux 6.1 or later with "
                     "CONFIG_BPF_EVENTS (G_MESSAGES_DEBUG=all shows the verifier's log)",
                     g_strerror(cause));
}

static int keep(Sampler *sampler, int descriptor)
{
    int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    g_array_append_val(sampler->descriptors, copy);
    return copy;
}

static void *share(const struct bpf_map *map, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static size_t rules_size(const Sampler *sampler)
{
    return sizeof(struct rule_bucket) << sampler->rules.bits;
}

static bool take_over(Sampler *sampler, const struct sampler_bpf *bpf)
{
    struct bpf_map *map;
    bpf_object__for_each_map (map, bpf->obj) {
        int copy = keep(sampler, bpf_map__fd(map));
        if (map == bpf->maps.ring)
            sampler->ring_map = copy;
        else if (map == bpf->maps.processes)
            sampler->process_map = copy;
    }
    sampler->on_tick = keep(sampler, bpf_program__fd(bpf->progs.on_tick));
    sampler->on_probe = keep(sampler, bpf_program__fd(bpf->progs.on_probe));
    sampler->name_kernel_address = keep(sampler, bpf_program__fd(bpf->progs.name_kernel_address));
    sampler->shared = share(bpf->maps.bss, sizeof *sampler->shared);
    sampler->rules.buckets = share(bpf->maps.rules, rules_size(sampler));
    return sampler->shared && sampler->rules.buckets && sampler->name_kernel_address >= 0;
}

static bool load(Sampler *sampler, struct sampler_bpf *bpf, int cpus, uint64_t samples_per_second)
{
    uint64_t ring_size = SMALLEST_RING;
    while (ring_size < MIN(samples_per_second * RING_BYTES_PER_HZ, LARGEST_RING))
        ring_size *= 2;
    bpf->rodata->ring_size = ring_size;
    /* A larger machine runs more programs: the cache doubles at 4, 16 and 64 CPUs. */
    sampler->rules.bits = bpf->rodata->rule_bucket_bits =
        RULE_FEWEST_BUCKET_BITS + MIN((g_bit_storage(get_nprocs()) - 1) / 2, MAX_RULE_DOUBLINGS);
    bpf_map__set_value_size(bpf->maps.rules, rules_size(sampler));
    bpf_map__set_max_entries(bpf->maps.ring, ring_size);
    bpf_map__set_max_entries(bpf->maps.workspaces, cpus);
    bpf_map__set_max_entries(bpf->maps.probe_workspaces, cpus + PROBE_WORKSPACE_TRIES - 1);

    LIBBPF_OPTS(bpf_test_run_opts, once);
    if (sampler_bpf__load(bpf) != 0 ||
        bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.introduce), &once) != 0 || !take_over(sampler, bpf))
        return false;
    sampler->ring = ring_new(sampler->ring_map, ring_size);
    return sampler->ring != NULL;
}

Sampler *sampler_new(int cpus, uint64_t samples_per_second, SamplerReader reader, void *context,
                     GError **error)
{
    g_autoptr(Sampler) sampler = g_new0(Sampler, 1);
    sampler->descriptors = g_array_new(FALSE, FALSE, sizeof(int));
    sampler->reader = reader;
    sampler->context = context;
    libbpf_set_print(log_libbpf);
    struct sampler_bpf *bpf = sampler_bpf__open();
    bool is_loaded = (bpf && load(sampler, bpf, cpus, samples_per_second)) || explain_failure(error);
    sampler_bpf__destroy(bpf);
    return is_loaded ? g_steal_pointer(&sampler) : NULL;
}

void sampler_free(Sampler *sampler)
{
    if (!sampler)
        return;
    ring_free(sampler->ring);
    if (sampler->shared)
        munmap(sampler->shared, sizeof *sampler->shared);
    if (sampler->rules.buckets)
        munmap(sampler->rules.buckets, rules_size(sampler));
    for (guint i = 0; i < sampler->descriptors->len; i++)
        close(g_array_index(sampler->descriptors, int, i));
    g_array_unref(sampler->descriptors);
    g_free(sampler);
}

static int attach(int program, int event, uint64_t cookie)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
    int link = bpf_link_create(program, event, BPF_PERF_EVENT, &options);
    if (link < 0)
        return -1;
    ioctl(event, PERF_EVENT_IOC_ENABLE, 0);
    return link;
}

int sampler_attach(Sampler *sampler, int event, unsigned stream)
{
    return attach(sampler->on_tick, event, stream);
}

int sampler_attach_probe(Sampler *sampler, int event, uint64_t cookie)
{
    return attach(sampler->on_probe, event, cookie);
}

struct probe_meter *sampler_meters(Sampler *sampler)
{
    return sampler->shared->meters;
}

int sampler_fd(const Sampler *sampler)
{
    return sampler->ring_map;
}

bool sampler_read(Sampler *sampler)
{
    __atomic_store_n(&sampler->shared->wake_due_ns, 0, __ATOMIC_RELAXED);
    bool emptied = true;
    size_t size = 0;
    for (const void *bytes; emptied && (bytes = ring_peek(sampler->ring, &size));
         ring_advance(sampler->ring)) {
        RawSample sample;
        emptied = !raw_sample_parse(&sample, bytes, size) || sampler->reader(sampler->context, &sample);
    }
    /* Not before: epoll drops the wake-up of a sample that has been read meanwhile. */
    __atomic_store_n(&sampler->shared->wake_sent, 0, __ATOMIC_SEQ_CST);
    return emptied;
}

bool sampler_describe(Sampler *sampler, struct process_key key, struct process_description *description)
{
    description->serial = walk_mix(++sampler->descriptions);
    return bpf_map_update_elem(sampler->process_map, &key, description, BPF_ANY) == 0;
}

void sampler_forget(Sampler *sampler, struct process_key key)
{
    bpf_map_delete_elem(sampler->process_map, &key);
}

struct rule_cache *sampler_rules(Sampler *sampler)
{
    return &sampler->rules;
}

const char *sampler_name_kernel_address(void *context, uint64_t address)
{
    const Sampler *sampler = context;
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof address);
    bool is_named = bpf_prog_test_run_opts(sampler->name_kernel_address, &run) == 0 && run.retval == 0;
    return is_named ? sampler->shared->kernel_name : "";
}

uint64_t sampler_take_lost(Sampler *sampler, unsigned stream)
{
    __u64 *lost = &sampler->shared->lost[stream];
    return *lost ? __atomic_exchange_n(lost, 0, __ATOMIC_RELAXED) : 0;
}

void sampler_age_sightings(Sampler *sampler)
{
    struct sampler_bpf__bss *shared = sampler->shared;
    if (shared->sighting_count < MAX_SIGHTINGS)
        return;
    memset(shared->sightings, 0, sizeof shared->sightings);
    shared->sighting_count = 0;
}

uint64_t sampler_map_bytes(const Sampler *sampler)
{
    static const char field[] = "memlock:";
    uint64_t total = 0;
    for (guint i = 0; i < sampler->descriptors->len; i++) {
        g_autofree char *path =
            g_strdup_printf("/proc/self/fdinfo/%d", g_array_index(sampler->descriptors, int, i));
        g_autofree char *text = NULL;
        const char *line = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, field) : NULL;
        total += line ? g_ascii_strtoull(line + strlen(field), NULL, 10) : 0;
    }
    return total;
}
