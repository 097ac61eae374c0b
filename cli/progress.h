/* A line on stderr while profctl is busy, if that is a terminal and the work takes a while. */
#pragma once

#include <glib.h>

typedef struct Progress Progress;

Progress *progress_start(const char *activity);
/* Erases the line. */
void progress_stop(Progress *progress);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Progress, progress_stop)

/* For callers with a loop of their own. */
gboolean progress_is_visible(void);
void progress_show(const char *text);
