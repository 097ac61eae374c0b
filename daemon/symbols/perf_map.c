/* A piece of code is born at the offset where its line ends. A sample that carries the map's size therefore
 * sees exactly the lines that had been written when it was taken. A sample without one is named only from
 * lines that are known to be older, or that are the first ever for their address. */
#include "daemon/symbols/perf_map.h"

#include "daemon/process/files.h"
#include "daemon/symbols/jit_file.h"
#include "daemon/symbols/jit_names.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MARK_BYTES 512
#define TAIL_BYTES (4 << 20)
#define STDIO_BLOCK 4096
#define MAX_HEX_DIGITS 16

struct PerfMap {
    JitFile file;
    PerfMap *tail; /* while a long backlog is worked off: a reader of the latest lines alone */
    uint64_t tail_made_ns;
    uint64_t created_ns;
    uint64_t first;     /* lines before this are an earlier process's */
    const char *writer; /* if they cannot be told apart by place: how this process's names start */
    bool in_long_line;  /* `consumed` is inside a line, whose rest is to be skipped */
    uint64_t scanned;   /* there is no whole line between `consumed` and here */
    uint64_t peeked_at; /* `consumed` + 1 when looking ahead last met a reused address */
    uint32_t mark;      /* of the bytes before `consumed`: it changes if the file is rewritten */

    bool rewritten;        /* the code is that of the file's former contents */
    uint64_t rewritten_ns; /* which held until about then */
    uint64_t doubtful_ns;  /* before this, either contents may have held */

    JitMoment looked_before; /* the file's size at the look before the last */
    uint64_t quiet_ns;       /* from then until the last look, nothing was written */
};

/* File times come from a clock that lags by up to two ticks, and more if a tick is late. */
static int64_t lag_ns(void)
{
    struct timespec tick;
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    return 3 * timespec_ns(tick);
}

/* A file's time on the samples' clock. Its owner can set it to anything. */
static uint64_t on_sample_clock(int64_t wall_ns)
{
    int64_t to_wall = clock_to_wall_ns(CLOCK_MONOTONIC), now = clock_now_ns(CLOCK_MONOTONIC);
    return CLAMP(wall_ns, to_wall, to_wall + now) - to_wall;
}

static uint64_t written_ns(const PerfMap *map)
{
    return on_sample_clock(timespec_ns(map->file.status.st_mtim));
}

static uint32_t read_mark(const PerfMap *map)
{
    char ends[2 * MARK_BYTES];
    size_t size = MIN(map->file.consumed, MARK_BYTES);
    size_t length = descriptor_read(map->file.fd, 0, ends, size);
    length += descriptor_read(map->file.fd, map->file.consumed - size, ends + length, size);
    return code_name_hash(ends, length);
}

/* CPython and Ruby add to a file that they find, where other runtimes empty it. They announce all their code
 * before it runs, so their own lines supersede any of the same spelling, and the rest must be ignored. */
static const char *find_appending_writer(const PerfMap *map)
{
    static const char *const writers[] = {"py::", "[JIT] "};
    char tail[MARK_BYTES + 1];
    size_t size = MIN(map->file.status.st_size, MARK_BYTES);
    tail[descriptor_read(map->file.fd, map->file.status.st_size - size, tail, size)] = '\0';
    const char *newline = strrchr(g_strchomp(tail), '\n');
    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++)
        if (strstr(newline ? newline : tail, writers[i]))
            return writers[i];
    return NULL;
}

PerfMap *perf_map_new(FrameTable *frames, int fd, int64_t started_ns)
{
    PerfMap *map = g_new0(PerfMap, 1);
    jit_file_init(&map->file, frames, fd);
    int64_t born_ns = descriptor_birth_ns(fd), earliest_ns = started_ns - lag_ns();
    map->created_ns = on_sample_clock(born_ns);
    if (timespec_ns(map->file.status.st_mtim) < earliest_ns)
        map->first = map->file.consumed = map->file.status.st_size;
    else if (born_ns && born_ns < earliest_ns)
        map->writer = find_appending_writer(map);
    map->mark = read_mark(map);
    return map;
}

void perf_map_free(PerfMap *map)
{
    if (!map)
        return;
    perf_map_free(map->tail);
    jit_file_clear(&map->file);
    g_free(map);
}

int perf_map_fd(const PerfMap *map)
{
    return map->file.fd;
}

bool perf_map_is_in_use(const PerfMap *map)
{
    return MAX((uint64_t)map->file.status.st_size, map->file.consumed) > map->first;
}

