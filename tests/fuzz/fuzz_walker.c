/* The walker, the simulator and the repair of tops. The input is a process's one mapping, which is both its
 * code and its stack; its first words are the registers, as offsets into it. */
#include "bpf/walk/v8_types.h"
#include "daemon/unwind/unwinder.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/fake_memory.h"

#include <string.h>

#define BASE 0x10000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct rule_bucket buckets[1 << RULE_FEWEST_BUCKET_BITS];
    struct rule_cache rules = {buckets, RULE_FEWEST_BUCKET_BITS};
    struct record_user user = {.end = WALK_DEFERRED, .stack_start = BASE, .stack_size = size};
    if (size <= WALK_REGISTERS + 2)
        return 0;
    for (unsigned reg = 0; reg < WALK_REGISTERS; reg++)
        user.top.r[reg] = BASE + data[reg] * WALK_WORD;
    user.top.pc = BASE + data[WALK_REGISTERS];
    user.at = (struct walk_position){user.top.pc, user.top.r[WALK_SP], user.top.r[WALK_FP], 0, 1};
    uint8_t choices = data[WALK_REGISTERS + 1];
    user.depth = choices & 1;

    g_auto(Maps) maps = {0};
    maps_init(&maps);
    maps_add(&maps, &(MappedFile){.start = BASE, .end = BASE + size, .path = ""});
    FakeMemory memory = fake_memory(BASE, data, size);
    /* The other runtimes' fuzz targets run their parts of the walker. */
    struct walk_runtime runtime = {.kind = choices & 4 ? WALK_RUNTIME_V8 : WALK_RUNTIME_NONE};
    *(struct v8_description *)runtime.words =
        (struct v8_description){.wasm_frame_types = choices, .metadata_heap = choices & 8};
    UnwindScene scene = {
        .maps = &maps, .memory = &memory.memory, .runtime = &runtime, .irregular = choices & 2};
    RawSample sample = {
        .head = &(struct record){0},
        .user = &user,
        .frames = &(struct walk_frame){user.top.pc, WALK_FRAME_EXACT, 0, (uint32_t)user.top.r[WALK_FP]},
        .notes = &(struct walk_note){0},
        .top = &(struct record_top){0},
        .stack = data,
    };
    g_autoptr(Unwinder) unwinder = unwinder_new(&rules);
    Trace trace;
    unwinder_run(unwinder, &scene, &sample, &trace);
    g_assert(trace.depth <= WALK_MAX_FRAMES && trace.end != WALK_DEFERRED && trace.end != WALK_RUNNING);
    return 0;
}
