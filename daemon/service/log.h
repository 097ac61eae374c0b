/* Sends g_message(), g_warning() and the like to stderr: one line each, and never a flood. */
#pragma once

#define LOG_BURST 50 /* messages in one interval */
#define LOG_INTERVAL_SECONDS 60

/* g_debug() is shown only if $G_MESSAGES_DEBUG is set, and is not limited. */
void log_start(void);
