#include "cli/annotate/listing.h"

#include "cli/annotate/heat.h"
#include "cli/annotate/sources.h"
#include "cli/answer.h"

#define MAX_INLINING 128
#define MAX_UNSAMPLED_LINES 50000

#define APPROXIMATE                                                                                          \
    "~ marks the nearest line that the runtime recorded; the time may be another's, or an inlined "          \
    "function's"
#define APPROXIMATE_IN_JAVA                                                                                  \
    APPROXIMATE "; for more lines, start java with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints"

/* A function of up to `short_lines` is shown whole; a longer one around its sampled lines. */
typedef struct {
    uint32_t short_lines, context;
} Cut;

static const Cut own_cut = {60, 3}, inlined_cut = {8, 1}, whole_cut = {5000, 3};

typedef struct {
    Outline *outline;
    bool whole;
    Sources *sources;
    uint32_t unsampled_lines;
} Listing;

/* The lines of one scope that lie in one file. */
typedef struct {
    const char *name;
    const SourceText *text;
    uint32_t first, last, context;
    uint32_t next; /* the first that has not been listed */
    bool is_java;
} Stretch;

static json_t *scope_json(Listing *listing, const Scope *scope, unsigned depth);

void listing_add_shares(json_t *row, double self_share, double total_share, double own_share)
{
    json_object_update_new(row, json_pack("{sf sf ss}", "self_share", self_share, "total_share", total_share,
                                          "heat", heat_name(heat_of(own_share))));
}

static double share(const Listing *listing, Amount amount)
{
    return share_of((double)amount_size(amount), (double)amount_size(listing->outline->total));
}

static void add_tally(const Listing *listing, json_t *row, const Tally *tally, double inlined_share)
{
    double self = share(listing, tally->self), total = share(listing, tally->total);
    answer_add_amounts(row, tally->self, tally->total);
    listing_add_shares(row, self, total, MAX(self, total - inlined_share));
}

static json_t *deopts_json(json_t *counts)
{
    json_t *deopts = json_array();
    for (void *at = json_object_iter(counts); at; at = json_object_iter_next(counts, at))
        json_array_append_new(deopts, json_pack("{ss sO}", "reason", json_object_iter_key(at), "count",
                                                json_object_iter_value(at)));
    return deopts;
}

static bool is_worth_showing(const Listing *listing, const Scope *scope)
{
    return listing->whole || scope->has_deopts || heat_of(share(listing, scope->tally.total)) > HEAT_PLAIN;
}

static json_t *line_json(Listing *listing, const Stretch *stretch, const Line *line, unsigned depth)
{
    g_autofree char *text = source_text_line(stretch->text, line->number);
    bool approximate = line->approximate > line->tally.total.count / 2;
    json_t *inlined = json_array();
    double inlined_share = 0;
    if (line->inlined)
        g_ptr_array_sort(line->inlined, scope_compare);
    for (guint i = 0; line->inlined && depth < MAX_INLINING && i < line->inlined->len; i++) {
        const Scope *scope = line->inlined->pdata[i];
        if (!is_worth_showing(listing, scope))
            continue;
        inlined_share += share(listing, scope->tally.total);
        json_array_append_new(inlined, scope_json(listing, scope, depth + 1));
    }
    json_t *row = json_pack("{sI ss? sI ss? sb so so}", "id", (json_int_t)line->id, "file", stretch->name,
                            "line", (json_int_t)line->number, "text", text, "approximate", approximate,
                            "deopts", deopts_json(line->deopts), "inlined", inlined);
    add_tally(listing, row, &line->tally, inlined_share);
    if (approximate && heat_of(share(listing, line->tally.total)) > HEAT_PLAIN)
        profile_add_note(listing->outline->profile, stretch->is_java ? APPROXIMATE_IN_JAVA : APPROXIMATE);
    return row;
}

static void add_unsampled(Listing *listing, json_t *rows, Stretch *stretch, uint64_t from, uint64_t to)
{
    for (uint64_t number = MAX(from, stretch->next); number <= to; number++) {
        g_autofree char *text = source_text_line(stretch->text, number);
        if (!text || listing->unsampled_lines++ >= MAX_UNSAMPLED_LINES)
            return;
        json_array_append_new(rows, line_json(listing, stretch, &(Line){.number = number}, 0));
        stretch->next = number + 1;
    }
}

static Stretch plan_stretch(const Listing *listing, const Scope *scope, const SourceText *text, Line **lines,
                            guint count, unsigned depth)
{
    const FrameInfo *function = &scope->function;
    Cut cut = listing->whole ? whole_cut : depth ? inlined_cut : own_cut;
    Stretch stretch = {lines[0]->file,
                       text,
                       lines[0]->number,
                       lines[count - 1]->number,
                       cut.context,
                       1,
                       function->kind == FRAME_METHOD};
    if (lines[0]->file != function->file || !function->start_line)
        return stretch;
    /* A class file knows only a method's first statement; its heading is above that. */
    uint32_t start = function->start_line;
    if (stretch.is_java)
        start = source_text_heading(text, start);
    stretch.first = MIN(stretch.first, start);
    stretch.last = source_text_function_end(text, start, stretch.last);
    if (stretch.last - stretch.first < cut.short_lines)
        stretch.context = cut.short_lines;
    return stretch;
}

