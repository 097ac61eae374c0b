/* Statements for ClickHouse, and profd's tables in it. docs/fleet.md describes them. All SQL here must run on
 * 18.16, which Debian has, and on current releases. */
#pragma once

#include "cli/fleet/http.h"
#include "cli/fleet/rows.h"

/* What a row of `sums` or `stacks` holds. These numbers are stored. */
typedef enum {
    KIND_WINDOW,    /* when the host sampled, and how */
    KIND_TOTAL,     /* a thread's CPU samples */
    KIND_FUNCTIONS, /* self and total of each function of a program */
    KIND_PAUSES,    /* a process's GC pauses of one kind */
    KIND_STACK,     /* a process's stack of functions */
    KIND_DETAIL,    /* a thread's stack, with lines, tiers and the interpreter's machinery */
} RowKind;

typedef enum {
    TABLE_FRAMES,
    TABLE_STACKS,
    TABLE_SUMS, /* last, so that a window is listed only when all of it is there */
    TABLE_COUNT,
} TableId;

/* ClickHouse's own number for what went wrong; 0 if the error is not its. */
unsigned clickhouse_code(const GError *error);
bool clickhouse_lacks_tables(const GError *error);

bool clickhouse_create_tables(Http *http, GError **error);
/* Returns once the rows are on their shard. */
bool clickhouse_insert(Http *http, TableId table, const GString *rows, GError **error);
Rows *clickhouse_select(Http *http, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Appends a string literal in which only letters and digits stand for themselves. */
void clickhouse_append_literal(GString *sql, const char *text);
