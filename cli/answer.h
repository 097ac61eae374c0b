/* What every reading verb prints around its rows, as text and as JSON. */
#pragma once

#include "proto/query.h"

#include <stdio.h>

/* Enough digits for a time in seconds to keep its milliseconds. */
#define ANSWER_JSON_FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(15))

/* The coverage line goes to `out`, and notes to stderr. */
void answer_print_header(const Profile *profile, const Query *query, FILE *out);
/* A grouped profile as `top` prints it. */
void answer_print_rows(const Profile *profile, const Query *query, FILE *out);

/* {"samples", "cpu_seconds", "since", "until", "gaps", "notes", ...}, for the verb to add to. */
json_t *answer_json(const Profile *profile, const Query *query);
/* {"name", "file", "line", ...} */
json_t *answer_frame_json(const FrameInfo *frame);
/* Adds "self", "total" and their times. */
void answer_add_amounts(json_t *row, Amount self, Amount total);
/* What names a row of a grouped profile. */
json_t *answer_row_name_json(const Profile *profile, const Entry *row, const Query *query);
/* answer_json() with the "rows" of a grouped profile. */
json_t *answer_top_json(const Profile *profile, const Query *query);
/* Seconds since 1970, or null for 0. */
json_t *answer_time_json(int64_t time_ns);
/* Takes over `json`, and prints it on stdout. */
void answer_print_json(json_t *json);
