#include "daemon/capture/sideband.h"

#include "daemon/capture/perf_event.h"
#include "daemon/model/clock.h"
#include "proto/error.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define RING_SIZE (128 * 1024)

/* Each wake-up costs the process that caused it an interrupt, whether or not anybody is waiting. So the ring
 * that holds the events wakes rarely, and a second one, which is never read, serves as a bell: it has room
 * for a few events, wakes at each, and falls silent when it is full. */
#define BELL_SIZE 4096
#define BELL_ROOM 400

typedef struct {
    int fd;
    size_t size;
    struct perf_event_mmap_page *control; /* NULL while closed */
    uint64_t time_enabled;
} PerfRing;

struct Sideband {
    int epoll;
    int cpus;
    PerfRing *rings, *bells;
    GArray *events; /* sorted by time; those before `next` have been handed out */
    guint next;
    uint64_t complete_until_ns; /* every event before this has been read */
    bool was_busy;
    uint8_t unwrapped[UINT16_MAX + 1];
};

static void event_clear(gpointer data)
{
    g_free((char *)((ProcessEvent *)data)->file.path);
}

Sideband *sideband_new(int cpus, GError **error)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll < 0) {
        error_set_errno(error, "cannot create an epoll descriptor");
        return NULL;
    }
    Sideband *sideband = g_new0(Sideband, 1);
    sideband->epoll = epoll;
    sideband->cpus = cpus;
    sideband->rings = g_new0(PerfRing, cpus);
    sideband->bells = g_new0(PerfRing, cpus);
    sideband->events = g_array_new(FALSE, FALSE, sizeof(ProcessEvent));
    g_array_set_clear_func(sideband->events, event_clear);
    return sideband;
}

static void perf_ring_close(PerfRing *ring)
{
    if (!ring->control)
        return;
    munmap(ring->control, getpagesize() + ring->size);
    close(ring->fd);
    *ring = (PerfRing){0};
}

void sideband_free(Sideband *sideband)
{
    if (!sideband)
        return;
    for (int cpu = 0; cpu < sideband->cpus; cpu++) {
        perf_ring_close(&sideband->rings[cpu]);
        perf_ring_close(&sideband->bells[cpu]);
    }
    close(sideband->epoll);
    g_array_unref(sideband->events);
    g_free(sideband->rings);
    g_free(sideband->bells);
    g_free(sideband);
}

int sideband_fd(const Sideband *sideband)
{
    return sideband->epoll;
}

static bool perf_ring_open(Sideband *sideband, PerfRing *ring, int cpu, size_t size, uint32_t wakeup_bytes)
{
    perf_ring_close(ring);
    int fd = perf_event_open_sideband(cpu, wakeup_bytes);
    if (fd < 0)
        return false;
    void *mapped = MAP_FAILED;
    if (epoll_ctl(sideband->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET}) ==
        0)
        mapped = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED) {
        int cause = errno;
        close(fd);
        errno = cause;
        return false;
    }
    *ring = (PerfRing){.fd = fd, .size = size, .control = mapped};
    return true;
}

bool sideband_open_cpu(Sideband *sideband, int cpu)
{
    return perf_ring_open(sideband, &sideband->bells[cpu], cpu, BELL_SIZE, 1) &&
           perf_ring_open(sideband, &sideband->rings[cpu], cpu, RING_SIZE, RING_SIZE / 2);
}

static void leave_room_in_bells(Sideband *sideband, uint64_t room)
{
    for (int cpu = 0; cpu < sideband->cpus; cpu++) {
        struct perf_event_mmap_page *bell = sideband->bells[cpu].control;
        if (bell)
            __atomic_store_n(&bell->data_tail, bell->data_head - (BELL_SIZE - room), __ATOMIC_RELEASE);
    }
}

void sideband_arm(Sideband *sideband)
{
    leave_room_in_bells(sideband, BELL_ROOM);
}

bool sideband_hush_if_busy(Sideband *sideband)
{
    bool was_busy = sideband->was_busy;
    sideband->was_busy = false;
    if (was_busy)
        leave_room_in_bells(sideband, sizeof(struct perf_event_header));
    return was_busy;
}

bool sideband_cpu_is_alive(Sideband *sideband, int cpu)
{
    PerfRing *ring = &sideband->rings[cpu];
    struct {
        uint64_t count, time_enabled;
    } reading;
    if (!ring->control || read(ring->fd, &reading, sizeof reading) != sizeof reading ||
        reading.time_enabled == ring->time_enabled)
        return false;
    ring->time_enabled = reading.time_enabled;
    return true;
}

static void parse_mapping(Cursor *body, MappedFile *file)
{
    file->start = cursor_uint(body, 8);
    file->end = file->start + cursor_uint(body, 8);
    file->offset = cursor_uint(body, 8);
    unsigned major = cursor_uint(body, 4);
    file->device = makedev(major, cursor_uint(body, 4));
    file->inode = cursor_uint(body, 8);
    cursor_take(body, 8 + 4 + 4); /* the inode's generation, the protection and the flags */
    file->path = g_strdup(cursor_string(body));
}

