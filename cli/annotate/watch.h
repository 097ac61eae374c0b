/* History has no addresses, so the heat of instructions comes from a short recording of a live process. */
#pragma once

#include "cli/annotate/runners.h"

typedef struct {
    const char *socket_path;
    const char *focus;
    uint32_t hz;
    int64_t duration_ns;
} WatchSettings;

/* The reply to MESSAGE_RECORD_CODE. */
json_t *watch_code(const Runner *runner, const WatchSettings *settings, GError **error);
/* Adds notes that say which of the report's samples are in no code that it gives, and why. */
void watch_explain(const json_t *report, const Runner *runner, const WatchSettings *settings, FrameKind kind,
                   Profile *profile);
