/* The flame graph page. web/data.js describes what is written into it. */
#include "cli/page/document.h"
#include "cli/page/graph.h"

#include "cli/describe.h"
#include "cli/text.h"
#include "proto/sample_type.h"

#define NS_PER_US 1000
#define MS_PER_SECOND 1000
#define STEPS 240
/* A source may answer with more steps than were asked for; past this many, the page has no time strip. */
#define MAX_STEPS 10000

DOCUMENT_EMBED(flame_style, "theme.css, flame.css");
DOCUMENT_EMBED(flame_body, "body.html");
DOCUMENT_EMBED(flame_script,
               "data.js, dom.js, words.js, model.js, scene.js, tree.js, palette.js, painter.js, "
               "details.js, flame.js, strip.js, table.js, main.js");

typedef struct {
    int64_t origin_ns; /* where step 0 starts */
    int64_t step_ns;
    int64_t steps; /* 0 without a time strip */
} Clock;

static Clock find_clock(const Report *report)
{
    const Profile *profile = report->profile;
    const Coverage *coverage = &profile->coverage;
    if (report->base_entries || profile->step_ns <= 0 || !profile->entries.count || coverage->since_ns <= 0 ||
        coverage->until_ns <= coverage->since_ns || !coverage->selected.weight_ns)
        return (Clock){0};
    /* Steps count from the start of the query, which may lie before the first data. */
    int64_t step_ns = profile->step_ns;
    int64_t origin_ns = profile_step_start(profile, coverage->since_ns);
    if (origin_ns < 0)
        return (Clock){0};
    /* A window of the source lands in one step, so finer steps would draw a comb. */
    step_ns *= MAX((coverage->resolution_ns + step_ns - 1) / step_ns, 1);
    int64_t steps = (coverage->until_ns - origin_ns - 1) / step_ns + 1;
    return steps > 1 && steps <= MAX_STEPS ? (Clock){origin_ns, step_ns, steps} : (Clock){0};
}

static json_int_t step_at(const Clock *clock, int64_t time_ns)
{
    if (!clock->steps || time_ns < clock->origin_ns)
        return 0;
    return MIN((time_ns - clock->origin_ns) / clock->step_ns, clock->steps - 1);
}

static json_t *clock_json(const Clock *clock, const Coverage *coverage)
{
    if (!clock->steps)
        return json_null();
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    json_t *offsets = json_array(), *gaps = json_array();
    for (int64_t step = 0; step < clock->steps; step++) {
        int64_t seconds = (clock->origin_ns + step * clock->step_ns) / NS_PER_SECOND;
        int interval = g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, seconds);
        json_array_append_new(offsets, json_integer(g_time_zone_get_offset(zone, interval) * MS_PER_SECOND));
    }
    for (guint i = 0; i < coverage->gaps->len; i++) {
        Period gap = g_array_index(coverage->gaps, Period, i);
        json_array_append_new(gaps, json_pack("[ff]", time_in_ms(gap.since_ns), time_in_ms(gap.until_ns)));
    }
    return json_pack("{sf sf sf sf so so}", "origin", time_in_ms(clock->origin_ns), "step",
                     time_in_ms(clock->step_ns), "since", time_in_ms(coverage->since_ns), "until",
                     time_in_ms(coverage->until_ns), "offsets", offsets, "gaps", gaps);
}

/* Whole, so that the page's sums are exact; at least 1, so that nothing vanishes. */
static json_int_t microseconds(uint64_t ns)
{
    return MAX(ns / NS_PER_US + (ns % NS_PER_US >= NS_PER_US / 2), 1);
}

static json_t *side_json(const Graph *graph, const Clock *clock, const Coverage *coverage,
                         const Entry *entries, uint32_t count)
{
    json_t *stacks = json_array(), *steps = json_array(), *counts = json_array(), *weights = json_array();
    for (const Entry *entry = entries; count--; entry++) {
        json_int_t samples = MIN(entry->self.count, INT64_MAX);
        json_array_append_new(stacks, json_integer(entry->stack));
        json_array_append_new(steps, json_integer(step_at(clock, entry->time_ns)));
        json_array_append_new(counts, json_integer(samples));
        json_array_append_new(weights,
                              json_integer(graph->timed ? microseconds(entry->self.weight_ns) : samples));
    }
    g_autofree char *line = describe_coverage(coverage);
    return json_pack("{ss sf s{so so so so}}", "coverage", line, "seconds", coverage_seconds(coverage),
                     "samples", "stack", stacks, "step", steps, "count", counts, "weight", weights);
}

