#include "cli/table.h"

#include "cli/text.h"

#include <stdbool.h>

#define GUTTER 2
/* A longer cell pushes its own row along, not every row. */
#define MAX_COLUMN_WIDTH 60

struct Table {
    GStrv headings;
    guint columns;
    GPtrArray *cells;
};

Table *table_new(const char *headings)
{
    Table *table = g_new0(Table, 1);
    table->headings = g_strsplit(headings, "\t", 0);
    table->columns = g_strv_length(table->headings);
    table->cells = g_ptr_array_new_with_free_func(g_free);
    for (char **heading = table->headings; *heading; heading++)
        table_add(table, "%s", *heading + (**heading == '>'));
    return table;
}

void table_free(Table *table)
{
    if (!table)
        return;
    g_strfreev(table->headings);
    g_ptr_array_unref(table->cells);
    g_free(table);
}

void table_add(Table *table, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    g_ptr_array_add(table->cells, text_printable(text));
}

void table_add_share(Table *table, double share)
{
    g_autofree char *text = text_share(share);
    table_add(table, "%s", text);
}

void table_add_cores(Table *table, double cores)
{
    table_add(table, cores <= 0 ? "-" : cores < TABLE_LEAST_CORES ? "<0.01" : "%.2f", cores);
}

void table_print(const Table *table, FILE *out)
{
    g_autofree int *widths = g_new0(int, table->columns);
    for (guint i = 0; i < table->cells->len; i++) {
        int width = MIN((int)text_width(table->cells->pdata[i]), MAX_COLUMN_WIDTH);
        widths[i % table->columns] = MAX(widths[i % table->columns], width);
    }
    bool bold = text_takes_styles(out);
    fputs(bold ? "\033[1m" : "", out);
    int owed = 0; /* spaces, written only when text follows */
    for (guint i = 0; i < table->cells->len; i++) {
        const char *cell = table->cells->pdata[i];
        guint column = i % table->columns;
        int padding = MAX(widths[column] - (int)text_width(cell), 0);
        bool right = table->headings[column][0] == '>';
        owed += right ? padding : 0;
        if (*cell) {
            fprintf(out, "%*s%s", owed, "", cell);
            owed = 0;
        }
        owed += GUTTER + (right ? 0 : padding);
        if (column + 1 == table->columns) {
            fputs(bold && i < table->columns ? "\033[0m\n" : "\n", out);
            owed = 0;
        }
    }
}
