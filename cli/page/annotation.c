/* The page of `profctl annotate`: source and machine code, side by side. */
#include "cli/describe.h"
#include "cli/format/format.h"
#include "cli/page/document.h"
#include "proto/message.h"
#include "proto/sample_type.h"

/* They tell when a process was first sampled, and so whether a file has changed since. */
#define STEPS 60

DOCUMENT_EMBED(annotation_style, "theme.css, annotation.css");
DOCUMENT_EMBED(annotation_body, "annotation.html");
DOCUMENT_EMBED(annotation_script, "dom.js, words.js, annotation.js");

static bool write_page(FILE *out, const Report *report, GError **error G_GNUC_UNUSED)
{
    g_autofree char *coverage = describe_coverage(&report->profile->coverage);
    g_autoptr(json_t) data = json_pack("{ss ss}", "title", report->title, "coverage", coverage);
    json_object_update(data, report->annotation);
    document_write(out, &(Document){annotation_style, annotation_body, annotation_script}, data);
    return true;
}

const Format format_annotation = {
    .name = "html",
    .types = 1 << SAMPLE_CPU | 1 << SAMPLE_DEOPT,
    .keep = KEEP_LINES | KEEP_ORIGIN,
    .steps = STEPS,
    .write = write_page,
};
