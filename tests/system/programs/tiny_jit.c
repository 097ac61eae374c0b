/* A JIT with one piece of code, run by a script. Each argument is a step:
 *   first, second   run the code for a while, called from run_first or run_second
 *   fork            go on in a child
 *   nobody          go on as that user
 *   anything else   a shell command, in which $CODE is the code's address and $MAP the perf map's path
 * With $IN_MEMFD set, the code lies in a memfd. */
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
    int status = 0;
    for (int i = 1; i < count && status == 0; i++) {
        if (strcmp(steps[i], "first") == 0)
            run_first(code);
        else if (strcmp(steps[i], "second") == 0)
            run_second(code);
        else if (strcmp(steps[i], "nobody") == 0)
            status = setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY);
        else if (strcmp(steps[i], "fork") != 0)
            status = run_shell(steps[i], code);
        else if (fork() > 0)
            return wait(&status) < 0 || status != 0;
    }
    return status != 0;
}
