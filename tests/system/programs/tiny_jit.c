/* A JIT with one piece of code, run by a script. Each argument is a step:
 *   first, second   run the code for a while, called from run_first or run_second
 *   dump            announce the code, as "dumped", in ./jit-1.dump
 *   map             map that file, which is how a profiler learns of it
 *   fork            go on in a child
 *   nobody          go on as that user
 *   anything else   a shell command, in which $CODE is the code's address and $MAP the perf map's path
 * With $IN_MEMFD set, the code lies in a memfd. */
#include <fcntl.h>
#include <grp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define DUMP_HEADER 40
#define NOBODY 65534
#define STEP_CLOCKS (CLOCKS_PER_SEC / 4)

/* push %rbp; mov %rsp,%rbp; mov $1000000,%ecx; 1: dec %ecx; jnz 1b; pop %rbp; ret */
static const uint8_t countdown[] = {0x55, 0x48, 0x89, 0xe5, 0xb9, 0x40, 0x42, 0x0f,
                                    0x00, 0xff, 0xc9, 0x75, 0xfc, 0x5d, 0xc3};

static __attribute__((noipa)) void run_first(void (*code)(void))
{
    for (clock_t end = clock() + STEP_CLOCKS; clock() < end;)
        code();
}

static __attribute__((noipa)) void run_second(void (*code)(void))
{
    for (clock_t end = clock() + STEP_CLOCKS; clock() < end;)
        code();
}

static void *generate(void)
{
    int fd = getenv("IN_MEMFD") ? memfd_create("code", 0) : -1;
    if (fd >= 0 && ftruncate(fd, PAGE) < 0)
        exit(1);
    void *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
                      fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    return memcpy(code, countdown, sizeof countdown);
}

static int write_dump(const void *code)
{
    struct __attribute__((packed)) {
        uint32_t magic, version, header_size, unused[7];
        uint32_t type, size;
        uint64_t time, ids, address, code_address, code_size, index;
        char name[8];
        uint8_t code[sizeof countdown];
    } dump = {0x4A695444,
              1,
              DUMP_HEADER,
              .size = sizeof dump - DUMP_HEADER,
              .time = 1,
              .code_address = (uintptr_t)code,
              .code_size = sizeof countdown,
              .name = "dumped"};
    int fd = open("jit-1.dump", O_RDWR | O_CREAT, 0644);
    return write(fd, &dump, sizeof dump) != sizeof dump ? -1 : fd;
}

static int run_shell(const char *command, const void *code)
{
    char text[64];
    snprintf(text, sizeof text, "%lx", (unsigned long)code);
    setenv("CODE", text, 1);
    snprintf(text, sizeof text, "/tmp/perf-%d.map", getpid());
    setenv("MAP", text, 1);
    return system(command);
}

int main(int count, char **steps)
{
    void *code = generate();
    int status = 0, dump = -1;
    for (int i = 1; i < count && status == 0; i++) {
        if (strcmp(steps[i], "first") == 0)
            run_first(code);
        else if (strcmp(steps[i], "second") == 0)
            run_second(code);
        else if (strcmp(steps[i], "dump") == 0)
            status = (dump = write_dump(code)) < 0;
        else if (strcmp(steps[i], "map") == 0)
            status = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) == MAP_FAILED;
        else if (strcmp(steps[i], "nobody") == 0)
            status = setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY);
        else if (strcmp(steps[i], "fork") != 0)
            status = run_shell(steps[i], code);
        else if (fork() > 0)
            return wait(&status) < 0 || status != 0;
    }
    return status != 0;
}
