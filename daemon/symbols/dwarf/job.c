#include "daemon/symbols/dwarf/job.h"

#include "daemon/process/files.h"
#include "daemon/symbols/dwarf/protocol.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

struct DwarfJob {
    pid_t child; /* 0 once it has been reaped */
    int answer;
};

/* A new program rather than a fork, which would inherit what the daemon has read of other processes. */
static pid_t spawn(const int *files, int count)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    /* By way of numbers above them all, since one may have the number that another is to get. */
    int spare = DWARF_FD_QUESTION + count;
    for (int i = 0; i < count; i++)
        spare = MAX(spare, files[i] + 1);
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(&actions, files[i], spare + i);
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(&actions, spare + i, DWARF_FD_QUESTION + i);
    posix_spawn_file_actions_addclosefrom_np(&actions, DWARF_FD_QUESTION + count);
    for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; standard++)
        posix_spawn_file_actions_addopen(&actions, standard, "/dev/null", O_RDWR, 0);

    pid_t child;
    int failure = posix_spawn(&child, "/proc/self/exe", &actions, NULL, (char *[]){DWARF_CHILD_NAME, NULL},
                              (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    return failure ? 0 : child;
}

DwarfJob *dwarf_job_start(int file, int shared_file, const GArray *extents)
{
    AUTO_CLOSE int question = memfd_create("question", MFD_CLOEXEC);
    AUTO_CLOSE int answer = memfd_create("answer", MFD_CLOEXEC);
    ssize_t size = extents->len * sizeof(Extent);
    if (question < 0 || answer < 0 || write(question, extents->data, size) != size)
        return NULL;
    const int files[] = {question, answer, file, shared_file};
    pid_t child = spawn(files, G_N_ELEMENTS(files) - (shared_file < 0));
    if (!child)
        return NULL;
    DwarfJob *job = g_new(DwarfJob, 1);
    *job = (DwarfJob){child, g_steal_fd(&answer)};
    return job;
}

void dwarf_job_free(DwarfJob *job)
{
    if (!job)
        return;
    if (job->child && kill(job->child, SIGKILL) == 0)
        waitpid(job->child, NULL, 0);
    descriptor_clear(&job->answer);
    g_free(job);
}

static int64_t timeval_ns(struct timeval time)
{
    return timespec_ns((struct timespec){time.tv_sec, time.tv_usec * 1000});
}

bool dwarf_job_finish(DwarfJob *job, GBytes **answer, int64_t *cpu_ns)
{
    int status = -1;
    struct rusage usage = {0};
    if (wait4(job->child, &status, WNOHANG, &usage) == 0)
        return false;
    job->child = 0;
    *cpu_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
    *answer = NULL;
    struct stat file;
    if (status == 0 && fstat(job->answer, &file) == 0 && file.st_size <= DWARF_MAX_ANSWER_BYTES) {
        void *bytes = g_malloc(file.st_size);
        *answer = g_bytes_new_take(bytes, descriptor_read(job->answer, 0, bytes, file.st_size));
    }
    return true;
}
