/* The words that all views share. Results are the caller's to free, and may hold any character
 * unless they are called printable. */
#pragma once

#include "proto/query.h"

/* The row of what has no unit, no container or no such label. */
#define FRAME_NAME_NONE "[none]"

/* "03:05–03:20 UTC · 6.2 of 8 cores · 5,940 samples at 99 Hz · 0.1% lost · no data 03:11–03:12" */
char *describe_coverage(const Coverage *coverage);
/* Why an answer could mislead, a sentence each; perhaps none. */
GStrv describe_caveats(const Profile *profile, const Query *query);
/* A function at the line that it is running: `name (file:line)`. */
char *describe_line(const FrameInfo *frame);
/* The name of a row in the answer to a grouped query. */
char *describe_row(const Profile *profile, const Entry *row, const Query *query);

/* The seconds of the period for which there is data; 0 if unknown. */
double coverage_seconds(const Coverage *coverage);
double coverage_seconds_in(const Coverage *coverage, Period part);
/* The cores that `amount` kept busy over that time; 0 if unknown. */
double coverage_cores(const Coverage *coverage, Amount amount);
/* `amount` as a fraction of the selection. */
double coverage_share(const Coverage *coverage, Amount amount);

/* Beside the FrameFlags: a marker that stands for a process. */
#define FLAG_PROCESS (1 << 7)

/* What a frame's colour tells. */
typedef enum {
    CATEGORY_SCRIPT,
    CATEGORY_NATIVE,
    CATEGORY_KERNEL,
    CATEGORY_GC,
    CATEGORY_OTHER,
    CATEGORY_PROCESS,
    CATEGORY_COUNT,
} Category;

Category function_category(const FrameInfo *function);
/* "script", "native", ... */
const char *category_name(Category category);
/* With the tier, if tiers are told apart. Both results are printable. */
char *function_name(const FrameInfo *function);
/* "file:line", else the binary, else "". */
char *function_place(const FrameInfo *function, uint32_t line);
