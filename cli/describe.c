#include "cli/describe.h"

#include "cli/text.h"
#include "cli/when.h"
#include "proto/sample_type.h"

#include <string.h>

#define SEPARATOR " · "
#define GAPS_SHOWN 3
#define SHORT_CONTAINER_ID 12

/* When an answer deserves a note. */
#define FEW_SAMPLES 100
#define IDLE_CORES 0.05
#define NOTABLE_LOSS 0.01
#define NOTABLE_SHARE 0.1

static int64_t overlap(Period a, Period b)
{
    return MAX(MIN(a.until_ns, b.until_ns) - MAX(a.since_ns, b.since_ns), 0);
}

double coverage_seconds_in(const Coverage *coverage, Period part)
{
    int64_t length = overlap(part, (Period){coverage->since_ns, coverage->until_ns});
    for (guint i = 0; i < coverage->gaps->len && length > 0; i++)
        length -= overlap(part, g_array_index(coverage->gaps, Period, i));
    return (double)MAX(length, 0) / NS_PER_SECOND;
}

double coverage_seconds(const Coverage *coverage)
{
    return coverage_seconds_in(coverage, (Period){coverage->since_ns, coverage->until_ns});
}

double coverage_cores(const Coverage *coverage, Amount amount)
{
    double seconds = coverage_seconds(coverage);
    return seconds > 0 ? amount_seconds(amount) / seconds : 0;
}

double coverage_share(const Coverage *coverage, Amount amount)
{
    Amount all = coverage->selected;
    return amount_size(all)
               ? (double)(all.weight_ns ? amount.weight_ns : amount.count) / (double)amount_size(all)
               : 0;
}

static double lost_share(const Coverage *coverage)
{
    return coverage->lost ? (double)coverage->lost / ((double)coverage->lost +
                                                      (double)(coverage->taken ?: coverage->selected.count))
                          : 0;
}

static void append_gaps(GString *out, const GArray *gaps)
{
    for (guint i = 0; i < MIN(gaps->len, GAPS_SHOWN); i++) {
        g_autofree char *gap = when_format_period(g_array_index(gaps, Period, i), false);
        g_string_append_printf(out, "%s%s", i ? ", " : SEPARATOR "no data ", gap);
    }
    if (gaps->len > GAPS_SHOWN)
        g_string_append_printf(out, " and %u more", gaps->len - GAPS_SHOWN);
}

char *describe_coverage(const Coverage *coverage)
{
    GString *out = g_string_new(NULL);
    if (coverage->since_ns) {
        g_autofree char *period = when_format_period((Period){coverage->since_ns, coverage->until_ns}, true);
        g_string_append_printf(out, "%s" SEPARATOR, period);
    }
    double cores = coverage_cores(coverage, coverage->selected);
    if (cores > 0) {
        g_string_append_printf(out, "%.*f", cores >= 1 ? 1 : cores >= 0.01 ? 2 : 4, cores);
        if (coverage->cpus)
            g_string_append_printf(out, " of %u", coverage->cpus);
        g_string_append(out, " cores" SEPARATOR);
    }
    g_autofree char *samples = text_count(coverage->selected.count);
    g_string_append_printf(out, "%s sample%s", samples, coverage->selected.count == 1 ? "" : "s");
    if (coverage->hz)
        g_string_append_printf(out, " at %u Hz", coverage->hz);
    if (coverage->hosts)
        g_string_append_printf(out, SEPARATOR "%u host%s", coverage->hosts, coverage->hosts == 1 ? "" : "s");
    if (coverage->lost && lost_share(coverage) < 0.001)
        g_string_append(out, SEPARATOR "<0.1% lost");
    else if (coverage->lost)
        g_string_append_printf(out, SEPARATOR "%.1f%% lost", 100 * lost_share(coverage));
    append_gaps(out, coverage->gaps);
    return g_string_free(out, FALSE);
}

static void add_marker_caveats(GPtrArray *caveats, const Coverage *coverage, const Query *query)
{
    static const char *const meanings[MARKER_COUNT] = {
        [MARKER_UNREGISTERED] = "are of processes whose stacks are not collected; see `profctl register`",
        [MARKER_UNKNOWN] = "hold code that could not be named; `profctl ps` says what would help",
        [MARKER_TRUNCATED] = "have unfinished stacks, so outer functions' totals are too low",
        [MARKER_PRUNED] = "have rare stacks that were folded into [pruned] to save space",
    };
    for (Marker marker = 0; marker < MARKER_COUNT && query->group != GROUP_MODULE; marker++) {
        /* A table counts a stack twice if it holds unknown code of two binaries. */
        double share = MIN(coverage_share(coverage, coverage->marked[marker]), 1);
        bool asked_for = query->group == GROUP_STACK && query->limit && marker == MARKER_PRUNED;
        if (share >= NOTABLE_SHARE && !asked_for)
            g_ptr_array_add(caveats,
                            g_strdup_printf("%.0f%% of the samples %s", 100 * share, meanings[marker]));
    }
}