/* For each listener that it has served before us, the kernel makes this record's size larger, and leaves
 * the excess unwritten. So the time is not the last word, but the one after the name. */
static void parse_kernel_code(Cursor *body, ProcessEvent *event)
{
    MappedFile *code = &event->file;
    code->start = cursor_uint(body, 8);
    code->end = code->start + cursor_uint(body, 4);
    cursor_take(body, 2); /* its type */
    bool gone = cursor_uint(body, 2) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
    const char *name = cursor_string(body);
    code->path = gone ? NULL : g_strdup(name);
    cursor_take(body, -body->position % sizeof event->time_ns); /* the name's padding */
    event->time_ns = cursor_uint(body, sizeof event->time_ns);
}

bool sideband_parse_event(const struct perf_event_header *header, Cursor body, ProcessEvent *event)
{
    Cursor end = body;
    cursor_seek(&end, body.size - sizeof event->time_ns);
    *event = (ProcessEvent){.time_ns = cursor_uint(&end, sizeof event->time_ns)};
    if (header->type == PERF_RECORD_LOST) {
        event->kind = PROCESS_EVENTS_LOST;
        return true;
    }
    if (header->type == PERF_RECORD_KSYMBOL) {
        event->kind = PROCESS_KERNEL_CODE;
        parse_kernel_code(&body, event);
        return true;
    }
    event->pid = (pid_t)cursor_uint(&body, 4);
    if (header->type == PERF_RECORD_FORK || header->type == PERF_RECORD_EXIT)
        event->parent = (pid_t)cursor_uint(&body, 4);
    bool is_first_thread = (pid_t)cursor_uint(&body, 4) == event->pid;
    if (event->pid <= 0)
        return false;

    switch (header->type) {
    case PERF_RECORD_MMAP2:
        event->kind = PROCESS_MAPPED;
        parse_mapping(&body, &event->file);
        event->file.mapped_ns = (int64_t)(event->time_ns + (uint64_t)clock_to_wall_ns(CLOCK_MONOTONIC));
        return true;
    case PERF_RECORD_COMM:
        event->kind = header->misc & PERF_RECORD_MISC_COMM_EXEC ? PROCESS_EXECED : PROCESS_RENAMED;
        g_strlcpy(event->comm, cursor_string(&body), sizeof event->comm);
        return is_first_thread;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        event->kind = header->type == PERF_RECORD_FORK ? PROCESS_FORKED : PROCESS_EXITED;
        return is_first_thread;
    default:
        return false;
    }
}

static void read_ring(Sideband *sideband, PerfRing *ring)
{
    const uint8_t *data = (const uint8_t *)ring->control + getpagesize();
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE),
             tail = ring->control->data_tail;
    for (uint64_t position = tail; position < head;) {
        size_t offset = position % RING_SIZE;
        const struct perf_event_header *header = (const void *)(data + offset);
        size_t size = header->size, before_end = RING_SIZE - offset;
        const uint8_t *bytes = data + offset;
        if (size > before_end) {
            bytes = memcpy(sideband->unwrapped, bytes, before_end);
            memcpy(sideband->unwrapped + before_end, data, size - before_end);
        }
        ProcessEvent event;
        if (sideband_parse_event(header, cursor_over(bytes + sizeof *header, size - sizeof *header), &event))
            g_array_append_val(sideband->events, event);
        position += size;
    }
    sideband->was_busy |= head != tail;
    if (head != tail)
        __atomic_store_n(&ring->control->data_tail, head, __ATOMIC_RELEASE);
}

static int compare_times(gconstpointer left, gconstpointer right)
{
    const ProcessEvent *a = left, *b = right;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static void sideband_read(Sideband *sideband)
{
    sideband->complete_until_ns = clock_now_ns(CLOCK_MONOTONIC);
    guint known = sideband->events->len;
    for (int cpu = 0; cpu < sideband->cpus; cpu++)
        if (sideband->rings[cpu].control)
            read_ring(sideband, &sideband->rings[cpu]);
    if (sideband->events->len > known) {
        g_array_remove_range(sideband->events, 0, sideband->next);
        sideband->next = 0;
        g_array_sort(sideband->events, compare_times);
    }
}

const ProcessEvent *sideband_next(Sideband *sideband, uint64_t time_ns)
{
    if (time_ns > sideband->complete_until_ns)
        sideband_read(sideband);
    if (sideband->next == sideband->events->len)
        return NULL;
    const ProcessEvent *event = &g_array_index(sideband->events, ProcessEvent, sideband->next);
    if (event->time_ns > time_ns)
        return NULL;
    sideband->next++;
    return event;
}

bool sideband_foresees_replacement(Sideband *sideband, pid_t pid)
{
    sideband_read(sideband);
    for (guint i = sideband->next; i < sideband->events->len; i++) {
        const ProcessEvent *event = &g_array_index(sideband->events, ProcessEvent, i);
        if (event->pid == pid && (event->kind == PROCESS_EXECED || event->kind == PROCESS_FORKED))
            return true;
    }
    return false;
}
