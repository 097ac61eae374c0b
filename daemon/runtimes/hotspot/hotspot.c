#include "daemon/runtimes/hotspot/hotspot.h"

#include "daemon/runtimes/hotspot/instructions.h"
#include "daemon/runtimes/hotspot/names.h"

#include <string.h>

typedef struct {
    Runtime runtime;
    RuntimeHome home;
    Jvm jvm;
    JavaNames names;
    bool has_layout, ready;
} Hotspot;

static bool recognise(Binary *binary)
{
    Extent symbol;
    return binary_find_export(binary, HOTSPOT_EXPORT, &symbol);
}

static Runtime *create(const RuntimeHome *home)
{
    Hotspot *hotspot = g_new0(Hotspot, 1);
    hotspot->runtime.class = &hotspot_class;
    hotspot->home = *home;
    hotspot->jvm = (Jvm){.memory = home->memory, .frames = home->frames, .module = binary_name(home->binary)};
    java_names_init(&hotspot->names, &hotspot->jvm);
    return &hotspot->runtime;
}

static void destroy(Runtime *runtime)
{
    java_names_clear(&((Hotspot *)runtime)->names);
    g_free(runtime);
}

/* "21.0.4+7-LTS" becomes "21.0.4". */
static void read_version(Hotspot *hotspot)
{
    const Jvm *jvm = &hotspot->jvm;
    char *version = hotspot->runtime.version;
    hotspot_peek_text(jvm->memory, hotspot_peek_pointer(jvm->memory, jvm->layout.vm.release), version,
                      sizeof hotspot->runtime.version);
    version[strspn(version, "0123456789.")] = '\0';
}

static RuntimeState start(Hotspot *hotspot, GError **error)
{
    Jvm *jvm = &hotspot->jvm;
    if (!hotspot->has_layout) {
        RuntimeState state = hotspot_layout_read(&jvm->layout, &hotspot->home, error);
        read_version(hotspot);
        if (state != RUNTIME_READY)
            return state;
        jvm_find_symbols(&jvm->symbols, &hotspot->home);
        hotspot->has_layout = true;
    }
    /* The interpreter comes first: once it is finished, the heaps and counters are in place. */
    RuntimeState state = stubs_read_interpreter(&hotspot->names.stubs, jvm, error);
    if (state != RUNTIME_READY)
        return state;
    if (!jvm_describe(jvm))
        return RUNTIME_STARTING;
    stubs_update(&hotspot->names.stubs, jvm);
    return RUNTIME_READY;
}

static RuntimeState describe(Runtime *runtime, struct walk_runtime *out, GError **error)
{
    Hotspot *hotspot = (Hotspot *)runtime;
    RuntimeState state = hotspot->ready ? RUNTIME_READY : start(hotspot, error);
    if (state != RUNTIME_READY)
        return state;
    hotspot->ready = true;

    *out = (struct walk_runtime){.kind = WALK_RUNTIME_HOTSPOT};
    memcpy(out->words, &hotspot->jvm.description, sizeof hotspot->jvm.description);
    return RUNTIME_READY;
}

static void name_stack(Runtime *runtime, const Trace *trace, Namer *namer)
{
    java_names_push_stack(&((Hotspot *)runtime)->names, trace, namer);
}

static bool name_instruction(Runtime *runtime, const Trace *trace, const struct walk_frame *frame,
                             const struct walk_frame *at, Namer *namer)
{
    return java_name_instruction(&((Hotspot *)runtime)->names, trace, frame, at, namer);
}

static bool locate_code(Runtime *runtime, const Trace *trace, const struct walk_frame *frame,
                        RuntimeCode *code)
{
    return java_locate_code(&((Hotspot *)runtime)->jvm, trace, frame, code);
}

const RuntimeClass hotspot_class = {
    .name = "java",
    .remedy = "run it on JDK 17, 21 or 25; or start it with -XX:+PreserveFramePointer and run "
              "`jcmd PID Compiler.perfmap`",
    .recognise = recognise,
    .unwinds_its_code = true,
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .name_stack = name_stack,
    .name_instruction = name_instruction,
    .locate_code = locate_code,
};
