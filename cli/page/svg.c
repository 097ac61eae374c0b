/* A flame graph as a picture, with no script: it shows wherever an image does. */
#include "cli/page/graph.h"

#include "cli/describe.h"
#include "cli/diff.h"
#include "cli/text.h"

#include <inttypes.h>
#include <math.h>

/* In pixels. */
#define WIDTH 1280
#define MARGIN 16
#define INNER_WIDTH (WIDTH - 2 * MARGIN)
#define ROW 20
#define PADDING 5
#define COLUMN 6.7 /* of a monospace font at 11 px, with a little to spare */
#define BLOCKS_PER_PIXEL 2
#define LEAST_LABEL_COLUMNS 3
#define LABEL_BASELINE 13
#define HEADING_BASELINE 10
#define CORNER 3
#define GAP 1
/* A block up to so wide has no gap beside it, or no round corners. */
#define WIDEST_WITHOUT_GAP 2
#define WIDEST_WITHOUT_CORNERS 8
#define KEY_SIZE 10

#define QUIET_FILL "#e4e6ea"
#define SHADES 4

static const struct {
    const char *name;
    const char *fills[SHADES];
} looks[CATEGORY_COUNT] = {
    [CATEGORY_SCRIPT] = {"Script", {"#fdb570", "#f8c06a", "#ffab78", "#fbc788"}},
    [CATEGORY_NATIVE] = {"Native", {"#a8d3f4", "#b1d2f7", "#a3d3ee", "#b7dbf6"}},
    [CATEGORY_KERNEL] = {"Kernel", {"#cda8ea", "#c5abf0", "#d6aee9", "#d3b8f2"}},
    [CATEGORY_GC] = {"GC", {"#7fdfaa", "#8ddca0", "#75dcb2", "#98e5b8"}},
    [CATEGORY_OTHER] = {"Other", {"#c8cbd0", "#c8cbd0", "#c8cbd0", "#c8cbd0"}},
    [CATEGORY_PROCESS] = {"Process", {"#bfc7d8", "#c6cddc", "#bfc7d8", "#c6cddc"}},
};
/* From a slight change to a great one. */
static const char *const grown_fills[SHADES] = {"#fdd0ca", "#fdb4aa", "#fb978b", "#f67d71"};
static const char *const shrunk_fills[SHADES] = {"#c6e1fb", "#a5d0fa", "#83bff9", "#62aef7"};

/* XML has no spelling for U+FFFE and U+FFFF, and GLib lets them through. */
static void write_text(FILE *out, const char *text)
{
    g_autofree char *markup = g_markup_escape_text(text, -1);
    g_autoptr(GString) escaped = g_string_new(markup);
    g_string_replace(escaped, "\uFFFE", "?", 0);
    g_string_replace(escaped, "\uFFFF", "?", 0);
    fputs(escaped->str, out);
}

static void write_label(FILE *out, const char *name, double x, unsigned y, double width)
{
    int columns = (int)((width - 2 * PADDING) / COLUMN);
    if (columns < LEAST_LABEL_COLUMNS)
        return;
    /* Namespaces go first. */
    for (const char *rest;
         (int)text_width(name) > columns && (rest = g_strstr_len(name, strcspn(name, "<{"), "::"));)
        name = rest + strlen("::");
    g_autoptr(GString) fitted = g_string_new(name);
    if ((int)text_width(name) > columns) {
        g_string_truncate(fitted, 0);
        for (const char *at = name;
             (int)text_width(fitted->str) + 1 + g_unichar_iswide(g_utf8_get_char(at)) < columns;
             at = g_utf8_next_char(at))
            g_string_append_unichar(fitted, g_utf8_get_char(at));
        g_string_append(fitted, "…");
    }
    fprintf(out, "<text x=\"%.1f\" y=\"%u\">", x + PADDING, y + LABEL_BASELINE);
    write_text(out, fitted->str);
    fputs("</text>", out);
}

static double share_of(const Graph *graph, const Amount *totals, StackId stack)
{
    return (double)graph_size(graph, totals[stack]) / MAX(graph_size(graph, totals[STACK_ROOT]), 1);
}

static const char *fill_of(const Graph *graph, StackId stack)
{
    const FrameInfo *function = profile_leaf(graph->tree, stack);
    if (!function)
        return QUIET_FILL;
    if (!graph->base)
        return looks[function_category(function)].fills[g_str_hash(function->name) % SHADES];
    const Amount *old = graph->base_totals, *new = graph->totals;
    if (diff_is_noise(old[stack].count, old[STACK_ROOT].count, new[stack].count, new[STACK_ROOT].count))
        return QUIET_FILL;
    double before = share_of(graph, old, stack), after = share_of(graph, new, stack);
    int shade = (int)(SHADES * sqrt(fabs(after - before) / MAX(before, after)));
    return (after > before ? grown_fills : shrunk_fills)[MIN(shade, SHADES - 1)];
}

