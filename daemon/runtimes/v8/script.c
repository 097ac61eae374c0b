#include "daemon/runtimes/v8/script.h"

#include "daemon/runtimes/v8/text.h"

enum {
    MAX_SOURCE_LENGTH = 64 << 20,
    MAX_LINES = 2 << 20,
    ATTEMPTS = 256, /* one a sample */
    UNITS_PER_ATTEMPT = 64 << 10,
    LINE_SEPARATOR = 0x2028,
    PARAGRAPH_SEPARATOR = 0x2029,
};

int32_t v8_script_of(V8Heap *heap, const V8Object *shared, V8Object *script)
{
    if (v8_object_read(heap, v8_object_word(shared, heap->layout->shared_script), script) ==
        heap->layout->type_debug_info)
        v8_object_read(heap, v8_object_word(script, V8_DEBUG_INFO_SCRIPT), script);
    return script->type == heap->layout->type_script ? v8_smi(v8_object_word(script, V8_SCRIPT_ID)) : -1;
}

typedef struct {
    GArray *starts;
    uint32_t offset;
    uint32_t after_return; /* the offset that follows the last carriage return */
} LineScan;

static void add_line(LineScan *scan, uint32_t start)
{
    if (scan->starts->len <= MAX_LINES)
        g_array_append_val(scan->starts, start);
}

static void add_terminator(LineScan *scan, uint16_t unit, uint32_t offset)
{
    if (unit == '\n' && scan->after_return == offset)
        g_array_index(scan->starts, uint32_t, scan->starts->len - 1)++;
    else if (unit == '\n' || unit == '\r' || unit == LINE_SEPARATOR || unit == PARAGRAPH_SEPARATOR)
        add_line(scan, offset + 1);
    if (unit == '\r')
        scan->after_return = offset + 1;
}

static bool may_hold_separator(const uint16_t *units, size_t count)
{
    typedef uint16_t Units __attribute__((vector_size(16), aligned(2), may_alias));
    Units found = {0};
    size_t i = 0, lanes = sizeof found / sizeof *units;
    for (; i + lanes <= count; i += lanes)
        found |= (Units)((*(const Units *)(units + i) | 1) == PARAGRAPH_SEPARATOR);
    bool maybe = i < count;
    for (size_t lane = 0; lane < lanes; lane++)
        maybe |= found[lane];
    return maybe;
}

/* Sources run to many megabytes, nearly always with line feeds alone: those are found at memchr's speed. */
static void scan_lines(void *context, const void *units, size_t count, bool wide)
{
    LineScan *scan = context;
    size_t size = count << wide;
    if (memchr(units, '\r', size) || (wide && may_hold_separator(units, count))) {
        for (size_t i = 0; i < count; i++)
            add_terminator(scan, v8_text_unit(units, i, wide), scan->offset + i);
    } else {
        for (const char *start = units, *at = start; (at = memchr(at, '\n', start + size - at)); at++)
            if (((at - start) & wide) == 0)
                add_terminator(scan, v8_text_unit(units, (at - start) >> wide, wide),
                               scan->offset + ((at - start) >> wide));
    }
    scan->offset += count;
}

/* V8 has such a table only for scripts that something has asked it about. A long read that fails, or a
 * source that is too large, uses up more attempts than one. */
static GArray *find_lines(V8Heap *heap, uint64_t source, uint32_t *attempts_left)
{
    g_autoptr(GArray) starts = g_array_new(false, false, sizeof(uint32_t));
    LineScan scan = {.starts = starts, .after_return = UINT32_MAX};
    add_line(&scan, 0);
    bool whole = v8_text_visit(heap, source, 0, MAX_SOURCE_LENGTH + 1, scan_lines, &scan);
    *attempts_left -= MIN(*attempts_left, scan.offset / UNITS_PER_ATTEMPT);
    return whole && scan.offset <= MAX_SOURCE_LENGTH && starts->len <= MAX_LINES ? g_steal_pointer(&starts)
                                                                                 : NULL;
}

static char *read_file_name(V8Heap *heap, uint64_t script)
{
    uint64_t fields[] = {V8_SCRIPT_NAME, heap->layout->script_source_url};
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        g_autofree char *name =
            v8_text_read_optional(heap, v8_heap_field(heap, script, fields[i]), FRAME_MAX_TEXT);
        if (!name || *name)
            return name ? source_map_path_of(name) : NULL;
    }
    return g_strdup(V8_EVAL_FILE);
}

typedef struct {
    V8Heap *heap;
    uint64_t script, sum;
} Checksum;