GStrv describe_caveats(const Profile *profile, const Query *query)
{
    const Coverage *coverage = &profile->coverage;
    GPtrArray *caveats = g_ptr_array_copy(coverage->notes, (GCopyFunc)(void (*)(void))g_strdup, NULL);
    double cores = coverage_cores(coverage, coverage->selected);
    bool is_of_cpu = query_wants_type(query, SAMPLE_CPU);
    if (is_of_cpu && cores > 0 && cores < IDLE_CORES)
        g_ptr_array_add(caveats,
                        g_strdup("nearly idle: waiting (for I/O, locks, timers or other services) is "
                                 "not sampled, so if this was slow, the cause is not below"));
    if (is_of_cpu && coverage->focused.count && coverage->focused.count < FEW_SAMPLES && coverage->hz)
        g_ptr_array_add(caveats,
                        g_strdup("there are few samples, so shares are rough; take a longer period"));
    if (lost_share(coverage) >= NOTABLE_LOSS)
        g_ptr_array_add(
            caveats, g_strdup("samples were lost, so CPU times may be too low; `profctl status` says why"));
    if (coverage->resolution_ns >= NS_PER_MINUTE &&
        (query->until_ns - query->since_ns < 10 * coverage->resolution_ns ||
         (query->step_ns > QUERY_EXACT_TIMES && query->step_ns < coverage->resolution_ns))) {
        g_autofree char *length = when_format_length(coverage->resolution_ns);
        g_ptr_array_add(caveats,
                        g_strdup_printf("this period is kept in windows of %s, which count whole", length));
    }
    if (is_of_cpu)
        add_marker_caveats(caveats, coverage, query);
    g_ptr_array_add(caveats, NULL);
    return (GStrv)g_ptr_array_free(caveats, FALSE);
}

char *describe_line(const FrameInfo *frame)
{
    if (!frame->line)
        return frame_label(frame);
    GString *out = g_string_new(NULL);
    g_string_printf(out, "%s (%s:%s%u)", frame->name, frame->file ?: "?",
                    frame->flags & FRAME_APPROXIMATE ? "~" : "", frame->line);
    if (frame->tier)
        g_string_append_printf(out, " [%s]", frame->tier);
    return g_string_free(out, FALSE);
}

static char *describe_process(const Tags *tags)
{
    const char *program =
        tags->program && strrchr(tags->program, '/') ? strrchr(tags->program, '/') + 1 : tags->program;
    GString *out = g_string_new(tags->comm ?: FRAME_NAME_NONE);
    if (program && !g_str_has_prefix(program, out->str))
        g_string_append_printf(out, " %s", program);
    if (tags->pid)
        g_string_append_printf(out, " (%d)", tags->pid);
    if (tags->host)
        g_string_append_printf(out, " on %s", tags->host);
    return g_string_free(out, FALSE);
}

char *describe_row(const Profile *profile, const Entry *row, const Query *query)
{
    const FrameInfo *frame = profile_leaf(profile, row->stack);
    const Tags *tags = profile_tags(profile, row->tags);
    if (frame)
        return query->group == GROUP_LINE ? describe_line(frame) : frame_label(frame);
    switch (query->group) {
    case GROUP_PROCESS:
        return describe_process(tags);
    case GROUP_THREAD:
        if (!tags->tid)
            return g_strdup(tags->thread ?: tags->comm ?: FRAME_NAME_NONE);
        return g_strdup_printf("%s (%d/%d)%s%s", tags->thread ?: tags->comm ?: "", tags->pid, tags->tid, tags->host ? " on " : "", tags->host ?: "");
    case GROUP_CONTAINER:
        return g_strndup(tags->container ?: FRAME_NAME_NONE, SHORT_CONTAINER_ID);
    case GROUP_LABEL:
        return g_strdup(tags_label(tags, query->group_label) ?: FRAME_NAME_NONE);
    default:
        return g_strdup(tags->service ?: tags->unit ?: tags->host ?: FRAME_NAME_NONE);
    }
}

Category function_category(const FrameInfo *function)
{
    if (function->flags & FRAME_GC)
        return CATEGORY_GC;
    switch (function->kind) {
    case FRAME_SCRIPT:
    case FRAME_METHOD:
        return CATEGORY_SCRIPT;
    case FRAME_NATIVE:
        return CATEGORY_NATIVE;
    case FRAME_KERNEL:
        return CATEGORY_KERNEL;
    default:
        return function->flags & FLAG_PROCESS ? CATEGORY_PROCESS : CATEGORY_OTHER;
    }
}

const char *category_name(Category category)
{
    static const char *const names[CATEGORY_COUNT] = {"script", "native", "kernel", "gc", "other", "process"};
    return names[category];
}

char *function_name(const FrameInfo *function)
{
    g_autofree char *tiered =
        function->tier ? g_strdup_printf("%s [%s]", function->name, function->tier) : NULL;
    return text_printable(tiered ? tiered : function->name);
}

char *function_place(const FrameInfo *function, uint32_t line)
{
    GString *place = g_string_new(NULL);
    if (function->file || function->module)
        text_append_printable(place, function->file ? function->file : function->module);
    if (function->file && line)
        g_string_append_printf(place, ":%u", line);
    return g_string_free(place, FALSE);
}
