/* Names from profiled programs, made harmless for a terminal or a line-based file. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Appends UTF-8 `text` with "?" for each character that controls a terminal or breaks or reorders a line. */
void text_append_printable(GString *out, const char *text);
char *text_printable(const char *text);
/* The columns that printable text takes. */
unsigned text_width(const char *text);
/* 1234567 as "1,234,567". */
char *text_count(uint64_t count);
/* A fraction as a percentage; what is not quite nothing never reads as nothing. */
char *text_share(double share);
/* Is it a terminal that takes colours and bold type, and has NO_COLOR not been set? */
bool text_takes_styles(FILE *out);
/* Prints a line on stderr. */
void text_report(const char *format, ...) G_GNUC_PRINTF(1, 2);
