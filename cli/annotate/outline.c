#include "cli/annotate/outline.h"

#include "proto/sample_type.h"

typedef struct {
    FrameId function;
    bool is_focus;
} FrameFacts;

static void line_free(void *data)
{
    Line *line = data;
    json_decref(line->deopts);
    g_ptr_array_unref(line->inlined);
    g_free(line);
}

static void scope_free(void *data)
{
    Scope *scope = data;
    g_tree_unref(scope->lines);
    g_hash_table_unref(scope->processes);
    g_free(scope);
}

static int compare_lines(gconstpointer left, gconstpointer right, gpointer context G_GNUC_UNUSED)
{
    const Line *a = left, *b = right;
    return g_strcmp0(a->file, b->file) ?: COMPARE(a->number, b->number);
}

int scope_compare(gconstpointer left, gconstpointer right)
{
    const Scope *a = *(Scope *const *)left, *b = *(Scope *const *)right;
    return COMPARE(amount_size(b->tally.total), amount_size(a->tally.total))
               ?: frame_compare(&a->function, &b->function);
}

static FrameFacts facts_of(Outline *outline, FrameId id)
{
    while (outline->frames->len <= id) {
        FrameInfo frame = *profile_frame(outline->profile, outline->frames->len),
                  function = frame_function(&frame);
        function.tier = outline->query->keep & KEEP_TIERS ? frame.tier : NULL;
        FrameFacts facts = {profile_intern_frame(outline->profile, &function),
                            query_focuses_on(outline->query, &frame)};
        g_array_append_val(outline->frames, facts);
    }
    return g_array_index(outline->frames, FrameFacts, id);
}

static Scope *scope_among(Outline *outline, GPtrArray *scopes, FrameId key)
{
    for (guint i = 0; i < scopes->len; i++)
        if (((Scope *)scopes->pdata[i])->key == key)
            return scopes->pdata[i];
    Scope *scope = g_new(Scope, 1);
    *scope = (Scope){.key = key,
                     .function = *profile_frame(outline->profile, key),
                     .lines = g_tree_new_full(compare_lines, NULL, NULL, line_free),
                     .processes = g_hash_table_new(NULL, NULL)};
    g_ptr_array_add(scopes, scope);
    return scope;
}

static Line *line_in(Outline *outline, Scope *scope, const FrameInfo *frame)
{
    /* A native function learns its place from its frames, whose lines may be in other files too. */
    if (frame->file && !scope->function.start_line && (frame->start_line || !scope->function.file)) {
        scope->function.file = frame->file;
        scope->function.start_line = frame->start_line;
    }
    Line wanted = {.file = frame->line ? frame->file : NULL, .number = frame->line};
    Line *line = g_tree_lookup(scope->lines, &wanted);
    if (line)
        return line;
    line = g_memdup2(&wanted, sizeof wanted);
    line->id = ++outline->line_count;
    line->deopts = json_object();
    line->inlined = g_ptr_array_new_with_free_func(scope_free);
    g_tree_insert(scope->lines, line, line);
    return line;
}

static bool count_once(Tally *tally, uint32_t serial, Amount amount)
{
    if (tally->counted == serial)
        return false;
    tally->counted = serial;
    amount_add(&tally->total, amount);
    return true;
}

static void count_leaf(GPtrArray *scopes, Line *line, const Entry *entry)
{
    if (entry->type == SAMPLE_CPU) {
        amount_add(&line->tally.self, entry->self);
        amount_add(&((Scope *)scopes->pdata[scopes->len - 1])->tally.self, entry->self);
    } else if (entry->type == SAMPLE_DEOPT) {
        const char *detail = entry->detail ?: "";
        uint64_t count = json_integer_value(json_object_get(line->deopts, detail)) + entry->self.count;
        json_object_set_new(line->deopts, detail, json_integer((json_int_t)count));
        for (guint i = 0; i < scopes->len; i++)
            ((Scope *)scopes->pdata[i])->has_deopts = true;
    }
}

/* A call of the function by itself, inlined or not, starts again at its own lines. `serial` is above 0. */
static Line *follow(Outline *outline, const Entry *entry, uint32_t serial)
{
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(FrameId));
    g_autoptr(GPtrArray) scopes = g_ptr_array_new();
    profile_unwind(outline->profile, entry->stack, frames);
    Amount cpu = entry->type == SAMPLE_CPU ? entry->self : (Amount){0};
    Line *line = NULL;
    for (guint i = frames->len; i-- > 0;) {
        FrameFacts facts = facts_of(outline, g_array_index(frames, FrameId, i));
        const FrameInfo *frame = profile_frame(outline->profile, g_array_index(frames, FrameId, i));
        if (!facts.is_focus && !(line && frame->flags & FRAME_INLINED)) {
            line = NULL;
            continue;
        }
        Scope *scope =
            scope_among(outline, facts.is_focus ? outline->functions : line->inlined, facts.function);
        if (facts.is_focus) {
            g_ptr_array_set_size(scopes, 0);
            if (entry->self.count)
                g_hash_table_add(scope->processes, GUINT_TO_POINTER(entry->tags));
        }
        g_ptr_array_add(scopes, scope);
        line = line_in(outline, scope, frame);
        count_once(&scope->tally, serial, cpu);
        if (count_once(&line->tally, serial, cpu) && frame->flags & FRAME_APPROXIMATE)
            line->approximate += cpu.count;
    }
    if (scopes->len)
        amount_add(&outline->total, cpu);
    if (line)
        count_leaf(scopes, line, entry);
    return line;
}

Outline *outline_new(Profile *profile, const Query *query)
{
    Outline *outline = g_new(Outline, 1);
    *outline = (Outline){.profile = profile,
                         .query = query,
                         .functions = g_ptr_array_new_with_free_func(scope_free),
                         .frames = g_array_new(false, false, sizeof(FrameFacts))};
    for (uint32_t i = 0; i < profile->entries.count; i++)
        follow(outline, profile_entry(profile, i), i + 1);
    g_ptr_array_sort(outline->functions, scope_compare);
    return outline;
}

void outline_free(Outline *outline)
{
    if (!outline)
        return;
    g_ptr_array_unref(outline->functions);
    g_array_unref(outline->frames);
    g_free(outline);
}

const Line *outline_line(Outline *outline, StackId stack)
{
    return follow(outline, &(Entry){.stack = stack}, UINT32_MAX);
}
