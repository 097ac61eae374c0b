/* A verb is a file here, and a row in verb.c. */
#pragma once

#include "cli/options.h"
#include "proto/error.h"

#include <stdio.h>

typedef struct {
    const char *name;
    const char *summary;
    const char *operands; /* as in the usage line; NULL if it takes none */
    int min_operands;
    int max_operands; /* -1: they are a command to run */
    uint64_t options; /* beside OPTIONS_ALWAYS */
    const char *details;
    const char *examples;
    /* Returns the exit status. An error is printed by the caller; a usage error makes the status 2. */
    int (*run)(const Arguments *arguments, GError **error);
} Verb;

extern const Verb verb_top, verb_timeline, verb_tree, verb_callers, verb_diff, verb_export, verb_record;
extern const Verb verb_ps, verb_status, verb_register, verb_unregister;
extern const Verb verb_annotate;
extern const Verb verb_deopts, verb_gc;
extern const Verb verb_push;
extern const Verb *const verbs[]; /* ends in NULL */

const Verb *verb_find(const char *name);
void verb_print_help(const Verb *verb, FILE *out);
void verbs_print_help(FILE *out);
