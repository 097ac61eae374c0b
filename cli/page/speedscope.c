/* speedscope's own format. An "evented" profile names each node of the tree twice, where a "sampled" one
 * would repeat every stack in full. */
#include "cli/page/graph.h"

#include "cli/describe.h"
#include "cli/text.h"

#include <inttypes.h>

static void write_json(FILE *out, json_t *value)
{
    json_dumpf(value, out, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(value);
}

static json_t *frames_json(const Profile *tree)
{
    json_t *frames = json_array();
    for (FrameId id = 0; id < tree->frames.count; id++) {
        const FrameInfo *function = profile_frame(tree, id);
        g_autofree char *name = function_name(function);
        g_autofree char *file = function_place(function, 0);
        json_t *frame = json_pack("{s:s+}", "name", name, function->kind == FRAME_KERNEL ? "_[k]" : "");
        if (*file)
            json_object_set_new(frame, "file", json_string(file));
        if (function->file && function->start_line)
            json_object_set_new(frame, "line", json_integer(function->start_line));
        json_array_append_new(frames, frame);
    }
    return frames;
}

static void write_events(FILE *out, const Graph *graph)
{
    g_autoptr(GArray) blocks = graph_lay_out(graph, 1);
    g_autoptr(GPtrArray) open = g_ptr_array_new();
    /* The root is no frame. One turn past the last block closes what is still open. */
    for (guint i = 1; i <= blocks->len; i++) {
        Block *next = i < blocks->len ? &g_array_index(blocks, Block, i) : NULL;
        while (open->len >= (next ? next->depth : 1)) {
            const Block *done = g_ptr_array_steal_index(open, open->len - 1);
            fprintf(out, ",{\"type\":\"C\",\"frame\":%u,\"at\":%" PRIu64 "}",
                    profile_stack(graph->tree, done->stack)->frame, done->start + done->width);
        }
        if (!next)
            break;
        fprintf(out, "%s\n{\"type\":\"O\",\"frame\":%u,\"at\":%" PRIu64 "}", i > 1 ? "," : "",
                profile_stack(graph->tree, next->stack)->frame, next->start);
        g_ptr_array_add(open, next);
    }
}

static bool write_speedscope(FILE *out, const Report *report, GError **error G_GNUC_UNUSED)
{
    g_autoptr(Graph) graph = graph_new(report);
    g_autofree char *title = text_printable(report->title);
    g_autofree char *coverage = describe_coverage(&report->profile->coverage);
    fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
          "\"exporter\":\"profd " PROFD_VERSION "\",\"name\":",
          out);
    write_json(out, json_string(title));
    fputs(",\n\"shared\":{\"frames\":", out);
    write_json(out, frames_json(graph->tree));
    fputs("},\n\"profiles\":[{\"type\":\"evented\",\"name\":", out);
    write_json(out, json_sprintf("%s · %s", title, coverage));
    fprintf(out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRIu64 ",\"events\":[",
            graph->timed ? "nanoseconds" : "none", graph_size(graph, graph->totals[STACK_ROOT]));
    write_events(out, graph);
    fputs("]}]}\n", out);
    return true;
}

const Format format_speedscope = {
    .name = "speedscope",
    .extensions = {".speedscope.json", ".speedscope"},
    .keep = KEEP_COMM,
    .write = write_speedscope,
};
