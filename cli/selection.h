/* From a reading verb's options to a source and a query, and from an empty answer to its cause. */
#pragma once

#include "cli/format/format.h"
#include "cli/options.h"
#include "cli/source.h"

typedef struct {
    Source *source;
    Query query;       /* borrows from the arguments; the verb adds its grouping and limit */
    int64_t now_ns;    /* what relative times count back from: for a file, its end */
    int64_t window_ns; /* the length of a period that ends now; else 0 */
    bool allow_empty;  /* no samples is an answer, not a failure */
    char *focus;
    GStrv pids;
} Selection;

/* Reads `path` if it is given, else what the arguments name. */
bool selection_open(Selection *selection, const Arguments *arguments, const char *path, GError **error);
/* The selectors of processes alone, with no source. */
bool selection_read_processes(Selection *selection, const Arguments *arguments, GError **error);
/* Do they pass this process, as the daemon lists it for `ps`? */
bool selection_has_process(const Query *query, const json_t *process);
void selection_clear(Selection *selection);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Selection, selection_clear)

/* Leaves `*time_ns` alone if the option was not given. */
bool selection_read_time(const Selection *selection, const Arguments *arguments, OptionId id,
                         int64_t *time_ns, GError **error);
/* Fails if the period is empty or has yet to begin. */
bool selection_check_period(const Selection *selection, const Query *query, GError **error);
/* --by and -n. */
bool selection_read_grouping(Selection *selection, const Arguments *arguments, GError **error);
/* Focuses on the one function that `name` means: its name, its label, or else a part of either. */
bool selection_focus(Selection *selection, const char *name, GError **error);
/* A round step that cuts the period into at most about `steps`; 0 if the source has no times. */
int64_t selection_step(const Selection *selection, uint32_t steps);
/* The start of the source's first step in the period: steps that count from there cut through none. */
int64_t selection_first_step(const Selection *selection);
/* Asks for the stacks that a format wants. */
void selection_shape(Selection *selection, const Format *format);
/* The source and the selectors: "web-1 · service api". */
char *selection_title(const Selection *selection, const Query *query);

/* Shows progress. Fails with the cause if nothing is selected. */
Profile *selection_run(const Selection *selection, const Query *query, GError **error);