static void add_stretch(Listing *listing, json_t *rows, Stretch stretch, Line **lines, guint count,
                        unsigned depth)
{
    if (stretch.first < lines[0]->number)
        add_unsampled(listing, rows, &stretch, stretch.first, stretch.first);
    for (guint i = 0; i < count; i++) {
        uint64_t number = lines[i]->number;
        uint64_t limit = i + 1 < count ? lines[i + 1]->number - 1 : stretch.last;
        if (number > stretch.first)
            add_unsampled(listing, rows, &stretch, number - MIN(stretch.context, number - stretch.first),
                          number - 1);
        json_array_append_new(rows, line_json(listing, &stretch, lines[i], depth));
        stretch.next = number + 1;
        add_unsampled(listing, rows, &stretch, number + 1, MIN(number + stretch.context, limit));
    }
}

static gboolean collect_line(void *key G_GNUC_UNUSED, void *line, void *lines)
{
    g_ptr_array_add(lines, line);
    return false;
}

static bool has_samples(const Line *line)
{
    bool found = line->tally.total.count || json_object_size(line->deopts);
    for (guint i = 0; i < line->inlined->len; i++)
        found |= ((const Scope *)line->inlined->pdata[i])->has_deopts;
    return found;
}

/* The function's own file comes first, and the samples that have no line last. */
static int compare_files(gconstpointer left, gconstpointer right, gpointer own)
{
    const Line *a = *(Line *const *)left, *b = *(Line *const *)right;
    return COMPARE(!a->number, !b->number) ?: COMPARE(a->file != own, b->file != own);
}

static const SourceFile *source_of(Listing *listing, const char *name, FrameKind kind)
{
    static const SourceFile none = {0};
    const SourceFile *file = name ? sources_get(listing->sources, name, kind) : &none;
    if (file->problem)
        profile_add_note(listing->outline->profile, file->problem);
    return file;
}

static json_t *lines_json(Listing *listing, const Scope *scope, unsigned depth)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    g_tree_foreach(scope->lines, collect_line, all);
    g_ptr_array_sort_with_data(all, compare_files, (gpointer)scope->function.file);
    Line **lines = (Line **)all->pdata;
    guint total = 0;
    for (guint i = 0; i < all->len; i++)
        if (listing->whole || has_samples(lines[i]))
            lines[total++] = lines[i];

    json_t *rows = json_array();
    for (guint from = 0, count; from < total; from += count) {
        for (count = 1; from + count < total && lines[from + count]->file == lines[from]->file;)
            count++;
        const SourceText *text = source_of(listing, lines[from]->file, scope->function.kind)->text;
        add_stretch(listing, rows, plan_stretch(listing, scope, text, lines + from, count, depth),
                    lines + from, count, depth);
    }
    return rows;
}

static json_t *scope_json(Listing *listing, const Scope *scope, unsigned depth)
{
    const SourceFile *file = source_of(listing, scope->function.file, scope->function.kind);
    json_t *json = answer_frame_json(&scope->function);
    add_tally(listing, json, &scope->tally, 0);
    json_object_update_new(json, json_pack("{ss? sb so}", "path", file->text ? file->path : NULL, "changed",
                                           file->changed, "lines", lines_json(listing, scope, depth)));
    return json;
}

static void note_missing_lines(Profile *profile, const Scope *scope)
{
    const Line *none = g_tree_lookup(scope->lines, &(Line){0});
    if (!none || none->tally.total.count < scope->tally.total.count)
        return;
    g_autofree char *note =
        g_strdup_printf("the samples of %s have no lines: %s", scope->function.name,
                        scope->function.kind == FRAME_KERNEL ? "it is in the kernel"
                        : scope->function.module ? "build it with -g, or install its debug symbols"
                                                 : "a perf map or a collapsed file names only functions");
    profile_add_note(profile, note);
}

json_t *listing_new(Outline *outline, const ListingSettings *settings)
{
    Listing listing = {.outline = outline, .whole = settings->whole};
    json_t *functions = json_array();
    for (guint i = 0; i < outline->functions->len; i++) {
        const Scope *scope = outline->functions->pdata[i];
        if (i > 0 && !is_worth_showing(&listing, scope))
            continue;
        g_autoptr(GArray) runners = g_array_new(false, false, sizeof(Runner));
        for (guint j = 0; j < settings->runners->len; j++) {
            const Runner *runner = &g_array_index(settings->runners, Runner, j);
            if (g_hash_table_contains(scope->processes, GUINT_TO_POINTER(runner->id)))
                g_array_append_vals(runners, runner, 1);
        }
        listing.sources = sources_new(runners, settings->folders);
        note_missing_lines(outline->profile, scope);
        json_array_append_new(functions, scope_json(&listing, scope, 0));
        sources_free(listing.sources);
    }
    return functions;
}
