/* A piece of code is born at its record's time. Records are taken up to the time of the sample in hand. */
#include "daemon/symbols/jitdump.h"

#include "daemon/process/cursor.h"
#include "daemon/symbols/jit_file.h"
#include "daemon/symbols/jit_names.h"

#define MAGIC 0x4A695444
#define HEADER_BYTES 40
#define FLAG_ARCH_TIMESTAMP 1
#define PREFIX_BYTES 16                               /* of each record: type, size and time */
#define USED_BYTES (PREFIX_BYTES + 40 + JIT_MAX_NAME) /* of the longest record, before its code */

enum {
    RECORD_LOAD,
    RECORD_MOVE
};

struct JitDump {
    JitFile file;
    bool is_broken;
    bool has_own_clock; /* its times cannot be compared with the samples' */
    uint64_t next_ns;   /* the time of the record at `consumed`, if that was too late to take */
    uint64_t torn_size; /* the file's size, when it last ended inside a record */
};

JitDump *jitdump_new(FrameTable *frames, int fd)
{
    JitDump *dump = g_new0(JitDump, 1);
    jit_file_init(&dump->file, frames, fd);
    return dump;
}

void jitdump_free(JitDump *dump)
{
    if (!dump)
        return;
    jit_file_clear(&dump->file);
    g_free(dump);
}

uint64_t jitdump_inode(const JitDump *dump)
{
    return dump->file.status.st_ino;
}

/* Magic, version, size, machine, padding, PID, time, flags. */
static bool read_header(JitDump *dump)
{
    uint8_t bytes[HEADER_BYTES];
    Cursor header = cursor_over(bytes, jit_file_read(&dump->file, bytes, sizeof bytes));
    uint64_t magic = cursor_uint(&header, 4);
    cursor_take(&header, 4);
    uint64_t size = cursor_uint(&header, 4);
    cursor_take(&header, 20);
    dump->has_own_clock = cursor_uint(&header, 8) & FLAG_ARCH_TIMESTAMP;
    if (header.failed)
        return false;
    dump->is_broken = magic != MAGIC || size < HEADER_BYTES;
    dump->file.consumed = size;
    return !dump->is_broken;
}

/* PID, thread, virtual address, code address, size, index, name, code. */
static void take_load(JitDump *dump, Cursor body, uint64_t born)
{
    cursor_take(&body, 16);
    uint64_t start = cursor_uint(&body, 8), size = cursor_uint(&body, 8);
    cursor_take(&body, 8);
    if (body.failed || size > CODE_MAX_SIZE)
        return;
    const char *name = (const char *)body.bytes + body.position;
    code_map_add(dump->file.code,
                 (CodePiece){.start = start,
                             .size = size,
                             .born = born,
                             .name_offset = dump->file.consumed + PREFIX_BYTES + body.position,
                             .name_hash = jit_name_hash(name, strnlen(name, cursor_left(&body)))});
}

/* PID, thread, virtual address, old address, new address, size, index. */
static void take_move(JitDump *dump, Cursor body, uint64_t born)
{
    cursor_take(&body, 16);
    uint64_t from = cursor_uint(&body, 8), to = cursor_uint(&body, 8);
    CodePiece *old = body.failed ? NULL : code_map_find(dump->file.code, from);
    if (!old || old->start != from)
        return;
    CodePiece moved = *old;
    moved.start = to;
    moved.born = born;
    moved.is_reused = false;
    old->is_named = false;
    code_map_erase(dump->file.code, from);
    code_map_add(dump->file.code, moved);
}

typedef enum {
    STEP_TAKEN,
    STEP_NEEDS_BYTES,
    STEP_DONE, /* nothing more is there for this sample */
} Step;

/* `bytes` start at `consumed`. */
static Step take_record(JitDump *dump, Cursor bytes, uint64_t until_ns)
{
    uint64_t left = dump->file.status.st_size - dump->file.consumed;
    uint64_t type = cursor_uint(&bytes, 4), size = cursor_uint(&bytes, 4), time_ns = cursor_uint(&bytes, 8);
    if (left < PREFIX_BYTES || (!bytes.failed && (size > left || size == 0))) {
        dump->torn_size = dump->file.status.st_size;
        return STEP_DONE;
    }
    if (bytes.failed)
        return STEP_NEEDS_BYTES;
    dump->is_broken = size < PREFIX_BYTES;
    if (dump->is_broken)
        return STEP_DONE;
    Cursor body = cursor_slice(&bytes, MIN(size, USED_BYTES) - PREFIX_BYTES);
    if (body.failed)
        return STEP_NEEDS_BYTES;

    /* No record is younger than the look that found it, whose time stands in for an unusable one. */
    uint64_t born = dump->has_own_clock || time_ns > dump->file.looked_ns ? 0 : time_ns;
    if (born > until_ns) {
        dump->next_ns = born;
        return STEP_DONE;
    }
    if (type == RECORD_LOAD)
        take_load(dump, body, born ? born : dump->file.looked_ns);
    else if (type == RECORD_MOVE)
        take_move(dump, body, born ? born : dump->file.looked_ns);
    dump->file.consumed += size;
    return STEP_TAKEN;
}

/* Returns false if records from before `time_ns` may be unread. */
static bool catch_up(JitDump *dump, uint64_t time_ns)
{
    JitFile *file = &dump->file;
    jit_file_start_stretch(file);
    if (dump->is_broken || (file->consumed == 0 && !read_header(dump)))
        return false;
    if (time_ns < dump->next_ns || dump->torn_size == (uint64_t)file->status.st_size)
        return true;
    uint8_t bytes[JIT_READ_BYTES];
    for (size_t wanted = USED_BYTES; file->consumed < (uint64_t)file->status.st_size; wanted = sizeof bytes) {
        uint64_t first = file->consumed;
        size_t size = jit_file_read(file, bytes, wanted);
        Step step = STEP_TAKEN;
        for (uint64_t done = 0; step == STEP_TAKEN && done < size; done = file->consumed - first)
            step = take_record(dump, cursor_over(bytes + done, size - done), time_ns);
        if (step == STEP_DONE)
            return !dump->is_broken;
        if (file->consumed == first)
            return false;
    }
    return true;
}

bool jitdump_at(JitDump *dump, uint64_t address, uint64_t time_ns, JitCode *code)
{
    if (time_ns >= dump->file.looked_ns)
        jit_file_look(&dump->file);
    if ((uint64_t)dump->file.status.st_size < dump->file.consumed) {
        code_map_clear(dump->file.code);
        dump->file.consumed = 0;
        *dump = (JitDump){.file = dump->file};
    }
    CodePiece *piece = catch_up(dump, time_ns) ? code_map_find(dump->file.code, address) : NULL;
    if (!piece || (piece->is_reused && piece->born > time_ns))
        return false;
    *code = (JitCode){piece->start, piece->size, jit_file_name(&dump->file, piece, '\0')};
    return code->frame != NULL;
}
