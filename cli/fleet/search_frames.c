/* From the ids of frames to their names, and back. */
#include "cli/fleet/search.h"

#include <inttypes.h>
#include <string.h>

/* They take the place of a table's spare rows, so they must be fewer. */
#define MAX_MARKERS 100
#define FRAME_COLUMNS "id, name, file, module, tier, start_line, line, frame_kind, flags"

static FrameInfo read_frame(Rows *rows)
{
    FrameInfo frame = {0};
    frame.name = rows_text(rows) ?: FRAME_NAME_UNKNOWN;
    frame.file = rows_text(rows);
    frame.module = rows_text(rows);
    frame.tier = rows_text(rows);
    frame.start_line = rows_u64(rows);
    frame.line = rows_u64(rows);
    uint64_t kind = rows_u64(rows);
    frame.kind = kind <= FRAME_MARKER ? kind : FRAME_NATIVE;
    frame.flags = rows_u64(rows);
    return frame;
}

void search_want_frame(Search *search, uint64_t id)
{
    intern(&search->frame_ids, &id);
}

static bool name_some(Search *search, const uint64_t *ids, size_t count, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(list, "%s%" PRIu64, i ? "," : "", ids[i]);
    g_autoptr(Rows) rows = clickhouse_select(
        search->http, error, "SELECT " FRAME_COLUMNS " FROM frames WHERE id IN (%s)", list->str);
    while (rows && rows_next(rows)) {
        uint64_t id = rows_u64(rows);
        FrameInfo frame = read_frame(rows);
        NamedFrame *named = intern_at(&search->frame_ids, intern(&search->frame_ids, &id));
        *named = (NamedFrame){id, reducer_frame(search->reducer, &frame), true};
    }
    return rows && rows_check(rows, error);
}

static int compare_ids(gconstpointer left, gconstpointer right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

bool search_name_frames(Search *search, GError **error)
{
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (uint32_t i = 0; i < search->frame_ids.count; i++) {
        const NamedFrame *named = intern_at(&search->frame_ids, i);
        if (!named->found)
            g_array_append_vals(ids, &named->id, 1);
    }
    g_array_sort(ids, compare_ids); /* each query then reads its own stretch of the table */
    for (guint done = 0; done < ids->len; done += SEARCH_MAX_IDS)
        if (!name_some(search, &g_array_index(ids, uint64_t, done), MIN(ids->len - done, SEARCH_MAX_IDS),
                       error))
            return false;
    return true;
}

FrameId search_frame(const Search *search, uint64_t id)
{
    const NamedFrame *named = intern_at(&search->frame_ids, intern_find(&search->frame_ids, &id));
    FrameInfo marker = {.name = id ? FRAME_NAME_UNKNOWN : FRAME_NAME_OTHER, .kind = FRAME_MARKER};
    return named->found ? named->frame : reducer_frame(search->reducer, &marker);
}

char *search_focus_condition(Search *search, GError **error)
{
    const char *focus = search->query->focus;
    if (!focus)
        return g_strdup("");
    /* The focus is a name, or a label, which starts with the name. */
    g_autoptr(GString) literal = g_string_new(NULL);
    clickhouse_append_literal(literal, focus);
    g_autoptr(Rows) rows = clickhouse_select(
        search->http, error,
        "SELECT " FRAME_COLUMNS " FROM frames WHERE name = substring(%s, 1, length(name))", literal->str);
    g_autoptr(GString) sql = g_string_new(" AND arrayExists(frame -> frame IN (0");
    while (rows && rows_next(rows)) {
        uint64_t id = rows_u64(rows);
        FrameInfo frame = read_frame(rows);
        if (query_focuses_on(search->query, &frame))
            g_string_append_printf(sql, ",%" PRIu64, id);
    }
    return rows && rows_check(rows, error) ? g_strconcat(sql->str, "), frames)", NULL) : NULL;
}

char *search_markers_first(Search *search, const char *column, GError **error)
{
    if (!search->query->limit || search->query->step_ns)
        return g_strdup("");
    g_autoptr(GString) names = g_string_new(NULL);
    for (Marker marker = 0; marker < MARKER_COUNT; marker++)
        clickhouse_append_literal(g_string_append(names, marker ? "," : ""), marker_name(marker));
    g_autoptr(Rows) rows =
        clickhouse_select(search->http, error, "SELECT DISTINCT id FROM frames WHERE name IN (%s) LIMIT %d",
                          names->str, MAX_MARKERS);
    g_autoptr(GString) sql = g_string_new(column);
    g_string_append(sql, " IN (0");
    while (rows && rows_next(rows))
        g_string_append_printf(sql, ",%" PRIu64, rows_u64(rows));
    return rows && rows_check(rows, error) ? g_strconcat(sql->str, ") DESC, ", NULL) : NULL;
}
