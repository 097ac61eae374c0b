/* What the forwarders (`profctl push`) last said of themselves. One that dies falls behind here. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define PUSHES_MAX 16
#define PUSHES_MAX_LAG_SECONDS 300
/* For so long the problem of one that has exited is still shown. */
#define PUSHES_LINGER_SECONDS 600

/* `pushes` is an object that holds the last MESSAGE_PUSH_REPORT for each URL. */
bool pushes_note(json_t *pushes, json_t *report, int64_t now_ns, GError **error);
/* Their part of the status. Adds a sentence to `problems` for each that fails or lags. */
json_t *pushes_describe(json_t *pushes, int64_t now_ns, json_t *problems);
