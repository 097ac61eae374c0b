/* Preloaded into a real runtime, to make one whose structures are all wrong. SIGRTMIN parks a thread for
 * good. SIGRTMIN + 1 keeps it running above its script frames, while it spoils ever more of the process's
 * memory: with $CYCLES set, pointers come to lead to themselves or just before; otherwise words become
 * garbage. It calls no library once it has begun, since their data goes too. */
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define PAGE 4096
#define MAX_PAGES 16384
#define TAG_BITS 7
#define LEAST_POINTER 0x400000
#define POINTER_BITS 47
#define FIRST_BATCH 16

static void park(int signal)
{
    for (long call = SYS_pause;; call = SYS_pause)
        __asm__ volatile("syscall" : "+a"(call) : : "rcx", "r11");
    (void)signal;
}

static uint64_t next_random(uint64_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 7;
    return *state ^= *state << 17;
}

/* The writable pages that are in use, but for this thread's stack, and for `pages` itself. */
static size_t list_pages(uint64_t **pages)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    size_t count = 0;
    char *start, *end, writable, *frame = __builtin_frame_address(0);
    while (fscanf(maps, "%p-%p %*c%c%*[^\n]", (void **)&start, (void **)&end, &writable) == 3) {
        if (writable != 'w' || (frame >= start && frame < end))
            continue;
        unsigned char resident;
        for (char *page = start; page < end && count < MAX_PAGES; page += PAGE)
            if (mincore(page, PAGE, &resident) == 0 && resident & 1)
                pages[count++] = (uint64_t *)page;
    }
    fclose(maps);
    return count;
}

static void spoil(volatile uint64_t *word, bool cycles, uint64_t chance)
{
    if (!cycles)
        *word = chance & 1 ? chance : *word ^ UINT64_C(1) << (chance >> 1) % 64;
    else if (*word >= LEAST_POINTER && !(*word >> POINTER_BITS))
        *word = (uintptr_t)(word - chance % 8) | (*word & TAG_BITS);
}

static void vandalise(int number)
{
    uint64_t *pages[MAX_PAGES], state = number;
    bool cycles = getenv("CYCLES");
    signal(SIGSEGV, park); /* for a thread that was missed */
    size_t count = list_pages(pages);
    for (uint64_t batch = FIRST_BATCH;; batch += batch < count * PAGE ? batch / FIRST_BATCH : 0) {
        for (uint64_t i = 0; i < batch; i++) {
            uint64_t *page = pages[next_random(&state) % count];
            spoil(page + next_random(&state) % (PAGE / sizeof *page), cycles, next_random(&state));
        }
        for (volatile int i = 0; i < 3000000; i++) /* so that each degree of damage is sampled */
            ;
    }
}

static __attribute__((constructor)) void install(void)
{
    signal(SIGRTMIN, park);
    signal(SIGRTMIN + 1, vandalise);
}
