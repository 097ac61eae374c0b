#include "daemon/profiler/reports.h"

#define KEPT_OF_EACH_KIND 256
/* A storm of short processes pushes out only its own kind. */
#define SAMPLES_OF_A_BRIEF_PROCESS 100
#define WELL_NAMED 0.9

struct Reports {
    GQueue brief, lasting;
};

Reports *reports_new(void)
{
    return g_new0(Reports, 1);
}

static void kept_free(gpointer data)
{
    ProcessReport *report = data;
    origin_unref((Origin *)report->origin);
    g_free((char *)report->version);
    g_free((char *)report->remedy);
    g_free(report);
}

void reports_free(Reports *reports)
{
    if (!reports)
        return;
    g_queue_clear_full(&reports->brief, kept_free);
    g_queue_clear_full(&reports->lasting, kept_free);
    g_free(reports);
}

static char *remedy_for(const Subject *subject, const char *names_from)
{
    const RuntimeClass *class = subject->runtime_class;
    if (!subject->registered && subject->named == 0)
        return NULL;
    if (class && !names_from && subject->runtime_problem)
        return g_strjoin("; ", subject->runtime_problem, class->remedy, NULL);
    if (class && !names_from && !(subject->runtime && subject->patience > 0))
        return g_strdup(class->remedy);
    if (!class && !names_from && subject->met_generated_code &&
        subject->named < WELL_NAMED * subject->samples)
        return g_strdup("it runs generated code: have it write a perf map or a jitdump");
    return subject->probes ? probe_set_problem(subject->probes) : NULL;
}

void report_subject(const Subject *subject, ReportVisitor visit, void *context)
{
    if (subject->samples == 0 || !subject->process->origin)
        return;
    const char *names_from = subject_reader(subject) ? "introspection" : jit_symbols_source(subject->jit);
    g_autofree char *remedy = remedy_for(subject, names_from);
    ProcessReport report = {
        .origin = subject->process->origin,
        .exited = process_has_exited(subject->process),
        .registered = subject->registered,
        .runtime = subject->runtime_class ? subject->runtime_class->name : NULL,
        .version = subject->runtime && subject->runtime->version[0] ? subject->runtime->version : NULL,
        .names_from = names_from,
        .probes = subject->probes ? probe_set_state(subject->probes) : NULL,
        .remedy = remedy,
        .samples = subject->samples,
        .named = subject->named,
    };
    visit(context, &report);
}

static void keep(void *context, const ProcessReport *report)
{
    Reports *reports = context;
    ProcessReport *kept = g_memdup2(report, sizeof *report);
    origin_ref((Origin *)kept->origin);
    kept->version = g_strdup(report->version);
    kept->remedy = g_strdup(report->remedy);
    kept->probes = NULL;
    kept->exited = true;
    GQueue *queue = report->samples < SAMPLES_OF_A_BRIEF_PROCESS ? &reports->brief : &reports->lasting;
    g_queue_push_tail(queue, kept);
    if (queue->length > KEPT_OF_EACH_KIND)
        kept_free(g_queue_pop_head(queue));
}

void reports_keep(Reports *reports, const Subject *subject)
{
    report_subject(subject, keep, reports);
}

void reports_visit(const Reports *reports, ReportVisitor visit, void *context)
{
    for (const GList *link = reports->lasting.head; link; link = link->next)
        visit(context, link->data);
    for (const GList *link = reports->brief.head; link; link = link->next)
        visit(context, link->data);
}
