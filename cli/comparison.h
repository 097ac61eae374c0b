/* The two selections that `profctl diff` compares: two files, or two periods or labels of one source. */
#pragma once

#include "cli/selection.h"

typedef struct {
    Selection old;
    Selection new;
    bool two_files; /* else `old` borrows from `new` */
    GStrv old_labels;
    GStrv new_labels;
} Comparison;

bool comparison_open(Comparison *comparison, const Arguments *arguments, GError **error);
void comparison_clear(Comparison *comparison);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Comparison, comparison_clear)
