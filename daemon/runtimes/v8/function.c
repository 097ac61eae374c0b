#include "daemon/runtimes/v8/function.h"

#include "daemon/runtimes/v8/text.h"

enum {
    /* ScopeInfo. */
    SCOPE_LOCAL_COUNT = 24,
    SCOPE_TYPE_MASK = 15,
    SCOPE_HAS_SAVED_CLASS = 1 << 10,
    SCOPE_HAS_NAME = 3 << 12,
    SCOPE_HAS_INFERRED_NAME = 1 << 14,
    SCOPE_MAX_INLINE_NAMES = 75,

    SHARED_SCRIPT_TO_FLAGS = 16,
    KIND_MASK = 31,
    FIRST_INITIALIZER_KIND = 24,

    UNCOMPILED_INFERRED_NAME = 8,
    UNCOMPILED_START = 16,

    NAME_SEARCH = 96, /* how far before its parameters a function's name is looked for */
    MAX_PATIENCE = 64,

    TIER_BITS = 3,
    FLAG_BITS = 4,
};

/* Sets a frame's key among a function's sites apart from any bytecode offset. */
#define FRAME_KEY (1U << 31)

static const char *const tier_names[] = {
    [V8_TIER_IGNITION] = "ignition",
    [V8_TIER_SPARKPLUG] = "sparkplug",
    [V8_TIER_MAGLEV] = "maglev",
    [V8_TIER_TURBOFAN] = "turbofan",
};

bool v8_function_identify(V8Heap *heap, uint64_t tagged, V8Object *shared, V8Object *script,
                          uint64_t *identity)
{
    if (v8_object_read(heap, tagged, shared) != heap->layout->type_shared)
        return false;
    int32_t script_id = v8_script_of(heap, shared, script);
    *identity = (uint64_t)script_id << 32 |
                v8_object_u32(shared, heap->layout->shared_script + V8_SHARED_SCRIPT_TO_ID);
    return script_id >= 0;
}

bool v8_function_bytecode(V8Heap *heap, const V8Object *shared, V8Object *bytecode)
{
    const V8Layout *layout = heap->layout;
    if (v8_object_read(heap, v8_object_word(shared, V8_SHARED_DATA), bytecode) == layout->type_code)
        v8_object_read(heap, v8_object_word(bytecode, layout->code_deopt_data), bytecode);
    if (bytecode->type == layout->type_interpreter_data)
        v8_object_read(heap, v8_object_word(bytecode, V8_WRAPPED), bytecode);
    return bytecode->type == layout->type_bytecode;
}

typedef struct {
    uint64_t name, inferred_name; /* strings, or anything else for none */
    int32_t start;
} Declaration;

/*   flags, parameter count, local count, [position], [module variable count],
 *   the locals' names or one table of them, the locals' properties, [saved class variable],
 *   [name, its slot], [inferred name], [position]                                            */
static bool read_scope_info(V8Heap *heap, const V8Object *scope, Declaration *declaration)
{
    const V8Layout *layout = heap->layout;
    uint32_t flags = v8_object_u32(scope, layout->scope_flags);
    uint64_t locals = (uint32_t)v8_smi(v8_object_word(scope, SCOPE_LOCAL_COUNT));
    uint64_t skipped = ((int32_t)(flags & SCOPE_TYPE_MASK) == layout->scope_module) +
                       (locals < SCOPE_MAX_INLINE_NAMES ? locals : 1) + locals +
                       !!(flags & SCOPE_HAS_SAVED_CLASS);
    uint64_t words[4] = {0}, *word = words, at = layout->scope_variables + skipped * V8_WORD;
    if (at + sizeof words <= V8_HEAD_SIZE)
        memcpy(words, scope->bytes + at, sizeof words);
    else if (!heap->memory->read(heap->memory, scope->tagged - V8_TAG + at, words, sizeof words))
        return false;

    if (flags & SCOPE_HAS_NAME) {
        declaration->name = *word;
        word += 2;
    }
    if (flags & SCOPE_HAS_INFERRED_NAME)
        declaration->inferred_name = *word++;
    uint64_t start = layout->scope_position ? v8_object_word(scope, layout->scope_position) : *word;
    declaration->start = v8_smi(start);
    return !(uint32_t)start;
}