static void add_to_checksum(void *context, const void *units, size_t count, bool wide)
{
    Checksum *checksum = context;
    uint64_t sum = checksum->sum;
    for (size_t i = 0; i < count; i++)
        sum = map_checksum_add(sum, v8_text_unit(units, i, wide));
    checksum->sum = sum;
}

static uint64_t source_checksum(void *context)
{
    Checksum *checksum = context;
    uint64_t source = v8_heap_field(checksum->heap, checksum->script, V8_SCRIPT_SOURCE);
    v8_text_visit(checksum->heap, source, 0, MAX_SOURCE_LENGTH, add_to_checksum, checksum);
    return checksum->sum;
}

static MapLoad *start_map(const V8Script *script, V8Heap *heap, const V8Object *object, V8MapSource maps)
{
    Checksum checksum = {.heap = heap, .script = object->tagged};
    uint64_t url = v8_object_word(object, heap->layout->script_map_url);
    MapRequest request = {.target = maps.target,
                          .path = script->file,
                          .url = v8_text_read(heap, url, 0, MAP_LOADER_MAX_URL),
                          .checksum = source_checksum,
                          .context = &checksum};
    return map_loader_start(maps.loader, &request);
}

static bool read_again(const V8Script *script, V8Heap *heap, V8Object *object)
{
    v8_heap_look_again(heap);
    return v8_object_read(heap, script->object, object) == heap->layout->type_script &&
           v8_smi(v8_object_word(object, V8_SCRIPT_ID)) == script->id;
}

/* A script stays put between full collections, but its source may be young, and move while it is read. */
static bool read_source(V8Script *script, V8Heap *heap, V8MapSource maps)
{
    V8Object before, after;
    if (!read_again(script, heap, &before))
        return false;
    uint64_t source = v8_object_word(&before, V8_SCRIPT_SOURCE);
    g_autoptr(GArray) starts = find_lines(heap, source, &script->attempts_left);
    if (!starts || !read_again(script, heap, &after) || v8_object_word(&after, V8_SCRIPT_SOURCE) != source)
        return false;
    script->attempts_left = 0;
    v8_budget_keep(heap->budget, starts->len * sizeof(uint32_t));
    script->lines = v8_lines_new((const uint32_t *)starts->data, starts->len);
    if (maps.target)
        script->load = start_map(script, heap, &after, maps);
    return true;
}

bool v8_script_settle(V8Script *script, V8Heap *heap, V8MapSource maps)
{
    bool changed = false;
    if (script->attempts_left && v8_heap_epoch(heap) != V8_NO_EPOCH) {
        script->attempts_left--;
        changed = read_source(script, heap, maps);
    }
    bool parsing = script->load && !map_load_done(script->load);
    if (script->load && !parsing && (script->map = map_load_result(script->load)))
        changed = true;
    script->pending = script->attempts_left || parsing;
    return changed;
}

V8Script *v8_script_new(V8Heap *heap, const V8Object *object, V8MapSource maps)
{
    /* The name may be young too, in any of its parts; two readings that agree are right. */
    g_autofree char *file = read_file_name(heap, object->tagged);
    v8_heap_look_again(heap);
    g_autofree char *again = read_file_name(heap, object->tagged);
    if (!file || g_strcmp0(file, again) != 0)
        return NULL;
    V8Script *script = g_new(V8Script, 1);
    *script = (V8Script){.id = v8_smi(v8_object_word(object, V8_SCRIPT_ID)),
                         .object = object->tagged,
                         .file = frame_text(file),
                         .line_offset = v8_smi(v8_object_word(object, V8_SCRIPT_LINE_OFFSET)),
                         .attempts_left = ATTEMPTS};
    v8_script_settle(script, heap, maps);
    return script;
}

void v8_script_free(V8Script *script)
{
    if (!script)
        return;
    map_load_release(script->load);
    g_free(script->lines);
    g_ref_string_release(script->file);
    g_free(script);
}

size_t v8_script_size(const V8Script *script)
{
    return sizeof *script + strlen(script->file) + v8_lines_size(script->lines);
}

uint32_t v8_script_line(const V8Script *script, int32_t offset)
{
    if (!script->lines || offset < 0)
        return 0;
    int64_t line = (int64_t)v8_lines_find(script->lines, offset).index + script->line_offset + 1;
    return MAX(line, 1);
}

bool v8_script_original(const V8Script *script, int32_t offset, SourceMapPlace *place)
{
    if (!script->map || offset < 0)
        return false;
    V8Line line = v8_lines_find(script->lines, offset);
    return source_map_find(script->map, line.index, offset - line.start, place);
}
