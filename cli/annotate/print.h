/* Prints what `annotate --json` holds, for a terminal or a pipe. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Unless `whole`, long code is cut down to the instructions around its samples. */
void annotation_print(const json_t *annotation, bool whole, FILE *out);
