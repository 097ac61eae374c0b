#include "daemon/runtimes/cpython/functions.h"

#include "daemon/runtimes/cpython/lines.h"
#include "daemon/runtimes/cpython/objects.h"

#include <string.h>

/* A cache holds two generations; when the young one is full or five minutes old, the old one goes. */
#define GENERATION_BYTES (1 << 20)
#define GENERATION_REFILLS 300
/* About what a function costs beside its lines and its names. */
#define FUNCTION_BYTES 256
/* Line tables read between two refills, so that no process can keep the daemon busy. */
#define ALLOWANCE_BYTES (8 << 20)
/* From 3.13 a frame with this name and file sits between a class's caller and its __init__. */
#define INIT_SHIM "__init__"

typedef struct {
    FunctionPool *pool;
    Frame *whole; /* with no line */
    uint32_t references;
    uint32_t run_count;
    LineRun *runs;
    Frame **frames; /* one for each run, made when first needed */
} Function;

struct FunctionPool {
    FrameTable *frames;
    GHashTable *functions;
};

struct CodeCache {
    FunctionPool *pool;
    const PythonLayout *layout;
    const Memory *memory;
    GHashTable *young, *old; /* identity -> Function */
    size_t young_bytes;
    size_t allowance;
    unsigned young_refills;
};

static guint function_hash(gconstpointer key)
{
    const Function *function = key;
    uint64_t hash = (uintptr_t)function->whole;
    for (uint32_t i = 0; i < function->run_count; i++)
        hash = cpython_mix(hash, (uint64_t)function->runs[i].end << 32 | function->runs[i].line);
    return hash;
}

static gboolean function_equal(gconstpointer left, gconstpointer right)
{
    const Function *a = left, *b = right;
    return a->whole == b->whole && a->run_count == b->run_count &&
           (!a->run_count || memcmp(a->runs, b->runs, a->run_count * sizeof *a->runs) == 0);
}

FunctionPool *function_pool_new(FrameTable *frames)
{
    FunctionPool *pool = g_new0(FunctionPool, 1);
    pool->frames = frames;
    pool->functions = g_hash_table_new(function_hash, function_equal);
    return pool;
}

void function_pool_free(FunctionPool *pool)
{
    if (!pool)
        return;
    g_hash_table_unref(pool->functions);
    g_free(pool);
}

static Function *function_acquire(FunctionPool *pool, const PythonCode *code)
{
    bool is_shim = g_str_equal(code->name, INIT_SHIM) && g_str_equal(code->file, INIT_SHIM);
    FrameInfo info = {.name = code->name,
                      .file = code->file,
                      .start_line = code->first_line,
                      .kind = FRAME_SCRIPT,
                      .flags = is_shim ? FRAME_VM : 0};
    gsize size = 0;
    const uint8_t *table = g_bytes_get_data(code->line_table, &size);
    g_autoptr(GArray) runs = python_lines_decode(table, size, code->first_line);
    Function key = {.pool = pool,
                    .whole = frame_table_intern(pool->frames, &info),
                    .run_count = runs->len,
                    .runs = (LineRun *)runs->data};

    Function *function = g_hash_table_lookup(pool->functions, &key);
    if (!function) {
        function = g_memdup2(&key, sizeof key);
        function->runs = g_memdup2(key.runs, key.run_count * sizeof *key.runs);
        function->frames = g_new0(Frame *, key.run_count);
        frame_ref(function->whole);
        g_hash_table_add(pool->functions, function);
    }
    function->references++;
    return function;
}

static void function_release(gpointer data)
{
    Function *function = data;
    if (--function->references)
        return;
    g_hash_table_remove(function->pool->functions, function);
    for (uint32_t i = 0; i < function->run_count; i++)
        frame_unref(function->frames[i]);
    frame_unref(function->whole);
    g_free(function->frames);
    g_free(function->runs);
    g_free(function);
}

static size_t function_bytes(const Function *function)
{
    return FUNCTION_BYTES + strlen(function->whole->info.name) +
           function->run_count * (sizeof *function->runs + sizeof *function->frames);
}

static Frame *function_frame_at(Function *function, uint32_t offset)
{
    uint32_t run = python_lines_find(function->runs, function->run_count, offset);
    if (run == function->run_count)
        return function->whole;
    if (!function->frames[run]) {
        FrameInfo info = function->whole->info;
        info.line = function->runs[run].line;
        function->frames[run] = frame_ref(frame_table_intern_known(function->pool->frames, &info));
    }
    return function->frames[run];
}

static GHashTable *generation_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, function_release);
}

CodeCache *code_cache_new(FunctionPool *pool, const PythonLayout *layout, const Memory *memory)
{
    CodeCache *cache = g_new0(CodeCache, 1);
    *cache = (CodeCache){pool, layout, memory, generation_new(), generation_new(), 0, ALLOWANCE_BYTES, 0};
    return cache;
}

void code_cache_free(CodeCache *cache)
{
    if (!cache)
        return;
    g_hash_table_unref(cache->young);
    g_hash_table_unref(cache->old);
    g_free(cache);
}

static void start_generation(CodeCache *cache)
{
    g_hash_table_unref(cache->old);
    cache->old = cache->young;
    cache->young = generation_new();
    cache->young_bytes = 0;
    cache->young_refills = 0;
}

void code_cache_refill(CodeCache *cache)
{
    cache->allowance = ALLOWANCE_BYTES;
    if (++cache->young_refills == GENERATION_REFILLS)
        start_generation(cache);
}

static Function *read_function(CodeCache *cache, uint64_t address, uint64_t identity)
{
    g_auto(PythonCode) code = {0};
    size_t limit = MIN(cache->allowance, PYTHON_MAX_LINE_TABLE);
    bool read = python_code_read(&code, cache->layout, cache->memory, address, identity, limit);
    if (code.line_table)
        cache->allowance -= g_bytes_get_size(code.line_table);
    return read ? function_acquire(cache->pool, &code) : NULL;
}

static Function *admit_function(CodeCache *cache, uint64_t address, uint64_t identity)
{
    gpointer function = NULL;
    if (!g_hash_table_steal_extended(cache->old, GSIZE_TO_POINTER(identity), NULL, &function))
        function = read_function(cache, address, identity);
    if (!function)
        return NULL;

    if (cache->young_bytes >= GENERATION_BYTES)
        start_generation(cache);
    g_hash_table_insert(cache->young, GSIZE_TO_POINTER(identity), function);
    cache->young_bytes += function_bytes(function);
    return function;
}

Frame *code_cache_frame(CodeCache *cache, const struct walk_note *note)
{
    Function *function = g_hash_table_lookup(cache->young, GSIZE_TO_POINTER(note->word[1]));
    if (!function)
        function = admit_function(cache, note->word[0], note->word[1]);
    /* Until 3.13, a frame that has yet to start points just before its first instruction. */
    return function ? function_frame_at(function, MAX((int32_t)note->small, 0)) : NULL;
}
