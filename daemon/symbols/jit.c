#include "daemon/symbols/jit.h"

#include "daemon/process/files.h"
#include "daemon/symbols/jit_file.h"
#include "daemon/symbols/jitdump.h"
#include "daemon/symbols/perf_map.h"

#include <fnmatch.h>
#include <unistd.h>

#define POLL_NS (500 * CLOCK_MILLISECOND) /* between looks for a map that nothing calls for */
#define RETRY_NS (20 * CLOCK_MILLISECOND) /* between looks while code goes unnamed, at first */
#define FREE_LOOKS 8 /* come without a pause: a map often appears a moment after the first miss */
#define EAGER_LOOKS 50
#define MAX_INHERITED_FD 16
#define MAX_MAPS_BYTES (1 << 20)
#define MAX_DUMPS 4
#define MAX_GENERATIONS 16

struct JitSymbols {
    unsigned references; /* its process's, and one for each child */
    FrameTable *frames;
    Target *target; /* NULL once only children are left */
    int64_t started_ns;

    PerfMap *map;
    PerfMap *successor; /* another file that has taken the map's name; samples carry the first one's size */
    pid_t map_pid;      /* in its name */
    uint64_t sought_ns;
    uint64_t mapless_ns; /* a child had no map of its own until then */
    bool is_cut_off;     /* and has gone, with no way left to the maps */
    unsigned misses;
    GPtrArray *dumps;

    JitSymbols *parent;
    JitMoment forked;
    unsigned generation;
};

JitSymbols *jit_symbols_new(FrameTable *frames, Target *target, int64_t started_ns)
{
    JitSymbols *symbols = g_new(JitSymbols, 1);
    *symbols = (JitSymbols){.references = 1, .frames = frames, .target = target, .started_ns = started_ns};
    return symbols;
}

JitSymbols *jit_symbols_fork(JitSymbols *parent, Target *child, int64_t started_ns, JitMoment moment)
{
    JitSymbols *symbols = jit_symbols_new(parent->frames, child, started_ns);
    if (parent->generation == MAX_GENERATIONS)
        return symbols;
    parent->references++;
    symbols->parent = parent;
    symbols->generation = parent->generation + 1;
    symbols->forked = moment;
    return symbols;
}

static int open_map(Target *target, pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/tmp/perf-%d.map", pid);
    return pid ? target_open(target, path, TARGET_FILE_OWNED, NULL) : -1;
}

static void seek_map(JitSymbols *symbols)
{
    symbols->sought_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (!symbols->target)
        return;
    symbols->map_pid = target_own_pid(symbols->target);
    int fd = open_map(symbols->target, symbols->map_pid);
    if (fd < 0 && symbols->parent && target_is_alive(symbols->target))
        symbols->mapless_ns = symbols->sought_ns;
    if (fd < 0)
        return;
    PerfMap **slot = symbols->map ? &symbols->successor : &symbols->map;
    perf_map_free(*slot);
    *slot = perf_map_new(symbols->frames, fd, symbols->started_ns);
}

static void unref(JitSymbols *symbols)
{
    while (symbols && --symbols->references == 0) {
        JitSymbols *parent = symbols->parent;
        perf_map_free(symbols->map);
        perf_map_free(symbols->successor);
        g_clear_pointer(&symbols->dumps, g_ptr_array_unref);
        g_free(symbols);
        symbols = parent;
    }
}

void jit_symbols_free(JitSymbols *symbols)
{
    if (!symbols)
        return;
    if (symbols->references > 1 && !symbols->map && target_has_root(symbols->target))
        seek_map(symbols);
    symbols->target = NULL;
    unref(symbols);
}

/* Most are jit-PID.dump; Bun's are jit-TID-PID-RANDOM. */
bool jit_is_dump_path(const char *path)
{
    const char *name = strrchr(path, '/');
    return name && (fnmatch("/jit-*.dump*", name, 0) == 0 ||
                    (fnmatch("/jit-[0-9]*-[0-9]*", name, 0) == 0 && !strchr(name, '.')));
}

void jit_symbols_add_dump(JitSymbols *symbols, const MappedFile *file)
{
    if (!symbols->dumps)
        symbols->dumps = g_ptr_array_new_with_free_func((GDestroyNotify)jitdump_free);
    for (guint i = 0; i < symbols->dumps->len; i++)
        if (jitdump_inode(symbols->dumps->pdata[i]) == file->inode)
            return;
    /* Unlike a binary, it is written to after it has been mapped. */
    MappedFile growing = *file;
    growing.mapped_ns = 0;
    AUTO_CLOSE int fd = target_open_mapped(symbols->target, &growing, NULL);
    if (fd < 0 || !target_accepts(symbols->target, fd, TARGET_FILE_OWNED))
        return;
    if (symbols->dumps->len == MAX_DUMPS)
        g_ptr_array_remove_index(symbols->dumps, 0);
    g_ptr_array_add(symbols->dumps, jitdump_new(symbols->frames, g_steal_fd(&fd)));
}

