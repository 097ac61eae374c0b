/* Finds and reads source files, with the rights of the user who asks. A profiled program chose their names,
 * so a name may stand for anything. */
#pragma once

#include "cli/annotate/runners.h"
#include "cli/annotate/source_text.h"

#define SOURCES_MAX_FILE_BYTES (64 << 20)
#define SOURCES_MAX_BYTES (256 << 20)

typedef struct {
    SourceText *text; /* NULL if it cannot be shown */
    char *path;       /* where it was found */
    char *problem;    /* a sentence: why it is not shown, or that it has changed; else NULL */
    bool changed;
} SourceFile;

typedef struct Sources Sources;

/* The files as these processes (of Runner, the busiest first) saw them. `folders` (may be NULL) come first.
 */
Sources *sources_new(const GArray *runners, char **folders);
void sources_free(Sources *sources);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sources, sources_free)

/* `kind` is that of the frame that names the file. Never NULL. */
const SourceFile *sources_get(Sources *sources, const char *name, FrameKind kind);
