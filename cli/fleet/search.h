/* One query on its way through ClickHouse. The server selects, groups and sums; what comes back goes through
 * the same reducer as a daemon's samples, which names, orders and limits it. */
#pragma once

#include "cli/fleet/clickhouse.h"
#include "proto/reducer.h"

/* So many ids of frames fit ClickHouse's default max_query_size. */
#define SEARCH_MAX_IDS 10000

typedef struct {
    Http *http;
    const Query *query;
    Query rest; /* what is left for the reducer */
    Reducer *reducer;
    Profile *summary;      /* its coverage becomes the answer's */
    InternTable frame_ids; /* NamedFrame */
    int64_t first_slot_ns;
    GString *where; /* the period and the selectors */
} Search;

typedef struct {
    uint64_t id; /* the key */
    FrameId frame;
    bool found;
} NamedFrame;

/* search_sql.c */

/* "FROM table FINAL PREWHERE ...", for the selected rows of one kind. More conditions may follow, with AND.
 */
char *search_from(const Search *search, RowKind kind, const char *array_join);
/* Appends the conditions for windows that touch the period, and for the selectors in the mask. */
void search_append_conditions(GString *sql, const Search *search, uint32_t selectors);
/* The start of the step that holds the time in `column`. */
char *search_step(const Search *search, const char *column);
/* The tags that the answer tells apart, as expressions with a comma after each. */
char *search_tag_columns(const Search *search);
/* Reads those columns. */
Tags search_read_tags(const Search *search, Rows *rows);

/* search_frames.c */

void search_want_frame(Search *search, uint64_t id);
/* Looks up the frames that are wanted. */
bool search_name_frames(Search *search, GError **error);
/* The reducer's frame for an id that has been looked up. */
FrameId search_frame(const Search *search, uint64_t id);
/* " AND ...", for stacks that hold the focus. */
char *search_focus_condition(Search *search, GError **error);
/* The start of an ORDER BY that keeps the markers within a table's limit, for the reducer to count. */
char *search_markers_first(Search *search, const char *column, GError **error);

/* search_coverage.c */

/* Sets the period, gaps, hosts and selected samples of the summary, and `where`. */
bool search_coverage(Search *search, GError **error);

/* search_samples.c: each adds to the reducer. */

bool search_totals(Search *search, GError **error);
bool search_functions(Search *search, GError **error);
bool search_stacks(Search *search, bool cpu, GError **error);
bool search_pauses(Search *search, GError **error);
