#include "daemon/profiler/subject.h"

#include "daemon/model/clock.h"

#include <string.h>

#define PATIENCE 200
/* A JIT's code lies scattered over one reservation; gaps up to this size are taken to be part of it. */
#define LARGEST_GAP (256 * 1024 * 1024)
/* A failed walk outweighs this many good ones; this many failures more, and the guessing stops. */
#define FAILURE_WEIGHT 4
#define MAX_FAILURES 8

Subject *subject_new(const SubjectWorld *world, Process *process, Subject *parent, uint64_t forked_ns)
{
    Subject *subject = g_new0(Subject, 1);
    subject->world = world;
    subject->process = process;
    subject->perf_map = -1;
    subject->is_stale = true;
    subject->regions = g_array_new(FALSE, FALSE, sizeof(struct walk_region));
    subject->jit = parent ? jit_symbols_fork(parent->jit, process->target, process->program_started_ns,
                                             (JitMoment){forked_ns, -1})
                          : jit_symbols_new(world->frames, process->target, process->program_started_ns);
    process->watcher = subject;
    return subject;
}

static struct process_key key_of(const Subject *subject)
{
    return (struct process_key){subject->process->pid, subject->image};
}

void subject_reset_runtime(Subject *subject)
{
    if (subject->runtime)
        subject->runtime->class->destroy(subject->runtime);
    subject->runtime = NULL;
    g_clear_pointer(&subject->runtime_problem, g_free);
    subject->runtime_state = RUNTIME_STARTING;
    subject->described = (struct walk_runtime){0};
    subject->described_ns = 0;
    subject->patience = PATIENCE;
    subject->is_stale = true;
}

void subject_free(Subject *subject)
{
    probe_set_free(subject->probes);
    if (subject->version)
        sampler_forget(subject->world->sampler, key_of(subject));
    subject_reset_runtime(subject);
    if (subject->home.binary)
        binary_unref(subject->home.binary);
    jit_symbols_free(subject->jit);
    g_array_unref(subject->regions);
    g_free(subject);
}

/* V8 maps a piece of its own file a second time, near its generated code, and often at a lower address. */
static bool is_second_view(const Maps *maps, const MappedFile *file)
{
    for (guint i = 0; i < maps->mappings->len; i++) {
        const MappedFile *other = &maps_at(maps, i)->file;
        uint64_t size = other->end - other->start;
        if (other->inode == file->inode && other->device == file->device && size > file->end - file->start &&
            file->offset - other->offset < size)
            return true;
    }
    return false;
}

/* The first runtime found has the process, unless a later one has a reader and it has none. */
static void consider_runtime(Subject *subject, const Mapping *mapping)
{
    const RuntimeClass *class = runtime_class_of(mapping->binary);
    if (!class || (subject->runtime_class && (subject->runtime_class->create || !class->create)) ||
        is_second_view(&subject->process->maps, &mapping->file))
        return;
    subject_reset_runtime(subject);
    if (subject->home.binary)
        binary_unref(subject->home.binary);
    Target *target = subject->process->target;
    subject->runtime_class = class;
    subject->home = (RuntimeHome){subject->world->frames, target, target_memory(target),
                                  binary_ref(mapping->binary), mapping->bias};
    subject->registration_is_settled = false;
}

static void open_mapping(Subject *subject, Mapping *mapping)
{
    if (mapping->kind == MAPPING_UNOPENED && jit_is_dump_path(mapping->file.path)) {
        jit_symbols_add_dump(subject->jit, &mapping->file);
        mapping->kind = MAPPING_GONE;
    } else if (mapping->kind == MAPPING_UNOPENED) {
        mapping_open(mapping, subject->world->binaries, subject->process->target);
    }
    if (mapping->kind == MAPPING_BINARY)
        consider_runtime(subject, mapping);
}

void subject_open_mappings(Subject *subject)
{
    const Maps *maps = &subject->process->maps;
    subject->is_open = subject->is_stale = true;
    subject->registration_is_settled = false;
    for (guint i = 0; i < maps->mappings->len; i++)
        open_mapping(subject, maps_at(maps, i));
}

bool subject_add_mapping(Subject *subject, Mapping *mapping)
{
    if (!subject->is_open)
        return false;
    open_mapping(subject, mapping);
    uint32_t file = mapping->binary ? binary_id(mapping->binary) : 0;
    for (guint i = 0; i < subject->regions->len; i++) {
        const struct walk_region *region = &g_array_index(subject->regions, struct walk_region, i);
        bool is_same = region->file == file && region->bias == mapping->bias && mapping->kind != MAPPING_GONE;
        if (!is_same && region->start < mapping->file.end && mapping->file.start < region->end) {
            mapping->valid_from = subject->process->maps.valid_from = subject->version + 1;
            subject->is_stale = true;
            return true;
        }
    }
    return false;
}

static bool is_waiting_for_runtime(const Subject *subject)
{
    return subject->runtime && subject->runtime_state == RUNTIME_STARTING && subject->patience > 0;
}