static void write_block(FILE *out, const Graph *graph, const Block *block, unsigned top)
{
    const FrameInfo *function = profile_leaf(graph->tree, block->stack);
    g_autofree char *name = function ? function_name(function) : g_strdup("all");
    g_autofree char *raw_label = function ? frame_label(function) : g_strdup(name);
    g_autofree char *label = text_printable(raw_label);
    double scale = (double)INNER_WIDTH / graph_size(graph, graph->totals[STACK_ROOT]);
    double x = MARGIN + block->start * scale, width = block->width * scale;
    unsigned y = top + block->depth * ROW;

    fputs("<g><title>", out);
    write_text(out, label);
    fprintf(out, " (%" PRIu64 " samples, %.2f%%", graph->totals[block->stack].count,
            100 * share_of(graph, graph->totals, block->stack));
    if (graph->base)
        fprintf(out, "; was %.2f%%", 100 * share_of(graph, graph->base_totals, block->stack));
    fprintf(out, ")</title><rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" rx=\"%d\" fill=\"%s\"/>", x,
            y, width > WIDEST_WITHOUT_GAP ? width - GAP : width, ROW - GAP,
            width > WIDEST_WITHOUT_CORNERS ? CORNER : 0, fill_of(graph, block->stack));
    write_label(out, name, x, y, width);
    fputs("</g>\n", out);
}

/* Returns the x of the next key. */
static double write_key(FILE *out, double x, unsigned y, const char *fill, const char *name)
{
    fprintf(out, "<rect x=\"%.1f\" y=\"%u\" width=\"%d\" height=\"%d\" rx=\"%d\" fill=\"%s\"/>", x,
            y + GAP - KEY_SIZE, KEY_SIZE, KEY_SIZE, CORNER, fill);
    fprintf(out, "<text class=\"note\" x=\"%.1f\" y=\"%u\">%s</text>\n", x + KEY_SIZE + PADDING, y, name);
    return x + 2 * MARGIN + COLUMN * strlen(name);
}

static void write_legend(FILE *out, const Graph *graph, unsigned y)
{
    double x = MARGIN;
    if (graph->base) {
        x = write_key(out, x, y, grown_fills[SHADES - 1], "More");
        x = write_key(out, x, y, shrunk_fills[SHADES - 1], "Less");
        write_key(out, x, y, QUIET_FILL, "Within noise");
        return;
    }
    for (Category category = 0; category < CATEGORY_OTHER; category++)
        x = write_key(out, x, y, looks[category].fills[0], looks[category].name);
}

static GPtrArray *heading_lines(const Report *report)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *coverage = describe_coverage(&report->profile->coverage);
    g_ptr_array_add(lines, text_printable(report->title));
    if (report->base) {
        g_autofree char *base = describe_coverage(&report->base->coverage);
        g_ptr_array_add(lines, g_strconcat("Before: ", base, NULL));
    }
    g_ptr_array_add(lines, g_strconcat(report->base ? "After: " : "", coverage, NULL));
    g_auto(GStrv) caveats = report_caveats(report);
    for (char **caveat = caveats; *caveat; caveat++)
        g_ptr_array_add(lines, text_printable(*caveat));
    return lines;
}

static bool write_svg(FILE *out, const Report *report, GError **error G_GNUC_UNUSED)
{
    g_autoptr(Graph) graph = graph_new(report);
    uint64_t all = graph_size(graph, graph->totals[STACK_ROOT]);
    g_autoptr(GArray) blocks = graph_lay_out(graph, all / INNER_WIDTH / BLOCKS_PER_PIXEL);
    g_autoptr(GPtrArray) heading = heading_lines(report);
    unsigned rows = 0;
    for (guint i = 0; i < blocks->len; i++)
        rows = MAX(rows, g_array_index(blocks, Block, i).depth + 1);
    unsigned top = MARGIN + heading->len * ROW + ROW / 2, height = top + (rows + 1) * ROW + MARGIN;

    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" viewBox=\"0 0 %d %u\">\n"
            "<style>\n"
            "text { font: 11px ui-monospace, Menlo, Consolas, monospace; fill: #221a14 }\n"
            ".title { font: 600 16px Inter, system-ui, sans-serif }\n"
            ".note { font: 12px Inter, system-ui, sans-serif; fill: #636a78 }\n"
            "g:hover rect { stroke: #221a14 }\n"
            "</style>\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fdfdfc\"/>\n",
            WIDTH, height, WIDTH, height);
    for (guint i = 0; i < heading->len; i++) {
        fprintf(out, "<text class=\"%s\" x=\"%d\" y=\"%u\">", i ? "note" : "title", MARGIN,
                (i + 1) * ROW + HEADING_BASELINE);
        write_text(out, heading->pdata[i]);
        fputs("</text>\n", out);
    }
    for (guint i = 0; i < blocks->len; i++)
        write_block(out, graph, &g_array_index(blocks, Block, i), top);
    write_legend(out, graph, height - MARGIN);
    fputs("</svg>\n", out);
    return true;
}

const Format format_svg = {
    .name = "svg",
    .extensions = {".svg"},
    .differential = true,
    .keep = KEEP_COMM,
    .limit = 200000,
    .write = write_svg,
};
