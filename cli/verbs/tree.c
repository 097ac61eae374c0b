#include "cli/verbs/verb.h"

#include "cli/answer.h"
#include "cli/calltree.h"
#include "cli/deopts.h"
#include "cli/describe.h"
#include "cli/events.h"
#include "cli/table.h"
#include "proto/error.h"

#include <stdlib.h>

#define DEFAULT_MIN_SHARE 0.01
/* A level holds at most 1 / share nodes that are shown, and a stack has at most this many levels. */
#define MAX_LEVELS 1100
/* Below this level an only child stays under its parent, so that deep stacks do not run off the screen. */
#define MAX_INDENTED_LEVEL 32
#define MAX_DEOPT_LINES 5 /* under one node */

typedef struct {
    double min_share;
    uint32_t max_depth;
    bool invert;
} Shape;

typedef struct {
    StackId node;
    uint32_t depth; /* 0 for a root */
    bool last;      /* of the siblings that are shown */
    bool only;
    const GArray *deopts; /* DeoptSite; may be NULL */
} Row;

static bool read_shape(const Arguments *arguments, Shape *shape, GError **error)
{
    *shape = (Shape){DEFAULT_MIN_SHARE, UINT32_MAX, argument(arguments, OPT_INVERT)};
    const char *min = argument(arguments, OPT_MIN);
    char *end = "";
    if (min)
        shape->min_share = g_ascii_strtod(min, &end) / 100;
    if (end == min || (*end && !g_str_equal(end, "%")) || !(shape->min_share >= 0 && shape->min_share <= 1))
        return error_set_usage(error, "--min takes a percentage, such as 0.5, not \"%s\"", min);
    return argument_number(arguments, OPT_DEPTH, 1, G_MAXINT32, &shape->max_depth, error);
}

/* Grows the inverted tree a level at a time, and drops each stack as soon as its branch is too thin to show.
 */
static Profile *invert(const Profile *profile, const Shape *shape)
{
    typedef struct {
        StackId rest; /* what is left of the stack */
        StackId node; /* where it has got to */
        Amount amount;
    } Walk;
    Profile *inverted = profile_new();
    for (FrameId frame = 0; frame < profile->frames.count; frame++)
        profile_intern_frame(inverted, profile_frame(profile, frame));
    uint32_t count = profile->entries.count;
    g_autofree Walk *walks = g_new0(Walk, count + 1);
    for (uint32_t i = 0; i < count; i++)
        walks[i] =
            (Walk){.rest = profile_entry(profile, i)->stack, .amount = profile_entry(profile, i)->self};
    g_autoptr(GArray) sums = g_array_new(FALSE, TRUE, sizeof(Amount));
    for (uint32_t depth = 0; count > 0; depth++) {
        uint32_t going = 0;
        for (Walk *walk = walks; walk < walks + count; walk++) {
            bool thin = depth && coverage_share(&profile->coverage, g_array_index(sums, Amount, walk->node)) <
                                     shape->min_share;
            if (thin || walk->rest == STACK_ROOT || depth == shape->max_depth) {
                profile_add(inverted, &(Entry){.stack = walk->node, .self = walk->amount});
                continue;
            }
            const StackNode *step = profile_stack(profile, walk->rest);
            StackId node = profile_push(inverted, walk->node, step->frame);
            g_array_set_size(sums, inverted->stacks.count);
            amount_add(&g_array_index(sums, Amount, node), walk->amount);
            walks[going++] = (Walk){step->parent, node, walk->amount};
        }
        count = going;
    }
    return inverted;
}

/* The rows to show, from the top of the page down. */
static GArray *lay_out(const CallTree *tree, const Coverage *coverage, const Shape *shape)
{
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(Row));
    g_autoptr(GArray) pending = g_array_new(FALSE, FALSE, sizeof(Row));
    for (Row row = {.node = STACK_ROOT};; g_array_append_val(rows, row)) {
        uint32_t depth = row.node == STACK_ROOT ? 0 : row.depth + 1, first = tree->first[row.node],
                 end = first;
        while (depth < shape->max_depth && end < tree->first[row.node + 1] &&
               coverage_share(coverage, tree->total[tree->children[end]]) >= shape->min_share)
            end++;
        for (uint32_t child = end; child-- > first;)
            g_array_append_vals(
                pending, &(Row){tree->children[child], depth, child + 1 == end, first + 1 == end, NULL}, 1);
        if (!pending->len)
            return rows;
        row = g_array_index(pending, Row, pending->len - 1);
        g_array_set_size(pending, pending->len - 1);
    }
}

/* Returns the owner of what it puts in the rows. In an inverted tree, only a root is the running function. */
static GHashTable *place_deopts(const Profile *deopts, Profile *profile, GArray *rows, bool inverted)
{
    g_autoptr(GArray) nodes = g_array_new(FALSE, FALSE, sizeof(StackId));
    for (guint i = 0; i < rows->len; i++)
        if (!inverted || !g_array_index(rows, Row, i).depth)
            g_array_append_val(nodes, g_array_index(rows, Row, i).node);
    GHashTable *by_node = deopts_by_node(deopts, profile, nodes);
    for (guint i = 0; i < rows->len; i++) {
        Row *row = &g_array_index(rows, Row, i);
        row->deopts = g_hash_table_lookup(by_node, GUINT_TO_POINTER(row->node));
    }
    return by_node;
}

