/* The lines of a source file, counted as compilers count them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define SOURCE_MAX_LINE_BYTES 400
#define SOURCE_MAX_LINES (4u << 20)

typedef struct SourceText SourceText;

/* Takes `bytes`. In JavaScript, U+2028 and U+2029 end lines too. */
SourceText *source_text_new(GBytes *bytes, bool is_javascript);
void source_text_free(SourceText *text);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SourceText, source_text_free)

/* Valid UTF-8 with tabs as spaces, cut with "…" if it is long. NULL past the end, or if `text` is NULL. */
char *source_text_line(const SourceText *text, uint32_t number);
/* The last line of the function that starts at `first` and has code at `last`, going by indentation. */
uint32_t source_text_function_end(const SourceText *text, uint32_t first, uint32_t last);
/* The line just above a function's first statement that is indented less; else `statement` itself. */
uint32_t source_text_heading(const SourceText *text, uint32_t statement);