bool perf_map_is_deleted(const PerfMap *map)
{
    return map->file.status.st_nlink == 0;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

/* A hexadecimal number and the blanks after it. The text ends in a newline. */
static bool take_hex(const char **text, uint64_t *number)
{
    const char *next = *text;
    if (next[0] == '0' && (next[1] | ' ') == 'x')
        next += 2;
    const char *digits = next;
    for (*number = 0; g_ascii_isxdigit(*next); next++)
        *number = *number << 4 | ((*next & 0xf) + (*next >> 6) * 9);
    if (next == digits || next - digits > MAX_HEX_DIGITS || !is_blank(*next))
        return false;
    while (is_blank(*next))
        next++;
    *text = next;
    return true;
}

/* `end` is the line's newline. The name's offset is counted from `line`. */
static bool parse_line(const PerfMap *map, const char *line, const char *end, CodePiece *piece)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const char *text = line;
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    /* NULs are a hole, left where the file was cut short under its writer. */
    while (is_blank(*text) || *text == '\0')
        text++;
    uint64_t start, size;
    if (!take_hex(&text, &start) || !take_hex(&text, &size) || size > CODE_MAX_SIZE ||
        jit_is_bytecode(start, size, text) ||
        (map->writer && strncmp(text, map->writer, strlen(map->writer)) != 0))
        return false;
    *piece = (CodePiece){.start = start,
                         .size = size,
                         .name_offset = text - line,
                         .name_hash = jit_name_hash(text, end - text)};
    return true;
}

/* Returns false, and takes nothing, if `only_new` and the line's address has been used. */
static bool take_line(PerfMap *map, const char *line, const char *end, bool only_new)
{
    CodePiece piece;
    uint64_t next = map->file.consumed + (end - line) + 1;
    if (!map->in_long_line && parse_line(map, line, end, &piece)) {
        if (only_new && code_map_overlaps(map->file.code, piece.start, piece.size))
            return false;
        piece.name_offset += map->file.consumed;
        piece.born = next;
        code_map_add(map->file.code, piece);
    }
    map->in_long_line = false;
    map->file.consumed = next;
    return true;
}

/* For a full buffer without a newline: a hole, or a line of which the start is enough. */
static void take_overlong(PerfMap *map, char *text)
{
    size_t zeros = 0;
    while (zeros < JIT_READ_BYTES && !text[zeros])
        zeros++;
    if (zeros == 0) {
        text[JIT_READ_BYTES - 1] = '\n';
        take_line(map, text, text + JIT_READ_BYTES - 1, false);
        map->in_long_line = true;
        return;
    }
    map->in_long_line = false;
    map->file.consumed += zeros;
    off_t data = lseek(map->file.fd, map->file.consumed, SEEK_DATA);
    if (data < 0 && errno == ENXIO)
        data = map->file.status.st_size;
    map->file.consumed = MAX((off_t)map->file.consumed, data);
}

/* Takes the whole lines before `limit`. Returns false if it has to stop short. */
static bool read_lines(PerfMap *map, uint64_t limit, bool only_new)
{
    char text[JIT_READ_BYTES + 1];
    jit_file_start_stretch(&map->file);
    while (map->file.consumed < limit) {
        size_t wanted = MIN(limit - map->file.consumed, JIT_READ_BYTES);
        size_t size = jit_file_read(&map->file, text, wanted);
        text[size] = '\0';
        const char *line = text;
        for (const char *end; (end = memchr(line, '\n', text + size - line)); line = end + 1)
            if (!take_line(map, line, end, only_new))
                return false;
        if (size < JIT_READ_BYTES)
            return size == wanted;
        if (line == text)
            take_overlong(map, text);
    }
    return true;
}

static bool catch_up(PerfMap *map, uint64_t limit, bool only_new)
{
    if (limit <= MAX(map->file.consumed, map->scanned))
        return true;
    uint64_t before = map->file.consumed;
    bool is_done = read_lines(map, limit, only_new);
    if (is_done)
        map->scanned = limit;
    if (map->file.consumed != before)
        map->mark = read_mark(map);
    return is_done;
}

static bool was_rewritten(const PerfMap *map, const struct stat *before)
{
    const struct stat *now = &map->file.status;
    if (now->st_size == before->st_size)
        return timespec_ns(now->st_mtim) != timespec_ns(before->st_mtim) &&
               (map->first == 0 || read_mark(map) != map->mark);
    return now->st_size < before->st_size || read_mark(map) != map->mark;
}

static void start_over(PerfMap *map)
{
    perf_map_free(map->tail);
    code_map_clear(map->file.code);
    map->file.consumed = 0;
    *map = (PerfMap){.file = map->file,
                     .created_ns = map->created_ns,
                     .quiet_ns = map->quiet_ns,
                     .tail_made_ns = map->tail_made_ns};
    map->mark = read_mark(map);
}