static json_t *stacks_json(const Profile *tree)
{
    json_t *parents = json_pack("[i]", 0), *functions = json_pack("[i]", -1);
    for (StackId stack = STACK_ROOT + 1; stack < tree->stacks.count; stack++) {
        json_array_append_new(parents, json_integer(profile_stack(tree, stack)->parent));
        json_array_append_new(functions, json_integer(profile_stack(tree, stack)->frame));
    }
    return json_pack("{so so}", "parent", parents, "func", functions);
}

static json_t *functions_json(const Profile *tree)
{
    json_t *functions = json_array();
    for (FrameId id = 0; id < tree->frames.count; id++) {
        const FrameInfo *function = profile_frame(tree, id);
        g_autofree char *name = function_name(function);
        g_autofree char *place = function_place(function, function->start_line);
        json_array_append_new(functions, json_pack("{ss ss ss}", "name", name, "place", place, "category",
                                                   category_name(function_category(function))));
    }
    return functions;
}

/* Adds to the graph the functions that were deoptimised but never sampled. */
static void list_events(Graph *graph, const Clock *clock, const Profile *profile, json_t *deopts,
                        json_t *pauses)
{
    for (uint32_t i = 0; i < profile->entries.count; i++) {
        const Entry *event = profile_entry(profile, i);
        if (event->type == SAMPLE_CPU)
            continue;
        const FrameInfo *leaf = profile_leaf(profile, event->stack);
        g_autofree char *detail = text_printable(event->detail ? event->detail : FRAME_NAME_UNKNOWN);
        json_int_t step = step_at(clock, event->time_ns), count = MIN(event->self.count, INT64_MAX);
        if (event->type == SAMPLE_GC) {
            json_array_append_new(pauses, json_pack("{sI sI sI ss}", "step", step, "count", count, "weight",
                                                    microseconds(event->self.weight_ns), "kind", detail));
        } else if (event->type == SAMPLE_DEOPT && leaf) {
            g_autofree char *place = function_place(leaf, leaf->line);
            json_array_append_new(deopts,
                                  json_pack("{si sI sI ss ss}", "func", (int)graph_function(graph, leaf),
                                            "step", step, "count", count, "reason", detail, "place", place));
        }
    }
}

static json_t *notes_json(const Report *report)
{
    json_t *notes = json_array();
    g_auto(GStrv) caveats = report_caveats(report);
    for (char **caveat = caveats; *caveat; caveat++) {
        g_autofree char *note = text_printable(*caveat);
        json_array_append_new(notes, json_string(note));
    }
    return notes;
}

static bool write_html(FILE *out, const Report *report, GError **error G_GNUC_UNUSED)
{
    const Profile *profile = report->profile;
    g_autoptr(Graph) graph = graph_new(report);
    const Profile *tree = graph->tree;
    Clock clock = find_clock(report);
    json_t *deopts = json_array(), *pauses = json_array();
    list_events(graph, &clock, profile, deopts, pauses);
    json_t *current = side_json(graph, &clock, &profile->coverage, (const void *)tree->entries.records,
                                tree->entries.count);
    json_t *base = json_null();
    if (graph->base)
        base = side_json(graph, &clock, &report->base->coverage, (const void *)graph->base->data,
                         graph->base->len);

    g_autofree char *title = text_printable(report->title);
    json_auto_t *data = json_pack(
        "{ss so sb so so so so so so so}", "title", title, "notes", notes_json(report), "timed", graph->timed,
        "functions", functions_json(tree), "stacks", stacks_json(tree), "current", current, "base", base,
        "clock", clock_json(&clock, &profile->coverage), "deopts", deopts, "pauses", pauses);
    document_write(out, &(Document){.style = flame_style, .body = flame_body, .script = flame_script}, data);
    return true;
}

const Format format_html = {
    .name = "html",
    .extensions = {".html", ".htm"},
    .differential = true,
    .types = 1 << SAMPLE_CPU | 1 << SAMPLE_DEOPT | 1 << SAMPLE_GC,
    .keep = KEEP_COMM | KEEP_LINES, /* lines are for the places of deopts */
    .limit = 500000,
    .steps = STEPS,
    .write = write_html,
};