static bool read_declaration(V8Heap *heap, const V8Object *shared, Declaration *declaration)
{
    const V8Layout *layout = heap->layout;
    V8Object object;
    if (v8_object_read(heap, v8_object_word(shared, layout->shared_name), &object) == layout->type_scope_info)
        return read_scope_info(heap, &object, declaration);

    /* Its bytecode has been flushed since it ran. */
    declaration->name = object.tagged;
    int type = v8_object_read(heap, v8_object_word(shared, V8_SHARED_DATA), &object);
    declaration->inferred_name = v8_object_word(&object, UNCOMPILED_INFERRED_NAME);
    declaration->start = (int32_t)v8_object_u32(&object, UNCOMPILED_START);
    return type >= layout->type_first_uncompiled && type <= layout->type_last_uncompiled;
}

/* NULL if there is a name that cannot be read: that is not the same as none. */
static char *read_name(V8Heap *heap, const V8Object *shared, const Declaration *declaration)
{
    const V8Layout *layout = heap->layout;
    int kind = (int)(v8_object_u32(shared, layout->shared_script + SHARED_SCRIPT_TO_FLAGS) & KIND_MASK) -
               FIRST_INITIALIZER_KIND;
    if (kind >= 0 && kind < 2 * layout->initializer_kinds)
        return g_strdup(kind < layout->initializer_kinds ? "<instance_members_initializer>"
                                                         : "<static_initializer>");
    uint64_t strings[] = {declaration->name, declaration->inferred_name};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++) {
        g_autofree char *name = v8_text_read_optional(heap, strings[i], FRAME_MAX_TEXT);
        if (!name || *name)
            return g_steal_pointer(&name);
    }
    return g_strdup(V8_ANONYMOUS);
}

/* What is left of "Parser.parse" or "get size": the part that stands in the source. */
static const char *last_word(const char *name)
{
    const char *word = name + strlen(name);
    while (word > name && word[-1] != '.' && word[-1] != ' ')
        word--;
    return word;
}

static bool is_identifier_byte(char byte)
{
    return g_ascii_isalnum(byte) || byte == '_' || byte == '$' || byte == '#' || (byte & 0x80);
}

/* The offset of a function's name: the last word before its parameters that is no keyword, as in
 * `function f(`, `f(`, `f = async (` and `f: function* (`. */
static int32_t find_name(V8Heap *heap, uint64_t source, const char *name, int32_t start)
{
    const char *word = last_word(name);
    int32_t from = MAX(start - NAME_SEARCH, 0);
    g_autofree char *text = v8_text_read(heap, source, from, start);
    for (size_t end = text ? strlen(text) : 0, begin; end; end = begin) {
        while (end && strchr(" \t\r\n=:*", text[end - 1]))
            end--;
        for (begin = end; begin && is_identifier_byte(text[begin - 1]);)
            begin--;
        g_autofree char *token = g_strndup(text + begin, end - begin);
        if (*token && g_str_equal(token, word))
            return start - g_utf8_strlen(text + begin, -1);
        if (!g_str_equal(token, "function") && !g_str_equal(token, "async"))
            break;
    }
    return V8_NO_OFFSET;
}

V8Function *v8_function_new(V8Heap *heap, const V8Object *shared, const V8Object *script_object,
                            uint64_t identity, V8Script *script)
{
    Declaration declaration = {0};
    g_autofree char *name =
        read_declaration(heap, shared, &declaration) ? read_name(heap, shared, &declaration) : NULL;
    if (!name)
        return NULL;
    V8Function *function = g_new(V8Function, 1);
    *function = (V8Function){.identity = identity,
                             .shared = shared->tagged,
                             .script = script,
                             .name = frame_text(name),
                             .start = MAX(declaration.start, 0),
                             .name_at = V8_NO_OFFSET};
    if (script->map || script->pending)
        function->name_at =
            find_name(heap, v8_object_word(script_object, V8_SCRIPT_SOURCE), function->name, function->start);
    script->references++;
    return function;
}

void v8_function_free(V8Function *function)
{
    if (!function)
        return;
    function->script->references--;
    v8_sites_clear(&function->sites);
    g_bytes_unref(function->positions);
    g_ref_string_release(function->name);
    g_free(function);
}

size_t v8_function_size(const V8Function *function)
{
    return 2 * sizeof *function + v8_bytes_size(function->positions) + v8_sites_size(&function->sites);
}

/* Reads the function's SharedFunctionInfo and Script, if they are where they were last seen. */
static bool find_again(const V8Function *function, V8Heap *heap, V8Object *shared, V8Object *script)
{
    uint64_t identity;
    return v8_function_identify(heap, function->shared, shared, script, &identity) &&
           identity == function->identity;
}

