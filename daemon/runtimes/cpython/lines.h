/* Decodes co_linetable, whose format is the same from 3.11 to 3.15. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The bytecode from the last run's end up to this one's belongs to one line. */
typedef struct {
    uint32_t end;  /* in bytes */
    uint32_t line; /* 0 for instructions that have none */
} LineRun;

/* An array of LineRun. A table that is cut short gives the runs before the cut. */
GArray *python_lines_decode(const uint8_t *table, size_t size, uint32_t first_line);
/* The index of the run that holds this offset, or `count`. */
uint32_t python_lines_find(const LineRun *runs, uint32_t count, uint32_t offset);