static void look(PerfMap *map, uint64_t time_ns)
{
    if (time_ns >= map->file.looked_ns) {
        struct stat before = map->file.status;
        map->looked_before = (JitMoment){map->file.looked_ns, map->file.looked_ns ? before.st_size : 0};
        jit_file_look(&map->file);
        if (!map->rewritten && was_rewritten(map, &before)) {
            map->rewritten = true;
            map->rewritten_ns = written_ns(map);
        }
        map->quiet_ns = written_ns(map) + lag_ns();
    }
    bool had_code = code_map_count(map->file.code) > 0;
    if (map->rewritten && (time_ns >= map->rewritten_ns || !had_code)) {
        uint64_t doubtful_ns = had_code ? map->rewritten_ns + lag_ns() : 0;
        start_over(map);
        map->doubtful_ns = doubtful_ns;
    }
}

/* A writer that flushes by the block has code running whose line is still to come. If that line is the first
 * for its address, it can only be about that code. */
static CodePiece *find_in_unflushed(PerfMap *map, uint64_t address)
{
    if (map->peeked_at != map->file.consumed + 1 && !catch_up(map, map->file.status.st_size, true))
        map->peeked_at = map->file.consumed + 1;
    return code_map_find(map->file.code, address);
}

static uint64_t size_written_by(const PerfMap *map, JitMoment moment)
{
    if (moment.map_size >= 0)
        return moment.map_size;
    if (moment.time_ns >= map->quiet_ns)
        return map->file.status.st_size;
    return moment.time_ns >= map->looked_before.time_ns ? map->looked_before.map_size : 0;
}

/* `known_size` becomes how much of the file had surely been written at that moment. */
static CodePiece *find_piece(PerfMap *map, uint64_t address, JitMoment moment, uint64_t *known_size)
{
    if (map->rewritten) {
        *known_size = map->file.consumed;
        return code_map_find(map->file.code, address);
    }
    if (moment.time_ns < map->doubtful_ns)
        return NULL;
    bool is_stamped = moment.map_size >= 0;
    *known_size = size_written_by(map, moment);
    if (!catch_up(map, is_stamped ? moment.map_size : map->file.status.st_size, false))
        return NULL;
    CodePiece *piece = code_map_find(map->file.code, address);
    if (piece && piece->born <= *known_size)
        return piece;
    if (is_stamped ? moment.map_size % STDIO_BLOCK != 0 : moment.time_ns < map->created_ns)
        return NULL;
    if (!piece && is_stamped)
        piece = find_in_unflushed(map, address);
    return piece && !piece->is_reused ? piece : NULL;
}

static PerfMapAnswer answer(PerfMap *map, uint64_t address, JitMoment moment, JitCode *code)
{
    look(map, moment.time_ns);
    uint64_t known_size;
    CodePiece *piece = find_piece(map, address, moment, &known_size);
    if (!piece)
        return PERF_MAP_UNKNOWN;
    *code = (JitCode){piece->start, piece->size, jit_file_name(&map->file, piece, '\n')};
    if (code->frame)
        return piece->born <= known_size ? PERF_MAP_KNOWN : PERF_MAP_FIRST_USE;
    if (!map->rewritten)
        start_over(map);
    return PERF_MAP_UNKNOWN;
}

/* No earlier line can overrule a later one, so the latest are good before the rest has been read. */
static void follow_backlog(PerfMap *map, JitMoment moment)
{
    int64_t size = moment.map_size < 0 ? map->file.status.st_size : moment.map_size;
    int64_t backlog = size - (int64_t)map->file.consumed;
    if (backlog < JIT_READ_BYTES) {
        g_clear_pointer(&map->tail, perf_map_free);
    } else if (!map->tail && backlog > TAIL_BYTES && moment.time_ns > map->tail_made_ns + CLOCK_SECOND) {
        map->tail_made_ns = moment.time_ns;
        map->tail = perf_map_new(map->file.frames, fcntl(map->file.fd, F_DUPFD_CLOEXEC, 0), 0);
        map->tail->writer = map->writer;
        map->tail->file.consumed = size - TAIL_BYTES;
        map->tail->in_long_line = true;
        map->tail->mark = read_mark(map->tail);
    }
}

PerfMapAnswer perf_map_at(PerfMap *map, uint64_t address, JitMoment moment, JitCode *code)
{
    PerfMapAnswer found = answer(map, address, moment, code);
    if (found == PERF_MAP_UNKNOWN || map->tail)
        follow_backlog(map, moment);
    if (found == PERF_MAP_UNKNOWN && map->tail && answer(map->tail, address, moment, code) == PERF_MAP_KNOWN)
        return PERF_MAP_KNOWN;
    return found;
}