bool v8_function_matches_source(const V8Function *function, V8Heap *heap)
{
    V8Object shared, script;
    return g_str_equal(function->name, V8_ANONYMOUS) ||
           (find_again(function, heap, &shared, &script) &&
            find_name(heap, v8_object_word(&script, V8_SCRIPT_SOURCE), function->name, function->start) !=
                V8_NO_OFFSET);
}

bool v8_function_has_positions(V8Function *function, V8Heap *heap)
{
    if (function->positions)
        return true;
    uint32_t misses = function->misses++;
    if (misses & (MIN(misses, MAX_PATIENCE) - 1))
        return false;
    V8Object shared, script, bytecode, table;
    if (!find_again(function, heap, &shared, &script) || !v8_function_bytecode(heap, &shared, &bytecode) ||
        v8_object_read(heap, v8_object_word(&bytecode, heap->layout->bytecode_positions), &table) !=
            heap->layout->type_table)
        return false;
    function->bytecode_length = v8_smi(v8_object_word(&bytecode, V8_ARRAY_LENGTH));
    function->positions = v8_heap_bytes(heap, table.tagged, V8_ARRAY_DATA);
    return function->positions;
}

int32_t v8_function_source_offset(V8Function *function, V8Heap *heap, int32_t bytecode_offset)
{
    if (!v8_function_has_positions(function, heap))
        return V8_NO_OFFSET;
    if (bytecode_offset < 0)
        return function->start;
    int32_t offset =
        v8_position_at(heap->layout, v8_cursor_over(function->positions), bytecode_offset, NULL).offset;
    return offset == V8_NO_OFFSET ? function->start : offset;
}

/* Moves `info` to the original source. Returns the name to free, if it made one. */
static char *apply_map(const V8Function *function, int32_t offset, FrameInfo *info)
{
    const V8Script *script = function->script;
    SourceMapPlace start, line, name;
    if (!v8_script_original(script, function->start, &start)) {
        /* A file's top level starts in what the compiler put first. */
        start = (SourceMapPlace){.file = source_map_only_source(script->map), .line = 1};
        if (function->start || !start.file)
            return NULL;
    }
    info->file = start.file;
    info->start_line = start.line;
    info->line = v8_script_original(script, offset, &line) && line.file == start.file ? line.line : 0;
    if (!v8_script_original(script, function->name_at, &name) || !name.name)
        return NULL;
    /* "get size" keeps its first word; in "a.parse", the rest would still be the minifier's. */
    const char *word = last_word(function->name);
    int kept = word > function->name && word[-1] == ' ' ? word - function->name : 0;
    if (g_str_equal(word, name.name))
        return NULL;
    char *original = g_strdup_printf("%.*s%s", kept, function->name, name.name);
    info->name = original;
    return original;
}

Frame *v8_function_frame(V8Function *function, FrameTable *frames, V8Tier tier, int32_t offset, uint8_t flags)
{
    const V8Script *script = function->script;
    if (!function->start_line)
        function->start_line = v8_script_line(script, function->start);
    FrameInfo info = {.name = function->name,
                      .file = script->file,
                      .tier = tier_names[tier],
                      .start_line = function->start_line,
                      .line = v8_script_line(script, offset),
                      .kind = FRAME_SCRIPT,
                      .flags = flags};
    g_autofree char *original G_GNUC_UNUSED = script->map ? apply_map(function, offset, &info) : NULL;
    if (!info.line) {
        info.line = info.start_line;
        info.flags |= FRAME_APPROXIMATE;
    }
    /* Many instructions share a line. */
    V8Site site;
    uint32_t key = FRAME_KEY | (info.line << TIER_BITS | tier) << FLAG_BITS | info.flags;
    if (v8_sites_find(&function->sites, key, &site) && site.one->info.line == info.line)
        return site.one;
    Frame *frame = script->map ? frame_table_intern(frames, &info) : frame_table_intern_known(frames, &info);
    return v8_sites_add(&function->sites, key, &frame, 1).one;
}

V8Site v8_function_rough_site(V8Function *function, FrameTable *frames, V8Tier tier)
{
    return (V8Site){
        .count = 1, .rough = true, .one = v8_function_frame(function, frames, tier, V8_NO_OFFSET, 0)};
}
