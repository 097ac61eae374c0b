#include "daemon/symbols/jit_file.h"

#include "daemon/process/files.h"
#include "daemon/symbols/jit_names.h"

#include <string.h>

/* A huge file is worked off over time: a stretch takes up to 60 ms, and all of them a third of a core. */
#define BURST_BYTES (16 << 20)
#define NS_PER_BYTE 10
#define BYTES_PER_CALL 1024 /* what a system call costs, counted in bytes parsed */

void jit_file_init(JitFile *file, FrameTable *frames, int fd)
{
    *file = (JitFile){.frames = frames, .fd = fd, .code = code_map_new(), .allowance = BURST_BYTES};
    fstat(fd, &file->status);
}

void jit_file_clear(JitFile *file)
{
    descriptor_clear(&file->fd);
    g_clear_pointer(&file->code, code_map_free);
}

void jit_file_look(JitFile *file)
{
    fstat(file->fd, &file->status);
    file->looked_ns = clock_now_ns(CLOCK_MONOTONIC);
}

void jit_file_start_stretch(JitFile *file)
{
    uint64_t now = clock_now_ns(CLOCK_MONOTONIC);
    file->allowance = MIN(file->allowance + (int64_t)((now - file->allowed_ns) / NS_PER_BYTE), BURST_BYTES);
    file->allowed_ns = now;
}

size_t jit_file_read(JitFile *file, void *out, size_t size)
{
    if (file->allowance <= 0)
        return 0;
    size_t count = descriptor_read(file->fd, file->consumed, out, size);
    file->allowance -= count + BYTES_PER_CALL;
    return count;
}

uint32_t jit_name_hash(const char *text, size_t length)
{
    return code_name_hash(text, MIN(length, JIT_MAX_NAME));
}

Frame *jit_file_name(JitFile *file, CodePiece *piece, char terminator)
{
    if (piece->is_named)
        return piece->frame;
    char name[JIT_MAX_NAME + 1];
    size_t length = descriptor_read(file->fd, piece->name_offset, name, JIT_MAX_NAME);
    const char *end = memchr(name, terminator, length);
    length = end ? (size_t)(end - name) : length;
    name[length] = '\0';
    bool is_intact = jit_name_hash(name, length) == piece->name_hash;
    piece->frame = is_intact ? frame_ref(jit_name_to_frame(file->frames, name)) : NULL;
    piece->is_named = true;
    return piece->frame;
}
