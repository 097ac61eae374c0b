/* Names from profiled programs, made harmless for a terminal or a line-based file. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Appends UTF-8 `text` with "?" for each character that controls a terminal or breaks or reorders a line. */
void text_append_printable(GString *out, const char *text);
char *text_printable(const char *text);
/* The columns that printable text takes. */
unsigned text_width(const char *text);
/* 1234567 as "1,234,567". */
char *text_count(uint64_t count);
/* Prints a line on stderr. */
void text_report(const char *format, ...) G_GNUC_PRINTF(1, 2);
