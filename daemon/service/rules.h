/* Whom `profctl register` and `unregister` have named. The newest rule that matches a process decides. */
#pragma once

#include "daemon/model/origin.h"

#include <jansson.h>
#include <stdbool.h>

#define RULES_MAX 1024

typedef struct Rules Rules;

/* Never fails: a file that cannot be understood is set aside, with a warning. */
Rules *rules_load(const char *state_dir);
void rules_free(Rules *rules);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rules, rules_free)

/* `field` is "comm" or "unit". The rule is saved first; on failure nothing changes. */
bool rules_add_name(Rules *rules, const char *field, const char *name, bool registered, GError **error);
/* For this process alone, not for the next user of its PID. Not saved. */
bool rules_add_process(Rules *rules, const Origin *origin, bool registered, GError **error);
/* Drops the rules of processes that have gone. `find` gives the live process with a PID, or NULL. */
void rules_prune(Rules *rules, const Origin *(*find)(void *context, int32_t pid), void *context);

bool rules_decide(const Rules *rules, const Origin *origin, bool by_default);
/* A new array of {"comm" or "unit" or "pid", "registered"}, oldest first. */
json_t *rules_to_json(const Rules *rules);
