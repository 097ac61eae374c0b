/* What `profctl ps` says of a process, and those reports that outlive theirs. */
#pragma once

#include "daemon/profiler/profiler.h"
#include "daemon/profiler/subject.h"

typedef struct Reports Reports;
typedef void (*ReportVisitor)(void *context, const ProcessReport *report);

Reports *reports_new(void);
void reports_free(Reports *reports);

/* Keeps the last word on a subject that is about to go, in place of one that matters less if need be. */
void reports_keep(Reports *reports, const Subject *subject);
void reports_visit(const Reports *reports, ReportVisitor visit, void *context);

/* Does nothing for a subject without samples. */
void report_subject(const Subject *subject, ReportVisitor visit, void *context);
