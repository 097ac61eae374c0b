#include "cli/live/pane.h"

#include "cli/describe.h"
#include "cli/neighbours.h"
#include "cli/text.h"

static void row_free(gpointer data)
{
    Row *row = data;
    g_free(row->name);
    g_free(row->place);
    g_free(row->target);
    g_free(row->host);
    g_free(row);
}

Pane *pane_new(const Query *query)
{
    Pane *pane = g_new0(Pane, 1);
    pane->query = *query;
    pane->most = query->limit;
    pane->query.limit = 0; /* the filter and the sort must see every row */
    pane->sort = query->by_total ? SORT_TOTAL : SORT_SELF;
    pane->filter = g_string_new(NULL);
    pane->rows = g_ptr_array_new_with_free_func(row_free);
    pane->shown = g_ptr_array_new();
    return pane;
}

Pane *pane_open(Pane *pane)
{
    const Row *row = pane->shown->len ? pane->shown->pdata[pane->cursor] : NULL;
    if (!row || !row->target || row->section == SECTION_FUNCTION)
        return NULL;
    Pane *opened = pane_new(&pane->query);
    opened->parent = pane;
    opened->title = g_strdup(row->name);
    opened->narrowing[0] = g_strdup(row->target);
    opened->calls = row->selector == SELECT_COUNT;
    opened->query.group = opened->calls ? GROUP_STACK : GROUP_FUNCTION;
    if (opened->calls) {
        opened->query.focus = opened->narrowing[0];
        opened->sort = SORT_TOTAL;
    } else {
        opened->query.select[row->selector] = opened->narrowing;
    }
    opened->host[0] = g_strdup(row->host);
    if (row->host)
        opened->query.select[SELECT_HOST] = opened->host;
    return opened;
}

Pane *pane_close(Pane *pane)
{
    Pane *parent = pane->parent;
    g_free(pane->narrowing[0]);
    g_free(pane->host[0]);
    g_free(pane->title);
    g_string_free(pane->filter, TRUE);
    profile_free(pane->answer);
    g_ptr_array_unref(pane->rows);
    g_ptr_array_unref(pane->shown);
    g_free(pane);
    return parent;
}

static Row *add_row(Pane *pane, Section section, Amount self, Amount total)
{
    Row *row = g_new(Row, 1);
    *row = (Row){.section = section, .self = self, .total = total, .selector = SELECT_COUNT};
    g_ptr_array_add(pane->rows, row);
    return row;
}

static void name_by_frame(Row *row, const FrameInfo *frame)
{
    row->name = function_name(frame);
    row->place = function_place(frame, frame->line ? frame->line : frame->start_line);
    row->category = function_category(frame);
    row->target = frame_label(frame);
}

static void name_by_group(Row *row, const Pane *pane, const Entry *entry)
{
    g_autofree char *name = describe_row(pane->answer, entry, &pane->query);
    const Tags *tags = profile_tags(pane->answer, entry->tags);
    const char *values[] = {[SELECT_SERVICE] = tags->service,
                            [SELECT_UNIT] = tags->unit,
                            [SELECT_CONTAINER] = tags->container,
                            [SELECT_HOST] = tags->host};
    row->name = text_printable(name);
    row->place = g_strdup("");
    row->category = CATEGORY_PROCESS;
    if (pane->query.group == GROUP_PROCESS && tags->pid) {
        row->selector = SELECT_PID;
        row->target = g_strdup_printf("%d", tags->pid);
        row->host = g_strdup(tags->host);
    }
    for (Selector selector = 0; selector < G_N_ELEMENTS(values) && !tags->pid; selector++) {
        if (values[selector] && !row->target) {
            row->selector = selector;
            row->target = g_strdup(values[selector]);
        }
    }
}

static void list_table(Pane *pane)
{
    bool functions = pane->query.group == GROUP_FUNCTION || pane->query.group == GROUP_LINE;
    for (uint32_t i = 0; i < pane->answer->entries.count; i++) {
        const Entry *entry = profile_entry(pane->answer, i);
        Row *row = add_row(pane, SECTION_TABLE, entry->self, entry->total);
        if (functions && entry->stack != STACK_ROOT)
            name_by_frame(row, profile_leaf(pane->answer, entry->stack));
        else
            name_by_group(row, pane, entry);
    }
}

