#include "daemon/runtimes/cpython/cpython.h"

#include "daemon/runtimes/cpython/stack.h"
#include "daemon/runtimes/cpython/threads.h"

#include <string.h>

#define EVAL_LOOP "_PyEval_EvalFrameDefault"

/* What all the processes that run one interpreter file share. */
typedef struct {
    PythonSymbols symbols;
    uint64_t eval_loop;
    PythonLayout layout;
    GError *refusal; /* why it cannot be read, if so */
    FunctionPool *functions;
    Machinery *machinery;
} Build;

typedef struct {
    Runtime runtime;
    const Build *build;
    const Memory *memory;
    struct cpython_description description;
    PythonNames names;
} Python;

static uint64_t find_export(Binary *binary, const char *name)
{
    Extent symbol;
    return binary_find_export(binary, name, &symbol) ? symbol.address : 0;
}

/* Extensions need the interpreter's symbols, so even a stripped one exports them. */
static bool recognise(Binary *binary)
{
    return find_export(binary, EVAL_LOOP);
}

static void build_free(gpointer data)
{
    Build *build = data;
    g_clear_error(&build->refusal);
    function_pool_free(build->functions);
    machinery_free(build->machinery);
    g_free(build);
}

static const Build *build_of(Binary *binary, FrameTable *frames)
{
    GQuark key = g_quark_from_static_string("cpython-build");
    Build *build = binary_get_data(binary, key);
    if (build)
        return build;

    build = g_new0(Build, 1);
    build->symbols = (PythonSymbols){.version = find_export(binary, "Py_Version"),
                                     .runtime = find_export(binary, "_PyRuntime"),
                                     .code_type = find_export(binary, "PyCode_Type")};
    build->eval_loop = find_export(binary, EVAL_LOOP);
    python_layout_read(&build->layout, binary_memory(binary), &build->symbols, &build->refusal);
    build->functions = function_pool_new(frames);
    build->machinery = machinery_new(frames, binary_name(binary));
    binary_set_data(binary, key, build, build_free);
    return build;
}

static Runtime *create(const RuntimeHome *home)
{
    const Build *build = build_of(home->binary, home->frames);
    Python *python = g_new0(Python, 1);

    python->runtime.class = &cpython_class;
    g_strlcpy(python->runtime.version, build->layout.version, sizeof python->runtime.version);
    python->build = build;
    python->memory = home->memory;
    python->description = (struct cpython_description){
        .interpreters = home->bias + build->symbols.runtime + build->layout.runtime_interpreters,
        .eval_loop = home->bias + build->eval_loop,
        .layout = build->layout.walk,
    };
    python->names = (PythonNames){.frames = home->frames,
                                  .machinery = build->machinery,
                                  .codes = code_cache_new(build->functions, &build->layout, home->memory)};
    return &python->runtime;
}

static void destroy(Runtime *runtime)
{
    Python *python = (Python *)runtime;
    if (python)
        code_cache_free(python->names.codes);
    g_free(python);
}

/* The description needs nothing from the process, so it holds from before the interpreter starts. */
static RuntimeState describe(Runtime *runtime, struct walk_runtime *out, GError **error)
{
    Python *python = (Python *)runtime;
    if (python->build->refusal) {
        g_propagate_error(error, g_error_copy(python->build->refusal));
        return RUNTIME_UNSUPPORTED;
    }
    code_cache_refill(python->names.codes);
    python_threads_find_slot(&python->description, python->memory);

    *out = (struct walk_runtime){.kind = WALK_RUNTIME_CPYTHON};
    memcpy(out->words, &python->description, sizeof python->description);
    return RUNTIME_READY;
}

static void name_stack(Runtime *runtime, const Trace *trace, Namer *namer)
{
    Python *python = (Python *)runtime;
    /* If the short cut has missed a thread's frames, the next description looks for it afresh. */
    if (!python_stack_name(&python->names, trace, namer) && trace->note_count == 0)
        python->description.only_interpreter = 0;
}

const RuntimeClass cpython_class = {
    .name = "python",
    .remedy = "use CPython 3.11 to 3.15 without --no-introspect, or from 3.12 start it with -X perf",
    .recognise = recognise,
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .name_stack = name_stack,
};
