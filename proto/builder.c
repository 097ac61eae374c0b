#include "proto/builder.h"

#include "proto/sample_type.h"

/* CPU samples are kept in steps of time, which lengthen whenever the entries pile up. */
#define FIRST_STEP_NS (NS_PER_SECOND / 10)
#define LAST_STEP_NS NS_PER_HOUR
#define STEP_GROWTH 10
#define ENTRIES_BEFORE_COARSENING (1u << 17)

typedef struct {
    const FrameInfo *address;
    uint64_t id; /* + 1 */
} KnownFrame;

struct ProfileBuilder {
    Profile *profile;
    InternTable known_frames;
    uint32_t coarsen_at;
};

ProfileBuilder *profile_builder_new(int64_t since_ns, uint32_t hz, uint32_t cpus)
{
    ProfileBuilder *builder = g_new0(ProfileBuilder, 1);
    builder->profile = profile_new();
    builder->profile->step_ns = FIRST_STEP_NS;
    builder->profile->coverage.since_ns = since_ns;
    builder->profile->coverage.hz = hz;
    builder->profile->coverage.cpus = cpus;
    builder->coarsen_at = ENTRIES_BEFORE_COARSENING;
    profile_builder_forget_frames(builder);
    return builder;
}

void profile_builder_free(ProfileBuilder *builder)
{
    if (!builder)
        return;
    profile_free(builder->profile);
    intern_clear(&builder->known_frames);
    g_free(builder);
}

void profile_builder_forget_frames(ProfileBuilder *builder)
{
    intern_clear(&builder->known_frames);
    intern_init(&builder->known_frames, sizeof(KnownFrame), offsetof(KnownFrame, id));
}

static void add_in_step(Profile *profile, Entry entry)
{
    int64_t offset = MAX(entry.time_ns - profile->coverage.since_ns, 0);
    if (entry.type == SAMPLE_CPU)
        entry.time_ns = profile->coverage.since_ns + offset - offset % profile->step_ns;
    profile_add(profile, &entry);
}

static void coarsen(ProfileBuilder *builder)
{
    Profile *profile = builder->profile;
    InternTable fine = profile->entries;
    intern_init(&profile->entries, fine.record_size, fine.key_size);
    profile->step_ns *= STEP_GROWTH;
    for (uint32_t i = 0; i < fine.count; i++)
        add_in_step(profile, *(const Entry *)intern_at(&fine, i));
    intern_clear(&fine);
    builder->coarsen_at = MAX(builder->coarsen_at, 2 * profile->entries.count);
}

/* A builder that is full follows the stacks that it knows, and says [pruned] where a sample leaves them. */
static StackId intern_stack(ProfileBuilder *builder, const BuilderSample *sample, bool full)
{
    Profile *profile = builder->profile;
    StackId stack = STACK_ROOT;
    for (uint32_t i = sample->depth; i-- > 0;) {
        uint32_t index = intern(&builder->known_frames, &sample->frames[i]);
        KnownFrame *known = intern_at(&builder->known_frames, index);
        if (!known->id)
            known->id = profile_intern_frame(profile, known->address) + 1;
        if (full && !profile_has_stack(profile, stack, known->id - 1))
            return profile_push(profile, stack, profile_intern_marker(profile, FRAME_NAME_PRUNED));
        stack = profile_push(profile, stack, known->id - 1);
    }
    return stack;
}

void profile_builder_add(ProfileBuilder *builder, const BuilderSample *sample)
{
    Profile *profile = builder->profile;
    bool full = profile->stacks.count + profile->entries.count >= BUILDER_MAX_RECORDS;
    Entry entry = {
        .stack = intern_stack(builder, sample, full),
        .tags = profile_intern_tags(profile, sample->tags),
        .time_ns = full ? profile->coverage.since_ns : sample->time_ns,
        .detail = sample->detail,
        .type = sample->type,
        .self = sample->amount,
    };
    if (full)
        profile_add_note(profile, "the recording grew too large: later samples have lost their times, and "
                                  "new stacks end in [pruned]; record for less time, or lower --hz");
    if (sample->type != SAMPLE_CPU && sample->amount.count > 1)
        profile_add_note(profile, NOTE_ESTIMATES);
    add_in_step(profile, entry);
    if (sample->type == SAMPLE_CPU)
        amount_add(&profile->coverage.selected, sample->amount);
    if (profile->entries.count >= builder->coarsen_at && profile->step_ns * STEP_GROWTH <= LAST_STEP_NS)
        coarsen(builder);
}

void profile_builder_lose(ProfileBuilder *builder, uint64_t count)
{
    builder->profile->coverage.lost += count;
}

uint64_t profile_builder_samples(const ProfileBuilder *builder)
{
    return builder->profile->coverage.selected.count;
}

Profile *profile_builder_finish(ProfileBuilder *builder, int64_t until_ns)
{
    Coverage *coverage = &builder->profile->coverage;
    coverage->until_ns = MAX(until_ns, coverage->since_ns);
    coverage->resolution_ns = builder->profile->step_ns;
    coverage->focused = coverage->selected;
    return g_steal_pointer(&builder->profile);
}
