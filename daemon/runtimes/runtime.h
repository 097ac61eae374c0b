/* The interface behind which a language runtime plugs in: recognise it, describe it to the walker, name
 * its frames. A new one adds its folder, its part in bpf/walk, and a row in table.c. */
#pragma once

#include "daemon/symbols/binary.h"
#include "daemon/unwind/trace.h"

typedef struct RuntimeClass RuntimeClass;
typedef struct RuntimeProbes RuntimeProbes;

/* Where a runtime was found. All of it outlives the Runtime. */
typedef struct {
    FrameTable *frames;
    Target *target;
    const Memory *memory;
    Binary *binary;
    uint64_t bias; /* an address in the process is the binary's own plus this */
} RuntimeHome;

/* The first member of each reader's own struct. */
typedef struct {
    const RuntimeClass *class;
    char version[32]; /* for `profctl ps`; may be empty */
} Runtime;

typedef enum {
    RUNTIME_READY,
    RUNTIME_STARTING,    /* its structures are not set up yet: ask again at a later sample */
    RUNTIME_UNSUPPORTED, /* an unknown version or layout: use perf maps */
} RuntimeState;

/* Builds one named stack, leaf first. Implemented by the profiler; tests supply their own. */
typedef struct Namer Namer;
struct Namer {
    void (*push)(Namer *namer, Frame *frame);
    /* What a machine frame is called without the runtime's help: its symbol, its perf-map name, or unknown.
     * Never NULL; borrowed until the next sweep. */
    Frame *(*machine_frame)(Namer *namer, const struct walk_frame *frame);
    /* Pushes that frame, after any native functions inlined into it at that address. */
    void (*push_machine)(Namer *namer, const struct walk_frame *frame);
    /* Marks the stack as cut: what has been pushed is true, but its callers are missing. */
    void (*truncate)(Namer *namer);
};

/* The instructions of one compilation. */
typedef struct {
    Extent extent;
    uint64_t identity; /* tells it from other code that has had this place */
} RuntimeCode;

struct RuntimeClass {
    const char *name; /* for `profctl ps`: "node", "java" */
    /* What to do when its frames go unnamed, such as the switch that turns its perf map on. */
    const char *remedy;

    /* Is the runtime in this file? Judged by content. Asked once per file, of every file: keep it cheap. */
    bool (*recognise)(Binary *binary);

    /* The rest is NULL for a runtime that has no reader. Nothing below runs under --no-introspect. */

    /* Its generated code keeps frame pointers, or its part of the walker unwinds it. */
    bool unwinds_its_code;

    Runtime *(*create)(const RuntimeHome *home);
    void (*destroy)(Runtime *runtime);
    /* Checks the layout against the live process and, if it is ready, fills `out`. Sets `error` when it
     * answers RUNTIME_UNSUPPORTED. Once ready, it is asked again about once a second while the process
     * is being sampled, and may change its description or trim its caches then. */
    RuntimeState (*describe)(Runtime *runtime, struct walk_runtime *out, GError **error);
    /* Pushes every user-space frame of the trace. Called only once the runtime is ready. */
    void (*name_stack)(Runtime *runtime, const Trace *trace, Namer *namer);
    /* Optional: the first instruction of the generated code at the top of `trace`, or 0. It settles
     * whether a function's first instructions have a frame yet. */
    uint64_t (*top_code_start)(Runtime *runtime, const Trace *trace);

    /* Optional, as a pair, for `profctl annotate --asm`. `frame` is one of `trace`, which has just been
     * named. The first pushes the functions at `at`, which is that frame or another instruction of its code;
     * it is false if that is not the runtime's compiled code. The second is false if the code has gone. */
    bool (*name_instruction)(Runtime *runtime, const Trace *trace, const struct walk_frame *frame,
                             const struct walk_frame *at, Namer *namer);
    bool (*locate_code)(Runtime *runtime, const Trace *trace, const struct walk_frame *frame,
                        RuntimeCode *code);

    /* Optional: its deopts and collections; see probes.h. */
    const RuntimeProbes *probes;
};

/* The runtime that lives in this file, or NULL. Remembered with the file. */
const RuntimeClass *runtime_class_of(Binary *binary);