void subject_follow_runtime(Subject *subject, uint64_t time_ns)
{
    const RuntimeClass *class = subject->runtime_class;
    /* The first look may have come while the library was being loaded, and its data was not in place. */
    if (subject->runtime_state == RUNTIME_UNSUPPORTED && subject->runtime && !subject->had_second_look &&
        time_ns > subject->described_ns + CLOCK_SECOND) {
        subject->had_second_look = true;
        subject_reset_runtime(subject);
    }
    if (!class || !class->create || !subject->world->introspect ||
        subject->runtime_state == RUNTIME_UNSUPPORTED)
        return;
    bool was_waiting = is_waiting_for_runtime(subject);
    if (subject->runtime && !was_waiting && time_ns < subject->described_ns + CLOCK_SECOND)
        return;
    if (!subject->runtime && !(subject->runtime = class->create(&subject->home))) {
        subject->runtime_state = RUNTIME_UNSUPPORTED;
        return;
    }

    g_autoptr(GError) error = NULL;
    struct walk_runtime described = {0};
    RuntimeState state = class->describe(subject->runtime, &described, &error);
    subject->described_ns = time_ns;
    subject->patience -= subject->patience > 0;
    /* A process that has just exited cannot be read; the samples that it left can still be named. */
    if (subject->runtime_state == RUNTIME_READY && state == RUNTIME_STARTING)
        return;
    subject->had_second_look |= state == RUNTIME_READY;
    g_free(subject->runtime_problem);
    subject->runtime_state = state;
    subject->runtime_problem = error ? g_strdup(error->message) : NULL;
    if (state != RUNTIME_READY)
        described = (struct walk_runtime){0};
    if (memcmp(&described, &subject->described, sizeof described) != 0) {
        subject->described = described;
        subject->is_stale = true;
    }
    subject->is_stale |= was_waiting != is_waiting_for_runtime(subject);
}

Runtime *subject_reader(const Subject *subject)
{
    return subject->runtime_state == RUNTIME_READY ? subject->runtime : NULL;
}

bool subject_jit_code(Subject *subject, uint64_t address, JitMoment moment, JitCode *code)
{
    int perf_map = jit_symbols_find_map(subject->jit, moment.time_ns);
    subject->is_stale |= perf_map != subject->perf_map;
    subject->perf_map = perf_map;
    subject->met_generated_code = true;
    return jit_symbols_at(subject->jit, address, moment, code);
}

/* Some JITs use fp as an ordinary register. When guesses keep failing, the daemon takes over their frames;
 * when its own walks keep failing too, the kernel has them back. Each change makes the next one harder. */
void subject_count_walk(Subject *subject, bool whole)
{
    if (subject->runtime && subject->runtime_class->unwinds_its_code)
        return;
    if (!whole)
        subject->walk_balance += FAILURE_WEIGHT;
    else if (subject->walk_balance > 0)
        subject->walk_balance--;
    if (subject->walk_balance < (uint64_t)FAILURE_WEIGHT * MAX_FAILURES << subject->walk_changes / 2)
        return;
    subject->irregular = !subject->irregular;
    subject->walk_changes++;
    subject->walk_balance = 0;
    subject->is_stale = true;
}

/* The region that starts with mapping `*index`, which is moved past it. Returns whether a walk needed it. */
static bool next_region(const Maps *maps, guint *index, struct walk_region *region)
{
    const Mapping *first = maps_at(maps, (*index)++);
    *region = (struct walk_region){first->file.start, first->file.end, first->bias,
                                   first->binary ? binary_id(first->binary) : 0, 0};
    bool needed = first->needed;
    for (; first->kind == MAPPING_GENERATED && *index < maps->mappings->len; ++*index) {
        const Mapping *next = maps_at(maps, *index);
        if (next->kind != MAPPING_GENERATED || next->file.start - region->end > LARGEST_GAP)
            break;
        region->end = next->file.end;
        needed |= next->needed;
    }
    return needed;
}

/* With more regions than the kernel holds, all are dropped, and those still in use come back. */
static void collect_regions(Maps *maps, GArray *regions)
{
    g_array_set_size(regions, 0);
    struct walk_region region;
    for (guint i = 0; i < maps->mappings->len;)
        if (next_region(maps, &i, &region))
            g_array_append_val(regions, region);
    if (regions->len > WALK_MAX_REGIONS) {
        g_array_set_size(regions, 0);
        for (guint i = 0; i < maps->mappings->len; i++)
            maps_at(maps, i)->needed = false;
    }
    maps->needs_changed = false;
}

void subject_publish(Subject *subject)
{
    Process *process = subject->process;
    if (!subject->image || !(subject->is_stale || process->maps.needs_changed))
        return;
    collect_regions(&process->maps, subject->regions);
    struct process_description description = {
        .streams = process->recorded | (uint32_t)subject->registered << ABI_STREAM_HISTORY,
        .version = ++subject->version,
        .perf_map = subject->perf_map,
        .irregular = subject->irregular,
        .impatient = !subject->is_open || is_waiting_for_runtime(subject),
        .runtime = subject->described,
        .region_count = subject->regions->len,
    };
    if (subject->probes)
        probe_set_addresses(subject->probes, description.probed);
    if (subject->regions->len > 0)
        memcpy(description.regions, subject->regions->data,
               subject->regions->len * sizeof *description.regions);
    sampler_describe(subject->world->sampler, key_of(subject), &description);
    subject->is_stale = false;
}
