/* One screenful of the live view: a question, its latest answer as rows, and the reader's place in them. */
#pragma once

#include "cli/describe.h"

typedef enum {
    SORT_SELF,
    SORT_TOTAL,
    SORT_NAME,
    SORT_COUNT,
} Sort;

/* Rows are ordered by section first. A table has the first alone. */
typedef enum {
    SECTION_TABLE,
    SECTION_CALLERS,
    SECTION_FUNCTION,
    SECTION_CALLEES,
} Section;

typedef struct {
    Section section;
    char *name;  /* printable, like `place` */
    char *place; /* perhaps empty */
    Category category;
    Amount self;  /* of a caller or callee: nothing */
    Amount total; /* of a caller or callee: the samples that pass through that call */
    /* What opening the row narrows the query to; NULL if it cannot be opened. */
    char *target;
    Selector selector; /* SELECT_COUNT where `target` is a function */
    char *host;        /* of a fleet's process, whose PID other hosts have too */
} Row;

typedef struct Pane Pane;

struct Pane {
    Pane *parent; /* the pane that it was opened from */
    Query query;  /* borrows from the parent's, and from the next two */
    char *narrowing[2];
    char *host[2];
    char *title;   /* of the row that was opened */
    bool calls;    /* it shows the callers and callees of the query's focus */
    unsigned most; /* rows to show; 0 for all */
    Sort sort;
    bool reversed;
    GString *filter;

    Profile *answer;  /* NULL until the first one */
    GPtrArray *rows;  /* Row */
    GPtrArray *shown; /* the rows that pass the filter, in order */
    unsigned cursor;  /* in `shown` */
    unsigned scroll;  /* the first line on the screen */
};

Pane *pane_new(const Query *query);
/* A pane for the row under the cursor, or NULL if that leads nowhere. It owns `pane`. */
Pane *pane_open(Pane *pane);
/* Frees one pane, and returns its parent. */
Pane *pane_close(Pane *pane);

/* Takes `answer`. A cursor that the reader has moved stays with its row. */
void pane_take(Pane *pane, Profile *answer);
/* Call after changing the sort or the filter. */
void pane_arrange(Pane *pane);
/* Goes to the next or the previous grouping, and drops the answer. */
void pane_regroup(Pane *pane, int by);
void pane_move(Pane *pane, int by);
