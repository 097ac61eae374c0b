/* What perf maps and jitdumps have in common: a file that grows while it is read, and the code that it has
 * announced so far. Names stay in the file until a sample needs them. */
#pragma once

#include "daemon/model/clock.h"
#include "daemon/symbols/code_map.h"

#include <sys/stat.h>

#define JIT_READ_BYTES (64 << 10)

typedef struct {
    FrameTable *frames;
    int fd;
    CodeMap *code;
    uint64_t consumed;   /* the code reflects the file up to here */
    struct stat status;  /* at the last look */
    uint64_t looked_ns;  /* when that was */
    int64_t allowance;   /* bytes that may be read before other work has its turn */
    uint64_t allowed_ns; /* when that was last topped up */
} JitFile;

/* Takes over `fd`. */
void jit_file_init(JitFile *file, FrameTable *frames, int fd);
void jit_file_clear(JitFile *file);

/* Renews `status`. One look serves all the samples that were taken before it. */
void jit_file_look(JitFile *file);
/* Tops the allowance up. Reads do not, or a stretch would never end where they are slow. */
void jit_file_start_stretch(JitFile *file);
/* Reads on from `consumed`; 0 at the end, or while the allowance is used up. */
size_t jit_file_read(JitFile *file, void *out, size_t size);

/* The hash of as much of a name as is read. */
uint32_t jit_name_hash(const char *text, size_t length);
/* The piece's frame; NULL if the file no longer has its name. */
Frame *jit_file_name(JitFile *file, CodePiece *piece, char terminator);