int jit_symbols_find_map(JitSymbols *symbols, uint64_t now_ns)
{
    if (!symbols->map && (!symbols->sought_ns || now_ns >= symbols->sought_ns + POLL_NS)) {
        seek_map(symbols);
        symbols->sought_ns = now_ns;
    }
    return symbols->map ? perf_map_fd(symbols->map) : -1;
}

static PerfMap *latest_map(const JitSymbols *symbols)
{
    return symbols->successor ? symbols->successor : symbols->map;
}

/* PHP's workers share their master's code, and all write to the map that they inherit from it. */
static void seek_shared_map(JitSymbols *symbols)
{
    for (int number = STDERR_FILENO + 1; number < MAX_INHERITED_FD; number++) {
        g_autofree char *link = g_strdup_printf("fd/%d", number);
        g_autofree char *path = target_read_link(symbols->target, link);
        if (!path || fnmatch("/tmp/perf-*.map", path, FNM_PATHNAME) != 0)
            continue;
        g_autofree char *maps = target_read_proc(symbols->target, "maps", MAX_MAPS_BYTES, NULL);
        int fd =
            maps && strstr(maps, "xs ") ? target_open(symbols->target, path, TARGET_FILE_OWNED, NULL) : -1;
        symbols->map = fd < 0 ? NULL : perf_map_new(symbols->frames, fd, 0);
        return;
    }
}

/* A look that was made after the sample has seen all that the sample needs. */
static void seek_map_for(JitSymbols *symbols, JitMoment moment)
{
    if (moment.time_ns < symbols->sought_ns)
        return;
    /* A child's first lines must be seen before its parent's names are used for the same addresses. */
    bool inherits = symbols->parent && jit_symbols_source(symbols->parent);
    uint64_t pause_ns = symbols->misses < EAGER_LOOKS ? RETRY_NS : POLL_NS;
    if (!inherits && symbols->misses >= FREE_LOOKS &&
        (uint64_t)clock_now_ns(CLOCK_MONOTONIC) < symbols->sought_ns + pause_ns)
        return;
    seek_map(symbols);
    if (symbols->misses++ == 0 && !symbols->map && symbols->target)
        seek_shared_map(symbols);
}

static PerfMapAnswer find_in_own_files(JitSymbols *symbols, uint64_t address, JitMoment moment, JitCode *code)
{
    if (!symbols->map || perf_map_is_deleted(latest_map(symbols)))
        seek_map_for(symbols, moment);
    if (symbols->successor)
        moment.map_size = -1;
    PerfMapAnswer answer =
        symbols->map ? perf_map_at(latest_map(symbols), address, moment, code) : PERF_MAP_UNKNOWN;
    for (guint i = symbols->dumps ? symbols->dumps->len : 0; answer == PERF_MAP_UNKNOWN && i-- > 0;)
        if (jitdump_at(symbols->dumps->pdata[i], address, moment.time_ns, code))
            answer = PERF_MAP_KNOWN;
    return answer;
}

/* A private /tmp goes with its last process, and takes along any map in which the child renamed what it had
 * inherited. It is still there if the ancestor's map is. */
static bool may_have_lost_map(JitSymbols *child, const JitSymbols *ancestor, uint64_t time_ns)
{
    if (child->map || !ancestor->map || time_ns <= child->mapless_ns)
        return false;
    if (child->is_cut_off || !target_has_root(child->target) || target_is_alive(child->target))
        return child->is_cut_off;
    AUTO_CLOSE int fd = open_map(child->target, ancestor->map_pid);
    if (fd >= 0)
        child->mapless_ns = UINT64_MAX;
    return child->is_cut_off = fd < 0;
}

bool jit_symbols_at(JitSymbols *sampled, uint64_t address, JitMoment taken, JitCode *code)
{
    bool is_found = false;
    JitMoment moment = taken;
    for (JitSymbols *symbols = sampled; symbols; moment = symbols->forked, symbols = symbols->parent) {
        JitCode own;
        PerfMapAnswer answer = find_in_own_files(symbols, address, moment, &own);
        if (answer == PERF_MAP_UNKNOWN)
            continue;
        /* A child's first line for an address, of unknown age, against a name that it inherited. */
        if ((is_found && own.frame != code->frame) || may_have_lost_map(sampled, symbols, taken.time_ns))
            return false;
        *code = own;
        is_found = true;
        if (answer == PERF_MAP_KNOWN)
            break;
    }
    return is_found;
}

const char *jit_symbols_source(const JitSymbols *symbols)
{
    for (; symbols; symbols = symbols->parent) {
        if (symbols->map && perf_map_is_in_use(latest_map(symbols)))
            return "perf map";
        if (symbols->dumps && symbols->dumps->len)
            return "jitdump";
    }
    return NULL;
}
