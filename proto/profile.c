#include "proto/profile.h"

#include "proto/sample_type.h"

#include <string.h>

#define STRING_BLOCK_SIZE 16384

static guint hash_labels(gconstpointer labels)
{
    guint hash = 0;
    for (const char *const *label = labels; *label; label++)
        hash = hash * 31 + g_str_hash(*label);
    return hash;
}

static gboolean equal_labels(gconstpointer a, gconstpointer b)
{
    return g_strv_equal(a, b);
}

const char *marker_name(Marker marker)
{
    static const char *const names[MARKER_COUNT] = {
        [MARKER_UNREGISTERED] = FRAME_NAME_UNREGISTERED,
        [MARKER_UNKNOWN] = FRAME_NAME_UNKNOWN,
        [MARKER_TRUNCATED] = FRAME_NAME_TRUNCATED,
        [MARKER_PRUNED] = FRAME_NAME_PRUNED,
    };
    return names[marker];
}

Profile *profile_new(void)
{
    Profile *profile = g_new0(Profile, 1);
    profile->coverage.gaps = g_array_new(FALSE, FALSE, sizeof(Period));
    profile->coverage.notes = g_ptr_array_new_with_free_func(g_free);
    profile->strings = g_string_chunk_new(STRING_BLOCK_SIZE);
    profile->label_sets = g_hash_table_new_full(hash_labels, equal_labels, (GDestroyNotify)g_strfreev, NULL);
    intern_init(&profile->frames, sizeof(FrameInfo), sizeof(FrameInfo));
    intern_init(&profile->stacks, sizeof(StackNode), sizeof(StackNode));
    intern_init(&profile->tags, sizeof(Tags), sizeof(Tags));
    intern_init(&profile->entries, sizeof(Entry), offsetof(Entry, self));
    intern(&profile->stacks, &(StackNode){.parent = STACK_ROOT, .frame = INTERN_ABSENT});
    intern(&profile->tags, &(Tags){0});
    return profile;
}

void profile_free(Profile *profile)
{
    if (!profile)
        return;
    g_array_unref(profile->coverage.gaps);
    g_ptr_array_unref(profile->coverage.notes);
    g_string_chunk_free(profile->strings);
    g_hash_table_unref(profile->label_sets);
    intern_clear(&profile->frames);
    intern_clear(&profile->stacks);
    intern_clear(&profile->tags);
    intern_clear(&profile->entries);
    g_free(profile);
}

const char *profile_intern_string(Profile *profile, const char *text)
{
    return text && *text ? g_string_chunk_insert_const(profile->strings, text) : NULL;
}

FrameId profile_intern_frame(Profile *profile, const FrameInfo *frame)
{
    FrameInfo key;
    memset(&key, 0, sizeof key); /* its padding is part of the key */
    key.name = profile_intern_string(profile, frame->name && *frame->name ? frame->name : FRAME_NAME_UNKNOWN);
    key.file = profile_intern_string(profile, frame->file);
    key.module = profile_intern_string(profile, frame->module);
    key.tier = profile_intern_string(profile, frame->tier);
    key.start_line = frame->start_line;
    key.line = frame->line;
    key.kind = frame->kind;
    key.flags = frame->flags;
    return intern(&profile->frames, &key);
}

FrameId profile_intern_marker(Profile *profile, const char *name)
{
    return profile_intern_frame(profile, &(FrameInfo){.name = name, .kind = FRAME_MARKER});
}

static const char *const *intern_labels(Profile *profile, const char *const *labels)
{
    if (!labels || !*labels)
        return NULL;
    GStrv known = g_hash_table_lookup(profile->label_sets, labels);
    if (!known) {
        known = g_strdupv((GStrv)labels);
        g_hash_table_add(profile->label_sets, known);
    }
    return (const char *const *)known;
}

