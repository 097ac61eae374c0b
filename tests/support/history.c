#include "tests/support/history.h"

#include "proto/reducer.h"
#include "tests/support/unit.h"

#include <glib/gstdio.h>
#include <inttypes.h>

#define ANSWER_DEADLINE_US (120 * G_USEC_PER_SEC)

History *history_new_in(const char *parent)
{
    History *history = g_new0(History, 1);
    history->directory = g_mkdtemp(g_build_filename(parent, "profd-history-XXXXXX", NULL));
    if (!history->directory || sd_event_new(&history->loop) < 0)
        g_error("cannot set up a history");
    history->frames = frame_table_new();
    history->settings = (StoreSettings){7 * NS_PER_DAY, 1 << 30, HISTORY_HZ, 4};
    history->now_ns = HISTORY_START_NS;
    return history;
}

History *history_new(void)
{
    return history_new_in("/dev/shm");
}

void history_free(History *history)
{
    history_close(history);
    g_autoptr(GDir) files = g_dir_open(history->directory, 0, NULL);
    for (const char *name; files && (name = g_dir_read_name(files));) {
        g_autofree char *path = g_build_filename(history->directory, name, NULL);
        g_unlink(path);
    }
    g_rmdir(history->directory);
    g_free(history->directory);
    sd_event_unref(history->loop);
    frame_table_free(history->frames);
    profile_free(history->truth);
    g_free(history);
}

void history_open(History *history)
{
    g_autoptr(GError) error = NULL;
    history->store =
        store_open(history->loop, history->directory, &history->settings, history->now_ns, &error);
    g_assert_no_error(error);
}

History *history_open_with_truth(void)
{
    History *history = history_new();
    history->truth = profile_new();
    history_open(history);
    return history;
}

void history_close(History *history)
{
    if (history->store)
        store_tick(history->store, history->now_ns);
    g_clear_pointer(&history->store, store_close);
}

char *history_path(const History *history)
{
    return g_build_filename(history->directory, DB_FILE_NAME, NULL);
}

Origin *history_origin(int32_t pid, const char *comm)
{
    Origin *origin = origin_new(pid, HISTORY_START_NS);
    origin->comm = g_strdup(comm);
    origin->program = g_strconcat("/srv/", comm, NULL);
    origin->service = g_strdup(comm);
    origin->unit = g_strconcat(comm, ".service", NULL);
    origin->labels = g_strsplit(pid % 2 ? "parity=odd" : "parity=even", ",", -1);
    return origin;
}

static void add_to_truth(Profile *truth, const Sample *sample)
{
    const Origin *origin = sample->origin;
    Tags tags = {
        origin->pid,     sample->tid,  origin->comm,      sample->thread, origin->program,
        origin->service, origin->unit, origin->container, NULL,           (const char **)origin->labels};
    Entry entry = {.tags = profile_intern_tags(truth, &tags),
                   .time_ns = sample->time_ns,
                   .detail = sample->detail,
                   .type = sample->type,
                   .self = {sample->count, sample->weight_ns}};
    for (uint32_t i = sample->depth; i-- > 0;)
        entry.stack = profile_push(truth, entry.stack, profile_intern_frame(truth, &sample->frames[i]->info));
    truth->step_ns = QUERY_EXACT_TIMES;
    profile_add(truth, &entry);
}

void history_add(History *history, Sample sample)
{
    sample.time_ns = history->now_ns;
    sample.count = sample.count ?: 1;
    sample.tid = sample.tid ?: sample.origin->pid;
    sample.thread = sample.thread ?: sample.origin->comm;
    if (sample.type == SAMPLE_CPU)
        sample.weight_ns = sample.count * (NS_PER_SECOND / history->settings.hz);
    SampleSink sink = store_sink(history->store);
    sink.add(sink.context, &sample);
    if (history->truth)
        add_to_truth(history->truth, &sample);
}

void history_add_stack(History *history, Sample sample, const char *stack)
{
    g_auto(GStrv) names = g_strsplit(stack, ";", -1);
    sample.depth = g_strv_length(names);
    g_autofree Frame **frames = g_new(Frame *, sample.depth);
    for (uint32_t i = 0; i < sample.depth; i++)
        frames[i] = frame_table_intern(history->frames, &(FrameInfo){.name = names[sample.depth - 1 - i]});
    sample.frames = frames;
    history_add(history, sample);
}

void history_burn(History *history, int64_t duration_ns, const char *stack)
{
    g_autoptr(Origin) origin = history_origin(7, "burner");
    int64_t period = NS_PER_SECOND / history->settings.hz;
    for (int64_t i = 0; i < duration_ns / period; i++) {
        history_add_stack(history, (Sample){.origin = origin}, stack);
        history_wait(history, period);
    }
}

