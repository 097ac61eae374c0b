/* One jitdump: timed records of code that was generated or moved. */
#pragma once

#include "daemon/symbols/jit.h"

typedef struct JitDump JitDump;

/* Takes over `fd`. The file may still be empty. */
JitDump *jitdump_new(FrameTable *frames, int fd);
void jitdump_free(JitDump *dump);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JitDump, jitdump_free)

uint64_t jitdump_inode(const JitDump *dump);
bool jitdump_at(JitDump *dump, uint64_t address, uint64_t time_ns, JitCode *code);
