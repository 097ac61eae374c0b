/* stepper STEPS [--guess] COMMAND...
 *
 * Runs a command until it sends itself SIGUSR2, then single-steps its first thread until it does so again or
 * STEPS have passed, and unwinds it at every instruction. The truth is a shadow stack, kept from the calls
 * and returns that the processor makes. With --guess, generated code is also unwound as the kernel would, by
 * its frame pointer, and then repaired.
 *
 * Prints a line for each step: "right" or "wrong", then the names of the frames, leaf first, between tabs. */
#include "daemon/model/clock.h"
#include "daemon/symbols/jit.h"
#include "daemon/unwind/unwinder.h"

#include <Zydis/Zydis.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_COPY (64 * 1024)
#define MAX_MAPS_TEXT (1024 * 1024)

typedef struct {
    pid_t pid;
    Target *target;
    FrameTable *frames;
    BinaryCache *binaries;
    JitSymbols *jit;
    Maps maps;
    struct rule_bucket buckets[1 << RULE_FEWEST_BUCKET_BITS];
    struct rule_cache rules;
    Unwinder *unwinder;
    GArray *shadow; /* return addresses, outermost first */

    struct record head;
    struct record_user user;
    struct record_top top;
    struct walk_frame guessed;
    uint8_t stack[STACK_COPY];
} Stepper;

static void add_mapping(void *context, const MappedFile *file)
{
    Stepper *stepper = context;
    Mapping *mapping = maps_add(&stepper->maps, file);
    if (mapping && mapping->kind == MAPPING_UNOPENED)
        mapping_open(mapping, stepper->binaries, stepper->target);
}

static void read_maps(Stepper *stepper)
{
    size_t size = 0;
    g_autofree char *text = target_read_proc(stepper->target, "maps", MAX_MAPS_TEXT, &size);
    maps_parse(text, add_mapping, stepper);
}

static size_t peek(Stepper *stepper, uint64_t address, void *out, size_t size)
{
    const Memory *memory = target_memory(stepper->target);
    return memory->read(memory, address, out, size);
}

static struct walk_registers read_registers(pid_t pid)
{
    struct user_regs_struct s;
    ptrace(PTRACE_GETREGS, pid, NULL, &s);
    return (struct walk_registers){{s.rax, s.rdx, s.rcx, s.rbx, s.rsi, s.rdi, s.rbp, s.rsp, s.r8, s.r9, s.r10,
                                    s.r11, s.r12, s.r13, s.r14, s.r15},
                                   s.rip};
}

static bool find_jit_code(Stepper *stepper, uint64_t address, JitCode *code)
{
    JitMoment now = {clock_now_ns(CLOCK_MONOTONIC), -1};
    jit_symbols_find_map(stepper->jit, now.time_ns);
    return jit_symbols_at(stepper->jit, address, now, code);
}

static uint64_t top_code_start(void *context, const Trace *trace)
{
    JitCode code;
    return find_jit_code(context, trace->top->pc, &code) ? code.start : 0;
}

/* Unwinds the record that the kernel would send if its own walk stopped at `at`, after `depth` frames. */
static Trace unwind_from(Stepper *stepper, struct walk_position at, unsigned depth)
{
    struct record_user *user = &stepper->user;
    user->at = at;
    user->depth = depth;
    user->end = WALK_DEFERRED;
    user->stack_start = at.sp - WALK_RED_ZONE;
    user->stack_size = peek(stepper, user->stack_start, stepper->stack, STACK_COPY);
    stepper->top.stack_size = peek(stepper, user->top.r[WALK_SP], stepper->top.stack, ABI_TOP_STACK_SIZE);
    stepper->top.code_size =
        peek(stepper, user->top.pc - ABI_TOP_CODE_BEFORE, stepper->top.code, ABI_TOP_CODE_SIZE);

    RawSample sample = {.head = &stepper->head,
                        .user = user,
                        .frames = &stepper->guessed,
                        .top = &stepper->top,
                        .notes = &(struct walk_note){0},
                        .stack = stepper->stack};
    UnwindScene scene = {.maps = &stepper->maps,
                         .memory = target_memory(stepper->target),
                         .runtime = &(struct walk_runtime){0},
                         .plain = stepper->user.depth > 0, /* so that both ways are checked */
                         .top_code_start = top_code_start,
                         .context = stepper};
    Trace trace;
    unwinder_run(stepper->unwinder, &scene, &sample, &trace);
    return trace;
}

static Trace unwind_exactly(Stepper *stepper)
{
    const struct walk_registers *top = &stepper->user.top;
    return unwind_from(
        stepper, (struct walk_position){top->pc, top->r[WALK_SP], top->r[WALK_FP], top->r[WALK_BX], 1}, 0);
}

