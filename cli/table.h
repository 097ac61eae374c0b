/* A table for a terminal or a pipe. Cells are made printable; none is cut. */
#pragma once

#include <glib.h>
#include <stdio.h>

/* Fewer cores would be printed as 0.00. */
#define TABLE_LEAST_CORES 0.005

typedef struct Table Table;

/* Headings are separated by tabs. One that starts with ">" is of a column of numbers, aligned right. */
Table *table_new(const char *headings);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* Adds the next cell; rows fill from left to right. */
void table_add(Table *table, const char *format, ...) G_GNUC_PRINTF(2, 3);
void table_add_share(Table *table, double share);
/* "-" for 0, which also stands for unknown. */
void table_add_cores(Table *table, double cores);
void table_print(const Table *table, FILE *out);