TagsId profile_intern_tags(Profile *profile, const Tags *tags)
{
    Tags key = {
        .pid = tags->pid,
        .tid = tags->tid,
        .comm = profile_intern_string(profile, tags->comm),
        .thread = profile_intern_string(profile, tags->thread),
        .program = profile_intern_string(profile, tags->program),
        .service = profile_intern_string(profile, tags->service),
        .unit = profile_intern_string(profile, tags->unit),
        .container = profile_intern_string(profile, tags->container),
        .host = profile_intern_string(profile, tags->host),
        .labels = intern_labels(profile, tags->labels),
    };
    return intern(&profile->tags, &key);
}

/* Most nodes come right after their parent, as the rest of a new stack is added. Those are found by their
 * place and stay out of the index, which spares a cache miss for each. */
static bool follows_parent(const Profile *profile, StackNode node)
{
    return node.parent + 1 < profile->stacks.count &&
           memcmp(profile_stack(profile, node.parent + 1), &node, sizeof node) == 0;
}

StackId profile_push(Profile *profile, StackId parent, FrameId frame)
{
    StackNode node = {.parent = parent, .frame = frame};
    if (parent + 1 == profile->stacks.count)
        return intern_append(&profile->stacks, &node);
    return follows_parent(profile, node) ? parent + 1 : intern(&profile->stacks, &node);
}

bool profile_has_stack(const Profile *profile, StackId parent, FrameId frame)
{
    StackNode node = {.parent = parent, .frame = frame};
    return follows_parent(profile, node) || intern_find(&profile->stacks, &node) != INTERN_ABSENT;
}

void profile_add(Profile *profile, const Entry *entry)
{
    Entry key = *entry;
    key.detail = profile_intern_string(profile, entry->detail);
    uint32_t index = intern(&profile->entries, &key);
    Entry *sum = intern_at(&profile->entries, index);
    amount_add(&sum->self, key.self);
    amount_add(&sum->total, key.total);
}

void profile_add_gap(Profile *profile, int64_t since_ns, int64_t until_ns)
{
    Period gap = {since_ns, until_ns};
    if (since_ns < until_ns)
        g_array_append_val(profile->coverage.gaps, gap);
}

void profile_add_note(Profile *profile, const char *note)
{
    if (!g_ptr_array_find_with_equal_func(profile->coverage.notes, note, g_str_equal, NULL))
        g_ptr_array_add(profile->coverage.notes, g_strdup(note));
}

int64_t profile_step_start(const Profile *profile, int64_t time_ns)
{
    uint32_t first = 0;
    while (first < profile->entries.count && profile_entry(profile, first)->type != SAMPLE_CPU)
        first++;
    int64_t origin_ns =
        first < profile->entries.count ? profile_entry(profile, first)->time_ns : profile->coverage.since_ns;
    int64_t rest_ns = (time_ns - origin_ns) % profile->step_ns;
    return time_ns - (rest_ns < 0 ? rest_ns + profile->step_ns : rest_ns);
}

static FrameId copy_frame(void *profile, const FrameInfo *frame)
{
    return profile_intern_frame(profile, frame);
}

static StackId copy_node(void *profile, StackId parent, FrameId frame)
{
    return profile_push(profile, parent, frame);
}

StackCopier stack_copier_between(const Profile *from, Profile *to)
{
    return (StackCopier){.from = from, .map_frame = copy_frame, .push = copy_node, .context = to};
}