static Trace unwind_by_guess(Stepper *stepper)
{
    const struct walk_registers *top = &stepper->user.top;
    uint64_t fp = top->r[WALK_FP], saved[2] = {0};
    peek(stepper, fp, saved, sizeof saved);
    stepper->guessed =
        (struct walk_frame){top->pc, WALK_FRAME_EXACT | WALK_FRAME_GENERATED | WALK_FRAME_OWNS_FP,
                            (uint32_t)top->r[WALK_SP], (uint32_t)fp};
    return unwind_from(stepper,
                       (struct walk_position){.pc = saved[1], .sp = fp + sizeof saved, .fp = saved[0]}, 1);
}

static bool agrees(const Stepper *stepper, const Trace *trace)
{
    const GArray *shadow = stepper->shadow;
    if (trace->end != WALK_WHOLE || trace->depth != shadow->len + 1)
        return false;
    for (guint i = 0; i < shadow->len; i++)
        if (trace->frames[shadow->len - i].pc != g_array_index(shadow, uint64_t, i))
            return false;
    return true;
}

static void print_step(Stepper *stepper, const Trace *trace, bool right)
{
    printf("%s at %" PRIx64, right ? "right" : "wrong", (uint64_t)trace->top->pc);
    for (uint32_t i = 0; i < trace->depth; i++) {
        uint64_t address = trace_address(&trace->frames[i]);
        const Mapping *mapping = maps_find(&stepper->maps, address);
        JitCode code = {0};
        if (mapping && mapping->binary)
            code.frame = binary_function_at(mapping->binary, stepper->target, address - mapping->bias);
        bool named = code.frame || find_jit_code(stepper, address, &code);
        printf("\t%s", named ? code.frame->info.name : "?");
    }
    putchar('\n');
}

static void check_step(Stepper *stepper, bool guess)
{
    if (!maps_find(&stepper->maps, stepper->user.top.pc))
        read_maps(stepper);
    Trace trace = unwind_exactly(stepper);
    if (guess && agrees(stepper, &trace) && trace.frames[0].flags & WALK_FRAME_GENERATED)
        trace = unwind_by_guess(stepper);
    print_step(stepper, &trace, agrees(stepper, &trace));
}

/* Runs one instruction. A return that the shadow stack did not expect leaves that wrong from then on, which
 * is how the frames that were there before the first step get checked. */
static bool step(Stepper *stepper)
{
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    uint64_t pc = stepper->user.top.pc;
    ZydisDisassembledInstruction instruction;
    ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, pc, bytes, peek(stepper, pc, bytes, sizeof bytes),
                          &instruction);
    int status = 0;
    ptrace(PTRACE_SINGLESTEP, stepper->pid, NULL, NULL);
    if (waitpid(stepper->pid, &status, 0) < 0 || !WIFSTOPPED(status) || WSTOPSIG(status) != SIGTRAP)
        return false;
    stepper->user.top = read_registers(stepper->pid);

    GArray *shadow = stepper->shadow;
    uint64_t next = pc + instruction.info.length;
    if (instruction.info.mnemonic == ZYDIS_MNEMONIC_CALL)
        g_array_append_val(shadow, next);
    else if (instruction.info.mnemonic == ZYDIS_MNEMONIC_RET && shadow->len > 0 &&
             g_array_index(shadow, uint64_t, shadow->len - 1) == stepper->user.top.pc)
        g_array_set_size(shadow, shadow->len - 1);
    return true;
}

static pid_t run_to_signal(char **command)
{
    pid_t pid = fork();
    if (pid == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execvp(command[0], command);
        _exit(127);
    }
    for (int status = 0; waitpid(pid, &status, 0) == pid && WIFSTOPPED(status);) {
        ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_EXITKILL);
        if (WSTOPSIG(status) == SIGUSR2)
            return pid;
        ptrace(PTRACE_CONT, pid, NULL, WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status));
    }
    return -1;
}

int main(int argc, char **argv)
{
    static Stepper stepper;
    bool guess = argc > 2 && strcmp(argv[2], "--guess") == 0;
    int64_t started_ns = clock_now_ns(CLOCK_REALTIME);
    if (argc < 3 + guess || (stepper.pid = run_to_signal(argv + 2 + guess)) < 0) {
        fputs("stepper: the command never sent itself SIGUSR2\n", stderr);
        return 1;
    }
    stepper.target = target_new(stepper.pid);
    stepper.frames = frame_table_new();
    stepper.binaries = binary_cache_new(stepper.frames);
    stepper.jit = jit_symbols_new(stepper.frames, stepper.target, started_ns);
    stepper.rules = (struct rule_cache){stepper.buckets, RULE_FEWEST_BUCKET_BITS};
    stepper.unwinder = unwinder_new(&stepper.rules);
    stepper.shadow = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    maps_init(&stepper.maps);
    read_maps(&stepper);

    stepper.user.top = read_registers(stepper.pid);
    Trace first = unwind_exactly(&stepper);
    for (uint32_t i = first.depth; i > 1; i--)
        g_array_append_vals(stepper.shadow, &(uint64_t){first.frames[i - 1].pc}, 1);
    for (long left = strtol(argv[1], NULL, 10); left > 0 && step(&stepper); left--)
        check_step(&stepper, guess);
    return 0;
}
