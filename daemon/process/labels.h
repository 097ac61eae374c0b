/* A set of "key=value" strings, from OpenTelemetry's variables and from the configuration. */
#pragma once

#include <glib.h>

/* What one process may declare. Attributes beyond these limits are left out. */
#define LABELS_MAX_COUNT 64
#define LABELS_MAX_LENGTH 512

/* Adds the attributes of an OTEL_RESOURCE_ATTRIBUTES value to `labels`, which owns its strings. */
void labels_add_attributes(GPtrArray *labels, const char *attributes);
/* Copies `label`, replacing any other with its key. `labels` stays sorted. */
void labels_add(GPtrArray *labels, const char *label);
