#include "daemon/symbols/dwarf/child.h"

#include "daemon/process/capabilities.h"
#include "daemon/process/files.h"
#include "daemon/symbols/dwarf/reader.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_HEAP_BYTES (256 << 20)
#define MAX_CPU_SECONDS 10
#define MAX_SECONDS 120
#define STATM_DATA_FIELD 5

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

/* The limit comes on top of what is there already, which under a sanitizer is terabytes. */
static rlim_t data_bytes(void)
{
    g_autofree char *text = NULL;
    g_file_get_contents("/proc/self/statm", &text, NULL, NULL);
    g_auto(GStrv) pages = g_strsplit(text ? text : "", " ", 0);
    return g_strv_length(pages) > STATM_DATA_FIELD
               ? g_ascii_strtoull(pages[STATM_DATA_FIELD], NULL, 10) * getpagesize()
               : 0;
}

static bool limit(int resource, rlim_t most)
{
    return setrlimit(resource, &(struct rlimit){most, most}) == 0;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW(call)                                                                                          \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* Even without capabilities it would share the daemon's user, who may be root. So it can open nothing. */
static bool forbid_system_calls(void)
{
    struct sock_filter rules[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCHITECTURE, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        LOAD(nr),
        ALLOW(pread64),
        ALLOW(write),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(mremap),
        ALLOW(munmap),
        ALLOW(mprotect),
        ALLOW(madvise),
        ALLOW(futex),
        ALLOW(sigaltstack),
        ALLOW(exit_group),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog filter = {G_N_ELEMENTS(rules), rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

static bool shed_privilege(void)
{
    alarm(MAX_SECONDS);
    return capabilities_keep(0, NULL) && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
           prctl(PR_SET_NAME, DWARF_CHILD_NAME) == 0 && limit(RLIMIT_DATA, data_bytes() + MAX_HEAP_BYTES) &&
           limit(RLIMIT_CPU, MAX_CPU_SECONDS) && limit(RLIMIT_FSIZE, DWARF_MAX_ANSWER_BYTES) &&
           limit(RLIMIT_CORE, 0);
}

void dwarf_child_main(void)
{
    struct stat status;
    if (!shed_privilege() || fstat(DWARF_FD_QUESTION, &status) < 0)
        _exit(EXIT_FAILURE);
    Extent *extents = g_malloc(status.st_size);
    size_t count = descriptor_read(DWARF_FD_QUESTION, 0, extents, status.st_size) / sizeof *extents;

    /* These map the files and read no further than their ELF headers. */
    elf_version(EV_CURRENT);
    Elf *file = elf_begin(DWARF_FD_FILE, ELF_C_READ_MMAP, NULL);
    Elf *shared_file = elf_begin(DWARF_FD_SHARED_FILE, ELF_C_READ_MMAP, NULL);
    if (!forbid_system_calls())
        _exit(EXIT_FAILURE);

    GByteArray *answer = dwarf_read(file, shared_file, extents, count);
    _exit(answer && write(DWARF_FD_ANSWER, answer->data, answer->len) == answer->len ? EXIT_SUCCESS
                                                                                     : EXIT_FAILURE);
}
