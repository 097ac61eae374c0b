#include "cli/fleet/search.h"

#include "cli/fleet/parcel.h"

#include <inttypes.h>
#include <string.h>

#define GROUP(name) (1u << GROUP_##name)

typedef struct {
    const char *column;
    size_t offset; /* in Tags */
    bool number;
    uint32_t groups; /* the tables that show it */
    uint32_t keep;   /* the stacks that do */
} TagColumn;

static const TagColumn tag_columns[] = {
    {"pid", offsetof(Tags, pid), true, GROUP(PROCESS) | GROUP(THREAD), KEEP_ORIGIN},
    {"tid", offsetof(Tags, tid), true, GROUP(THREAD), KEEP_THREAD},
    {"comm", offsetof(Tags, comm), false, GROUP(PROCESS) | GROUP(THREAD), KEEP_ORIGIN | KEEP_COMM},
    {"thread", offsetof(Tags, thread), false, GROUP(THREAD), KEEP_THREAD},
    {"program", offsetof(Tags, program), false, GROUP(PROCESS), KEEP_ORIGIN},
    {"service", offsetof(Tags, service), false, GROUP(SERVICE), KEEP_ORIGIN},
    {"unit", offsetof(Tags, unit), false, GROUP(UNIT), KEEP_ORIGIN},
    {"container", offsetof(Tags, container), false, GROUP(CONTAINER), KEEP_ORIGIN},
    {"host", offsetof(Tags, host), false, GROUP(PROCESS) | GROUP(THREAD) | GROUP(HOST), KEEP_ORIGIN},
};
static const TagColumn labels_column = {"labels", .groups = GROUP(LABEL), .keep = KEEP_ORIGIN};

static bool shows(const Query *query, const TagColumn *column)
{
    return query->group == GROUP_STACK ? query->keep & column->keep : column->groups >> query->group & 1;
}

static void append_starts_with(GString *sql, const char *column, const char *prefix)
{
    g_string_append_printf(sql, "substring(%s, 1, %zu) = ", column, strlen(prefix));
    clickhouse_append_literal(sql, prefix);
}

char *search_tag_columns(const Search *search)
{
    const Query *query = search->query;
    GString *sql = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(tag_columns); i++)
        if (shows(query, &tag_columns[i]))
            g_string_append_printf(sql, "%s, ", tag_columns[i].column);
    if (query->group == GROUP_LABEL) {
        g_autofree char *prefix = g_strconcat(query->group_label, "=", NULL);
        append_starts_with(g_string_append(sql, "arrayFilter(pair -> "), "pair", prefix);
        g_string_append(sql, ", labels), ");
    } else if (shows(query, &labels_column)) {
        g_string_append(sql, "labels, ");
    }
    return g_string_free(sql, FALSE);
}

Tags search_read_tags(const Search *search, Rows *rows)
{
    Tags tags = {0};
    for (const TagColumn *column = tag_columns; column < tag_columns + G_N_ELEMENTS(tag_columns); column++) {
        if (shows(search->query, column) && column->number)
            G_STRUCT_MEMBER(int32_t, &tags, column->offset) = (int32_t)(rows_u64(rows) & INT32_MAX);
        else if (shows(search->query, column))
            G_STRUCT_MEMBER(const char *, &tags, column->offset) = rows_text(rows);
    }
    tags.labels = shows(search->query, &labels_column) ? rows_texts(rows) : NULL;
    return tags;
}

/* The same test as query_selects() makes. */
static void append_match(GString *sql, Selector selector, const char *value)
{
    const char *column = selector_name(selector);
    g_autofree char *other = selector == SELECT_COMM   ? g_strndup(value, QUERY_COMM_LENGTH)
                             : selector == SELECT_HOST ? g_strdup(value)
                                                       : g_strconcat(value, ".service", NULL);
    if (selector == SELECT_PID) {
        g_string_append_printf(sql, "pid = %" PRIu64, g_ascii_strtoull(value, NULL, 10));
    } else if (selector == SELECT_CONTAINER) {
        append_starts_with(sql, column, value);
    } else if (selector == SELECT_LABEL) {
        clickhouse_append_literal(g_string_append(sql, "has(labels, "), value);
        g_string_append_c(sql, ')');
    } else {
        g_string_append_printf(sql, "%s IN (", column);
        clickhouse_append_literal(sql, value);
        clickhouse_append_literal(g_string_append(sql, ", "), other);
        g_string_append_c(sql, ')');
    }
}

/* One of the values must match, of those that start with the first `length` bytes of values[0]. */
static void append_any(GString *sql, Selector selector, char **values, size_t length)
{
    for (char **value = values; *value; value++)
        if (strncmp(*value, values[0], length) == 0)
            append_match(g_string_append(sql, value == values ? " AND (" : " OR "), selector, *value);
    g_string_append_c(sql, ')');
}

static void append_selector(GString *sql, Selector selector, char **values)
{
    for (char **value = values; value && *value; value++) {
        size_t length = selector == SELECT_LABEL ? strcspn(*value, "=") + 1 : 0;
        char **first = values;
        while (strncmp(*first, *value, length) != 0)
            first++;
        if (first == value)
            append_any(sql, selector, value, length);
    }
}

void search_append_conditions(GString *sql, const Search *search, uint32_t selectors)
{
    const Query *query = search->query;
    int64_t until_ns = query->until_ns ?: (int64_t)INT32_MAX * NS_PER_SECOND;
    g_string_append_printf(sql,
                           "slot >= toDateTime(%" PRId64 ") AND slot <= toDateTime(%" PRId64 ") "
                           "AND until > %" PRId64 " AND since < %" PRId64,
                           search->first_slot_ns / NS_PER_SECOND, parcel_floor(until_ns - 1) / NS_PER_SECOND,
                           query->since_ns, until_ns);
    for (Selector selector = 0; selector < SELECT_COUNT; selector++)
        if (selectors >> selector & 1)
            append_selector(sql, selector, query->select[selector]);
}

/* PREWHERE is safe before FINAL here, since the copies of a row are equal. */
char *search_from(const Search *search, RowKind kind, const char *array_join)
{
    return g_strdup_printf("FROM %s FINAL%s%s PREWHERE kind = %d AND %s WHERE 1",
                           kind < KIND_STACK ? "sums" : "stacks", array_join ? " ARRAY JOIN " : "",
                           array_join ?: "", kind, search->where->str);
}

char *search_step(const Search *search, const char *column)
{
    const Query *query = search->query;
    int64_t step_ns = query->step_ns ?: TIME_MAX_NS;
    return g_strdup_printf("toInt64(%" PRId64 " + intDiv(greatest(%s - %" PRId64 ", toInt64(0)), %" PRId64
                           ") * %" PRId64 ")",
                           query->since_ns, column, query->since_ns, step_ns, step_ns);
}