static void list_neighbours(Pane *pane, Section section, const GArray *neighbours)
{
    for (guint i = 0; i < neighbours->len; i++) {
        const Neighbour *neighbour = &g_array_index(neighbours, Neighbour, i);
        name_by_frame(add_row(pane, section, (Amount){0}, neighbour->amount),
                      profile_frame(pane->answer, neighbour->frame));
    }
}

static void list_calls(Pane *pane)
{
    g_autoptr(Neighbours) found = neighbours_new(pane->answer, &pane->query);
    if (!found)
        return;
    list_neighbours(pane, SECTION_CALLERS, found->callers);
    name_by_frame(add_row(pane, SECTION_FUNCTION, found->self, found->total),
                  profile_frame(pane->answer, found->frame));
    list_neighbours(pane, SECTION_CALLEES, found->callees);
}

static int compare_rows(gconstpointer a, gconstpointer b, gpointer data)
{
    const Pane *pane = data;
    const Row *left = *(Row *const *)a, *right = *(Row *const *)b;
    if (left->section != right->section)
        return left->section < right->section ? -1 : 1;
    int order = 0;
    for (Sort sort = pane->sort; sort < SORT_NAME && !order; sort++) {
        uint64_t first = amount_size(sort == SORT_SELF ? left->self : left->total);
        uint64_t second = amount_size(sort == SORT_SELF ? right->self : right->total);
        order = (first < second) - (first > second);
    }
    if (!order)
        order = g_ascii_strcasecmp(left->name, right->name);
    return pane->reversed ? -order : order;
}

static bool passes(const Row *row, const char *folded_filter)
{
    if (!*folded_filter || row->section == SECTION_FUNCTION)
        return true;
    g_autofree char *text = g_strjoin(" ", row->name, row->place, NULL);
    g_autofree char *folded = g_utf8_casefold(text, -1);
    return strstr(folded, folded_filter);
}

void pane_arrange(Pane *pane)
{
    g_autofree char *filter = g_utf8_casefold(pane->filter->str, -1);
    g_ptr_array_set_size(pane->shown, 0);
    for (guint i = 0; i < pane->rows->len; i++)
        if (passes(pane->rows->pdata[i], filter))
            g_ptr_array_add(pane->shown, pane->rows->pdata[i]);
    g_ptr_array_sort_with_data(pane->shown, compare_rows, pane);
    if (pane->most && pane->shown->len > pane->most)
        g_ptr_array_set_size(pane->shown, pane->most);
    pane->cursor = 0;
}

static gboolean is_same_row(gconstpointer a, gconstpointer b)
{
    const Row *left = a, *right = b;
    return left->section == right->section && g_str_equal(left->name, right->name) &&
           g_str_equal(left->place, right->place);
}

void pane_take(Pane *pane, Profile *answer)
{
    unsigned cursor = pane->cursor;
    const Row *chosen = cursor ? pane->shown->pdata[cursor] : NULL;
    g_autoptr(GPtrArray) old_rows G_GNUC_UNUSED = pane->rows; /* they hold `chosen` */
    pane->rows = g_ptr_array_new_with_free_func(row_free);
    profile_free(pane->answer);
    pane->answer = answer;
    if (answer && pane->calls)
        list_calls(pane);
    else if (answer)
        list_table(pane);
    pane_arrange(pane);
    if (chosen)
        g_ptr_array_find_with_equal_func(pane->shown, chosen, is_same_row, &cursor);
    pane_move(pane, cursor);
}

void pane_regroup(Pane *pane, int by)
{
    if (pane->calls)
        return;
    bool fleet = pane->answer && pane->answer->coverage.hosts > 1;
    Grouping group = pane->query.group;
    do
        group = (group + GROUP_COUNT + by) % GROUP_COUNT;
    while (group == GROUP_STACK || (group == GROUP_HOST && !fleet) ||
           (group == GROUP_LABEL && !pane->query.group_label));
    pane->query.group = group;
    g_string_truncate(pane->filter, 0);
    pane_take(pane, NULL);
}

void pane_move(Pane *pane, int by)
{
    int64_t last = MAX((int64_t)pane->shown->len - 1, 0);
    pane->cursor = CLAMP((int64_t)pane->cursor + by, 0, last);
}