StackId stack_copier_copy(StackCopier *copier, StackId stack)
{
    const Profile *from = copier->from;
    if (!copier->path) {
        copier->path = g_array_new(FALSE, FALSE, sizeof(StackId));
        copier->frames = g_new0(uint32_t, from->frames.count);
        copier->stacks = g_new0(uint32_t, from->stacks.count);
        copier->stacks[STACK_ROOT] = STACK_ROOT + 1;
    }
    for (; !copier->stacks[stack]; stack = profile_stack(from, stack)->parent)
        g_array_append_val(copier->path, stack);
    StackId copy = copier->stacks[stack] - 1;
    for (guint i = copier->path->len; i-- > 0;) {
        stack = g_array_index(copier->path, StackId, i);
        FrameId frame = profile_stack(from, stack)->frame;
        if (!copier->frames[frame])
            copier->frames[frame] = copier->map_frame(copier->context, profile_frame(from, frame)) + 1;
        copy = copier->push(copier->context, copy, copier->frames[frame] - 1);
        copier->stacks[stack] = copy + 1;
    }
    g_array_set_size(copier->path, 0);
    return copy;
}

void stack_copier_clear(StackCopier *copier)
{
    g_clear_pointer(&copier->frames, g_free);
    g_clear_pointer(&copier->stacks, g_free);
    g_clear_pointer(&copier->path, g_array_unref);
}

void profile_unwind(const Profile *profile, StackId stack, GArray *frames)
{
    guint depth = 0;
    for (StackId node = stack; node != STACK_ROOT; node = profile_stack(profile, node)->parent)
        depth++;
    g_array_set_size(frames, depth);
    for (guint i = 0; i < depth; i++, stack = profile_stack(profile, stack)->parent)
        g_array_index(frames, FrameId, i) = profile_stack(profile, stack)->frame;
}

void profile_add_callees(const Profile *profile, Amount *sums)
{
    for (StackId node = profile->stacks.count - 1; node > STACK_ROOT; node--)
        amount_add(&sums[profile_stack(profile, node)->parent], sums[node]);
}

Amount *profile_sum_stacks(const Profile *profile, bool with_callees)
{
    Amount *sums = g_new0(Amount, profile->stacks.count);
    for (uint32_t i = 0; i < profile->entries.count; i++) {
        const Entry *entry = profile_entry(profile, i);
        if (entry->type == SAMPLE_CPU)
            amount_add(&sums[entry->stack], entry->self);
    }
    if (with_callees)
        profile_add_callees(profile, sums);
    return sums;
}

const char *tags_label(const Tags *tags, const char *key)
{
    size_t length = strlen(key);
    for (const char *const *label = tags->labels; label && *label; label++)
        if (strncmp(*label, key, length) == 0 && (*label)[length] == '=')
            return *label + length + 1;
    return NULL;
}

FrameInfo frame_function(const FrameInfo *frame)
{
    FrameInfo function = *frame;
    function.tier = NULL;
    function.line = 0;
    /* Whether its DWARF had been read yet must not split a native function. */
    if (frame->kind == FRAME_NATIVE) {
        function.file = NULL;
        function.start_line = 0;
    }
    function.flags &= ~(FRAME_INLINED | FRAME_APPROXIMATE);
    return function;
}

int frame_compare(const FrameInfo *a, const FrameInfo *b)
{
    return strcmp(a->name, b->name) ?: g_strcmp0(a->file, b->file) ?: COMPARE(a->start_line, b->start_line) ?: COMPARE(a->line, b->line) ?: g_strcmp0(a->tier, b->tier) ?: g_strcmp0(a->module, b->module);
}

void frame_append_label(GString *out, const FrameInfo *frame)
{
    g_string_append(out, frame->name);
    if (frame->kind == FRAME_KERNEL)
        g_string_append(out, "_[k]");
    else if (frame->kind == FRAME_SCRIPT && frame->file && frame->start_line)
        g_string_append_printf(out, " (%s:%u)", frame->file, frame->start_line);
    else if (frame->kind == FRAME_SCRIPT && frame->file)
        g_string_append_printf(out, " (%s)", frame->file);
    if (frame->tier)
        g_string_append_printf(out, " [%s]", frame->tier);
}

char *frame_label(const FrameInfo *frame)
{
    GString *label = g_string_new(NULL);
    frame_append_label(label, frame);
    return g_string_free(label, FALSE);
}
