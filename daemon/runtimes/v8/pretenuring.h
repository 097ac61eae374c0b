/* V8's RuntimeSurvey: joins what the probe sees of allocation sites, which is addresses and counts, with the
 * functions that a scan of the heap finds for them. */
#pragma once

#include "daemon/runtimes/probes.h"

#define V8_MAX_SURVEYED_SITES 16384

RuntimeSurvey *v8_survey_new(const RuntimeHome *home);
void v8_survey_free(RuntimeSurvey *survey);
void v8_survey_note(RuntimeSurvey *survey, const struct walk_note *notes, size_t count);
int64_t v8_survey_work(RuntimeSurvey *survey);
json_t *v8_survey_report(RuntimeSurvey *survey);
