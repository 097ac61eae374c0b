/* The pipeline's dealings with probes: which processes get them, and from a hit to a named sample. */
#pragma once

#include "daemon/profiler/pipeline.h"

/* Gives the process its probes, or takes them away. Cheap if nothing has changed. */
void events_reconsider(Pipeline *pipeline, Subject *subject);
/* Takes a record that has RECORD_EVENT. */
void events_take(Pipeline *pipeline, Subject *subject, const RawSample *sample);
/* The error says why the process cannot be surveyed. */
Survey *events_start_survey(Pipeline *pipeline, Subject *subject, GError **error);