void history_wait(History *history, int64_t duration_ns)
{
    for (int64_t end = history->now_ns + duration_ns; history->now_ns < end;) {
        int64_t next = time_floor(history->now_ns, HISTORY_WINDOW_NS) + HISTORY_WINDOW_NS;
        history->now_ns = MIN(end, next);
        store_tick(history->store, history->now_ns);
        if (history->now_ns == next)
            store_settle(history->store);
    }
}

typedef struct {
    bool done;
    Profile *profile;
    GError **error;
} Reply;

static void on_answer(void *context, Profile *profile, const GError *error)
{
    Reply *reply = context;
    reply->done = true;
    reply->profile = profile;
    if (error)
        g_propagate_error(reply->error, g_error_copy(error));
}

Profile *history_try_ask(History *history, Query query, GError **error)
{
    Reply reply = {.error = error};
    store_tick(history->store, history->now_ns);
    store_query(history->store, &query, on_answer, &reply);
    while (!reply.done)
        if (sd_event_run(history->loop, ANSWER_DEADLINE_US) <= 0)
            g_error("the store does not answer");
    return reply.profile;
}

Profile *history_ask(History *history, Query query)
{
    g_autoptr(GError) error = NULL;
    Profile *profile = history_try_ask(history, query, &error);
    g_assert_no_error(error);
    return profile;
}

uint64_t history_count(History *history, int64_t since_ns, int64_t until_ns)
{
    g_autoptr(Profile) profile =
        history_ask(history, (Query){.since_ns = since_ns, .until_ns = until_ns, .group = GROUP_SERVICE});
    return profile->coverage.selected.count;
}

static char *describe_entry(const Profile *profile, const Entry *entry)
{
    GString *line = g_string_new(NULL);
    for (StackId stack = entry->stack; stack != STACK_ROOT; stack = profile_stack(profile, stack)->parent) {
        const FrameInfo *frame = profile_leaf(profile, stack);
        frame_append_label(line, frame);
        g_string_append_printf(line, " %s line %u flags %u < ", frame->module ?: "", frame->line,
                               frame->flags);
    }
    const Tags *tags = profile_tags(profile, entry->tags);
    g_string_append_printf(line, "%d/%d", tags->pid, tags->tid);
    const char *strings[] = {tags->comm, tags->thread,    tags->program, tags->service,
                             tags->unit, tags->container, entry->detail, tags->labels ? *tags->labels : NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        g_string_append_printf(line, " %s", strings[i] ?: "-");
    g_string_append_printf(
        line, " type %" PRIu64 " at %" PRId64 " self %" PRIu64 "/%" PRIu64 " total %" PRIu64 "/%" PRIu64,
        entry->type, entry->time_ns, entry->self.count, entry->self.weight_ns, entry->total.count,
        entry->total.weight_ns);
    return g_string_free(line, FALSE);
}

static int compare_lines(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* Equal for equal profiles. */
static char *profile_dump(const Profile *profile)
{
    g_auto(GStrv) lines = g_new0(char *, profile->entries.count + 1);
    for (uint32_t i = 0; i < profile->entries.count; i++)
        lines[i] = describe_entry(profile, profile_entry(profile, i));
    qsort(lines, profile->entries.count, sizeof *lines, compare_lines);
    return g_strjoinv("\n", lines);
}

void history_check(History *history, Query query)
{
    g_autoptr(Profile) answer = history_ask(history, query);
    g_autoptr(Profile) expected = profile_reduce(history->truth, &query);
    g_autofree char *answer_text = profile_dump(answer), *expected_text = profile_dump(expected);
    assert_true(expected->entries.count > 0);
    size_t same = 0;
    while (answer_text[same] && answer_text[same] == expected_text[same])
        same++;
    same -= MIN(same, 100); /* a failure then shows the place */
    assert_string_equal(answer_text + same, expected_text + same);
    assert_int_equal(answer->coverage.selected.count, expected->coverage.selected.count);
    assert_int_equal(answer->coverage.selected.weight_ns, expected->coverage.selected.weight_ns);
}

Entry profile_find_leaf(const Profile *profile, const char *name)
{
    for (uint32_t i = 0; i < profile->entries.count; i++) {
        const FrameInfo *leaf = profile_leaf(profile, profile_entry(profile, i)->stack);
        if (leaf && g_str_equal(leaf->name, name))
            return *profile_entry(profile, i);
    }
    return (Entry){0};
}
