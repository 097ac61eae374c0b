#include "cli/annotate/runners.h"

#include "cli/fields.h"
#include "cli/when.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#define STAT_START_FIELD 19 /* of /proc/PID/stat, counted from the one after the name */

char *runner_read_proc(const Runner *runner, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", runner->tags.pid, name);
    char *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

/* A process that started after the samples has only inherited the PID. */
static bool could_be(const Runner *runner, const char *comm, int64_t started_ns)
{
    return g_strcmp0(comm, runner->tags.comm) == 0 && started_ns <= runner->sampled_ns;
}

static void look_in_proc(Runner *runner)
{
    g_autofree char *stat = runner->tags.pid > 0 ? runner_read_proc(runner, "stat") : NULL;
    const char *open = stat ? strchr(stat, '(') : NULL, *close = stat ? strrchr(stat, ')') : NULL;
    if (!open || !close)
        return;
    g_autofree char *comm = g_utf8_make_valid(open + 1, close - open - 1);
    g_auto(GStrv) fields = g_strsplit(close + 2, " ", 0);
    if (g_strv_length(fields) <= STAT_START_FIELD || g_str_equal(fields[0], "Z"))
        return;
    struct timespec up;
    clock_gettime(CLOCK_BOOTTIME, &up);
    int64_t ticks = g_ascii_strtoll(fields[STAT_START_FIELD], NULL, 10);
    int64_t started_ns =
        when_now() - up.tv_sec * NS_PER_SECOND - up.tv_nsec + ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
    runner->is_here = could_be(runner, comm, started_ns);
    if (runner->is_here)
        runner->started_ns = started_ns;
}

static void look_in_ps(Runner *runner, const json_t *processes)
{
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        if (field_integer(process, "pid") != runner->tags.pid)
            continue;
        int64_t started_ns = field_integer(process, "started_ns");
        if (could_be(runner, field_text(process, "comm"), started_ns) && started_ns >= runner->started_ns) {
            runner->started_ns = started_ns;
            runner->is_watched = !field_flag(process, "exited");
        }
    }
}

static int compare_runners(gconstpointer left, gconstpointer right)
{
    return COMPARE(amount_size(((const Runner *)right)->amount), amount_size(((const Runner *)left)->amount));
}

GArray *runners_new(const Profile *profile, const json_t *ps)
{
    GArray *runners = g_array_new(false, true, sizeof(Runner));
    g_array_set_size(runners, profile->tags.count);
    for (uint32_t i = 0; i < profile->entries.count; i++) {
        const Entry *entry = profile_entry(profile, i);
        Runner *runner = &g_array_index(runners, Runner, entry->tags);
        int64_t by_ns = profile->coverage.until_ns;
        if (profile->step_ns)
            by_ns = MIN(by_ns, entry->time_ns + MAX(profile->step_ns, profile->coverage.resolution_ns));
        runner->sampled_ns = runner->amount.count ? MIN(runner->sampled_ns, by_ns) : by_ns;
        runner->id = entry->tags;
        runner->tags = *profile_tags(profile, entry->tags);
        amount_add(&runner->amount, entry->self);
    }
    for (guint i = runners->len; i-- > 0;) {
        Runner *runner = &g_array_index(runners, Runner, i);
        if (!runner->amount.count) {
            g_array_remove_index_fast(runners, i);
            continue;
        }
        if (runner->tags.host && !g_str_equal(runner->tags.host, g_get_host_name()))
            continue; /* whoever has its PID here is a stranger */
        look_in_ps(runner, json_object_get(ps, "processes"));
        look_in_proc(runner);
    }
    g_array_sort(runners, compare_runners);
    return runners;
}
