#include "daemon/runtimes/cpython/threads.h"

/* So many threads are compared. A shorter list is cheap enough to search at each sample. */
#define WITNESSES 6
#define MAX_THREADS_SEEN 64
/* On each side of the thread pointer: glibc's first 32 keys lie above it, and static TLS below. */
#define REACH_WORDS 256

typedef struct {
    uint64_t state, pointer;
} Thread;

/* The newest threads that have started; false if there are too few. */
static bool find_witnesses(const struct cpython_layout *layout, const Memory *memory, uint64_t interpreter,
                           Thread *witnesses)
{
    cpython_word fields[CPYTHON_BUFFER_WORDS];
    uint64_t state = memory_word(memory, interpreter + layout->interpreter_threads);
    unsigned count = 0;

    for (unsigned seen = 0; seen < MAX_THREADS_SEEN && count < WITNESSES; seen++) {
        if (!state || !memory_read(memory, state, fields, CPYTHON_THREAD_BYTES))
            break;
        witnesses[count] = (Thread){state, cpython_field(fields, layout->thread_id)};
        count += witnesses[count].pointer != 0;
        state = cpython_field(fields, layout->thread_next);
    }
    return count == WITNESSES;
}

/* Counts a vote for each word near the thread pointer that holds the thread's state. */
static void vote(const Memory *memory, Thread thread, uint8_t *votes)
{
    uint64_t words[2 * REACH_WORDS] = {0};
    /* Either side may end at a page that is not mapped. */
    memory->read(memory, thread.pointer - REACH_WORDS * WALK_WORD, words, REACH_WORDS * WALK_WORD);
    memory->read(memory, thread.pointer, words + REACH_WORDS, REACH_WORDS * WALK_WORD);
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        votes[i] += words[i] == thread.state;
}

void python_threads_find_slot(struct cpython_description *description, const Memory *memory)
{
    const struct cpython_layout *layout = &description->layout;
    uint64_t interpreter = memory_word(memory, description->interpreters);
    Thread witnesses[WITNESSES];

    if (!interpreter || memory_word(memory, interpreter + layout->interpreter_next)) {
        description->only_interpreter = 0;
        return;
    }
    if (description->only_interpreter == interpreter ||
        !find_witnesses(layout, memory, interpreter, witnesses))
        return;

    uint8_t votes[2 * REACH_WORDS] = {0};
    for (size_t i = 0; i < WITNESSES; i++)
        vote(memory, witnesses[i], votes);

    /* If all of them are running Python, a second word agrees, which is cleared when they stop. */
    unsigned unanimous = 0;
    for (int64_t i = 0; i < (int64_t)G_N_ELEMENTS(votes); i++) {
        if (votes[i] == WITNESSES) {
            description->slot = (i - REACH_WORDS) * WALK_WORD;
            unanimous++;
        }
    }
    description->only_interpreter = unanimous == 1 ? interpreter : 0;
}