static void add_deopts(Table *table, const GArray *sites, const char *indent, unsigned figures)
{
    for (guint i = 0; sites && i < MIN(sites->len, MAX_DEOPT_LINES + 1); i++) {
        for (unsigned figure = 0; figure < figures; figure++)
            table_add(table, "%s", "");
        g_autofree char *text = i < MAX_DEOPT_LINES
                                    ? deopt_describe(&g_array_index(sites, DeoptSite, i))
                                    : g_strdup_printf("and %u more: see `profctl deopts`", sites->len - i);
        table_add(table, "%s! %s", indent, text);
    }
}

static void print_rows(const Profile *profile, const CallTree *tree, const GArray *rows,
                       const Coverage *coverage, bool inverted)
{
    g_autoptr(Table) table = table_new(inverted ? ">SHARE\t>CORES\tFUNCTION, THEN ITS CALLERS"
                                                : ">TOTAL\t>SELF\t>CORES\tFUNCTION");
    g_autoptr(GString) indent = g_string_new(NULL);
    g_autofree size_t *indent_lengths = g_new0(size_t, rows->len + 1); /* by depth */
    for (guint i = 0; i < rows->len; i++) {
        Row row = g_array_index(rows, Row, i);
        bool flush = !row.depth || (row.only && row.depth > MAX_INDENTED_LEVEL);
        g_autofree char *label = frame_label(profile_leaf(profile, row.node));
        g_string_truncate(indent, indent_lengths[row.depth]);
        table_add_share(table, coverage_share(coverage, tree->total[row.node]));
        if (!inverted)
            table_add_share(table, coverage_share(coverage, tree->self[row.node]));
        table_add_cores(table, coverage_cores(coverage, tree->total[row.node]));
        table_add(table, "%s%s%s", indent->str,
                  !row.depth ? ""
                  : flush    ? "↳ "
                  : row.last ? "└ "
                             : "├ ",
                  label);
        indent_lengths[row.depth + 1] = g_string_append(indent, flush ? "" : row.last ? "  " : "│ ")->len;
        add_deopts(table, row.deopts, indent->str, inverted ? 2 : 3);
    }
    table_print(table, stdout);
}

static json_t *rows_json(const Profile *profile, const CallTree *tree, const GArray *rows)
{
    json_t *list = json_array();
    for (guint i = 0; i < rows->len; i++) {
        Row row = g_array_index(rows, Row, i);
        json_t *json = answer_frame_json(profile_leaf(profile, row.node));
        json_object_set_new(json, "depth", json_integer(row.depth));
        answer_add_amounts(json, tree->self[row.node], tree->total[row.node]);
        json_t *deopts = row.deopts ? json_array() : NULL;
        for (guint site = 0; deopts && site < row.deopts->len; site++)
            json_array_append_new(deopts, deopt_json(&g_array_index(row.deopts, DeoptSite, site)));
        if (deopts)
            json_object_set_new(json, "deopts", deopts);
        json_array_append_new(list, json);
    }
    return list;
}

static int run(const Arguments *arguments, GError **error)
{
    Shape shape;
    g_auto(Selection) selection = {0};
    if (!read_shape(arguments, &shape, error) || !selection_open(&selection, arguments, NULL, error))
        return EXIT_FAILURE;
    if (!shape.invert && shape.min_share * G_MAXINT32 > MAX_LEVELS)
        selection.query.limit = (uint32_t)(MAX_LEVELS / shape.min_share);
    g_autoptr(Profile) profile = selection_run(&selection, &selection.query, error);
    if (!profile)
        return EXIT_FAILURE;
    /* Under a focus, a branch is measured against the focus. */
    shape.min_share *= coverage_share(&profile->coverage, profile->coverage.focused);
    g_autoptr(Profile) inverted = shape.invert ? invert(profile, &shape) : NULL;
    g_autoptr(CallTree) tree = call_tree_new(inverted ?: profile, CALL_TREE_HOTTEST_FIRST);
    g_autoptr(GArray) rows = lay_out(tree, &profile->coverage, &shape);
    Query for_deopts = deopts_query(&selection.query);
    g_autoptr(Profile) deopts = source_query(selection.source, &for_deopts, error);
    if (!deopts)
        return EXIT_FAILURE;
    G_GNUC_UNUSED g_autoptr(GHashTable) placed =
        place_deopts(deopts, inverted ?: profile, rows, shape.invert);
    if (events_are_estimated(deopts))
        profile_add_note(profile, "deopts came too fast to record each one, so their counts are estimates");
    if (argument(arguments, OPT_JSON)) {
        json_t *answer = answer_json(profile, &selection.query);
        json_object_set_new(answer, "rows", rows_json(inverted ?: profile, tree, rows));
        answer_print_json(answer);
    } else {
        answer_print_header(profile, &selection.query, stdout);
        print_rows(inverted ?: profile, tree, rows, &profile->coverage, shape.invert);
    }
    return EXIT_SUCCESS;
}

const Verb verb_tree = {
    .name = "tree",
    .summary = "Show the call tree, from the top down",
    .options = OPTIONS_READING | OPTION(DEPTH) | OPTION(MIN) | OPTION(INVERT) | OPTION(FOCUS),
    .examples = "  profctl tree --service api\n"
                "  profctl tree --min 5 --depth 12 --around 03:12\n"
                "  profctl tree --invert -i profd.pprof\n",
    .run = run,
};
