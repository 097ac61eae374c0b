/* The machine code that one frame of a sample runs, whoever made it: a runtime's compiler, a JIT that
 * publishes its names, or the compiler of an ELF file. It lasts as long as the sample is in hand. */
#pragma once

#include "daemon/profiler/machine_names.h"
#include "daemon/profiler/subject.h"

#define CODE_MAX_INLINED 128

typedef struct {
    Subject *subject;
    Runtime *reader; /* may be NULL */
    MachineNames *names;
    JitMoment moment;
    const Trace *trace;
    const struct walk_frame *frame;
} CodeSite;

/* The functions at one instruction, innermost first. */
typedef struct {
    Namer collector;
    uint32_t count;
    Frame *frames[CODE_MAX_INLINED];
} CodeChain;

typedef struct {
    RuntimeCode code;
    Binary *binary; /* NULL for generated code */
    uint64_t bias;
} CodeLocation;

/* `at` is the frame, or another instruction of its code. The chain is empty if that has no name. */
void code_site_name(const CodeSite *site, const struct walk_frame *at, CodeChain *chain);
/* The symbol or the published name of any address of the process, or NULL. */
const char *code_site_name_target(const CodeSite *site, uint64_t address);

/* False if the code's bounds are unknown, or it has gone. */
bool code_site_locate(const CodeSite *site, CodeLocation *location);
/* NULL if the code has gone, or is not all in executable mappings. */
GBytes *code_site_copy(const CodeSite *site, const CodeLocation *location);
