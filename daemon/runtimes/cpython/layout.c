#include "daemon/runtimes/cpython/layout.h"

#include "daemon/process/cursor.h"
#include "proto/error.h"

#define DEBUG_OFFSETS_COOKIE "xdebugpy"
#define DEBUG_OFFSETS_BYTES 1024
#define DEBUG_OFFSETS_FREE_THREADED 16
/* The last byte of Py_Version; layouts are frozen from the first release candidate. */
#define FIRST_FROZEN_LEVEL 0xc0

typedef enum {
    RUNTIME_INTERPRETERS,
    INTERPRETER_NEXT,
    INTERPRETER_THREADS,
    THREAD_NEXT,
    THREAD_INTERPRETER,
    THREAD_FRAME,
    THREAD_ID,
    FRAME_PREVIOUS,
    FRAME_CODE,
    FRAME_INSTRUCTION,
    FRAME_OWNER,
    FRAME_COPY,
    CODE_FILE,
    CODE_NAME,
    CODE_LINES,
    CODE_FIRST_LINE,
    CODE_LOCAL_NAMES,
    CODE_BYTECODE,
    CODE_COPIES,
    OBJECT_TYPE,
    STRING_STATE,
    STRING_LENGTH,
    STRING_ASCII_TEXT,
    FIELDS,
} Field;

enum {
    PYTHON_3_11,
    PYTHON_3_12,
    PYTHON_3_13,
    PYTHON_3_14,
    PYTHON_3_15,
    RELEASES
};

/* For 3.11 and 3.12, the field's offset. For the rest, where _Py_DebugOffsets has it, or 0. */
/* clang-format off */
static const uint16_t places[FIELDS][RELEASES] = {
    /*                        3.11 3.12 3.13 3.14 3.15 */
    [RUNTIME_INTERPRETERS] = {  40,  40,  40,  40,  40},
    [INTERPRETER_NEXT]     = {   0,   0,  64,  64,  64},
    [INTERPRETER_THREADS]  = {  16,  72,  72,  72,  72},
    [THREAD_NEXT]          = {   8,   8, 168, 192, 192},
    [THREAD_INTERPRETER]   = {  16,  16, 176, 200, 200},
    [THREAD_FRAME]         = {  56,  56, 184, 208, 208},
    [THREAD_ID]            = { 152, 136, 192, 216, 240},
    [FRAME_PREVIOUS]       = {  48,   8, 232, 256, 320},
    [FRAME_CODE]           = {  32,   0, 240, 264, 328},
    [FRAME_INSTRUCTION]    = {  56,  56, 248, 272, 336},
    [FRAME_OWNER]          = {  69,  70, 264, 288, 352},
    [FRAME_COPY]           = {   0,   0,   0, 304, 368},
    [CODE_FILE]            = { 112, 112, 280, 320, 384},
    [CODE_NAME]            = { 128, 128, 296, 336, 400},
    [CODE_LINES]           = { 136, 136, 304, 344, 408},
    [CODE_FIRST_LINE]      = {  72,  68, 312, 352, 416},
    [CODE_LOCAL_NAMES]     = {  96,  96, 328, 368, 432},
    [CODE_BYTECODE]        = { 184, 192, 344, 384, 448},
    [CODE_COPIES]          = {   0,   0,   0, 392, 456},
    [OBJECT_TYPE]          = {   8,   8, 360, 408, 472},
    [STRING_STATE]         = {  32,  32, 544, 624, 720},
    [STRING_LENGTH]        = {  16,  16, 552, 632, 728},
    [STRING_ASCII_TEXT]    = {  48,  40, 560, 640, 736},
};
/* clang-format on */

/* What no release publishes. */
typedef struct {
    uint8_t minor;
    bool publishes_offsets;
    bool numbers_code;                     /* co_version comes just before co_localsplusnames */
    uint8_t cframe_frame, cframe_previous; /* both 0 without cframes */
    uint8_t wide_header;                   /* what a string's header grows by if it is not ASCII */
    uint8_t kind_bit[2];                   /* with the GIL, and free-threaded */
} Release;

static const Release releases[RELEASES] = {
    [PYTHON_3_11] = {11, false, false, 8, 16, 24, {2, 2}},
    [PYTHON_3_12] = {12, false, true, 0, 8, 16, {2, 2}},
    [PYTHON_3_13] = {13, true, true, 0, 0, 16, {2, 2}},
    [PYTHON_3_14] = {14, true, true, 0, 0, 16, {2, 8}},
    [PYTHON_3_15] = {15, true, true, 0, 0, 16, {2, 8}},
};

static bool read_published(const Memory *image, uint64_t runtime, uint16_t at[FIELDS], bool *free_threaded)
{
    uint8_t bytes[DEBUG_OFFSETS_BYTES];
    if (!memory_read(image, runtime, bytes, sizeof bytes) ||
        memcmp(bytes, DEBUG_OFFSETS_COOKIE, strlen(DEBUG_OFFSETS_COOKIE)) != 0)
        return false;

    Cursor cursor = cursor_over(bytes, sizeof bytes);
    cursor_seek(&cursor, DEBUG_OFFSETS_FREE_THREADED);
    *free_threaded = cursor_uint(&cursor, sizeof(uint64_t));
    for (Field field = 0; field < FIELDS; field++) {
        cursor_seek(&cursor, at[field]);
        uint64_t offset = at[field] ? cursor_uint(&cursor, sizeof(uint64_t)) : 0;
        if (offset > UINT16_MAX)
            return false;
        at[field] = offset;
    }
    return !cursor.failed;
}

static struct cpython_layout walker_layout(const Release *release, const uint16_t at[FIELDS],
                                           bool free_threaded)
{
    uint16_t code = at[CODE_FIRST_LINE] / WALK_WORD * WALK_WORD, string = at[STRING_LENGTH];
    return (struct cpython_layout){
        .interpreter_next = at[INTERPRETER_NEXT],
        .interpreter_threads = at[INTERPRETER_THREADS],
        .thread_next = at[THREAD_NEXT],
        .thread_interpreter = at[THREAD_INTERPRETER],
        .thread_id = at[THREAD_ID],
        .thread_frame = at[THREAD_FRAME],
        .has_cframes = release->cframe_previous != 0,
        .cframe_frame = release->cframe_frame,
        .cframe_previous = release->cframe_previous,
        .frame_code = at[FRAME_CODE],
        .frame_previous = at[FRAME_PREVIOUS],
        .frame_instruction = at[FRAME_INSTRUCTION],
        .frame_owner = at[FRAME_OWNER],
        .frame_copy = at[FRAME_COPY],
        .code_start = code,
        .code_bytecode = at[CODE_BYTECODE],
        .code_copies = at[CODE_COPIES],
        .code_first_line = at[CODE_FIRST_LINE] - code,
        .code_file = at[CODE_FILE] - code,
        .code_name = at[CODE_NAME] - code,
        .code_lines = at[CODE_LINES] - code,
        .code_version = release->numbers_code ? at[CODE_LOCAL_NAMES] - sizeof(uint32_t) - code : 0,
        .string_start = string,
        .string_state = at[STRING_STATE] - string,
        .string_kind_bit = release->kind_bit[free_threaded],
        .string_ascii_text = at[STRING_ASCII_TEXT] - string,
        .string_wide_text = at[STRING_ASCII_TEXT] + release->wide_header - string,
    };
}

/* The walker reads a fixed part of each object. */
static bool walker_reaches(const struct cpython_layout *l)
{
    return MAX(MAX(l->thread_next, l->thread_interpreter), MAX(l->thread_id, l->thread_frame)) <
               CPYTHON_THREAD_BYTES &&
           MAX(MAX(l->frame_code, l->frame_previous), MAX(l->frame_instruction, l->frame_owner)) <
               CPYTHON_FRAME_BYTES &&
           MAX(MAX(l->code_file, l->code_name), MAX(l->code_lines, l->code_version)) < CPYTHON_CODE_BYTES &&
           l->string_state < l->string_ascii_text && l->string_ascii_text < l->string_wide_text &&
           l->string_wide_text <= CPYTHON_STRING_BYTES - CPYTHON_STRING_TAIL_BYTES;
}

uint16_t python_layout_type_name(const PythonLayout *layout)
{
    return layout->object_type + 2 * WALK_WORD; /* past ob_type and ob_size */
}

/* The size that the code type declares gives away a build whose objects have another shape. */
static bool code_size_agrees(const PythonLayout *layout, const Memory *image, uint64_t code_type)
{
    uint64_t size = 0;
    return memory_read(image, code_type + python_layout_type_name(layout) + WALK_WORD, &size, sizeof size) &&
           size == layout->walk.code_bytecode;
}

bool python_layout_read(PythonLayout *layout, const Memory *image, const PythonSymbols *symbols,
                        GError **error)
{
    struct {
        uint8_t level, micro, minor, major;
    } version;

    *layout = (PythonLayout){0};
    if (!symbols->version || !memory_read(image, symbols->version, &version, sizeof version))
        return error_set(error, "this CPython is older than 3.11");
    g_snprintf(layout->version, sizeof layout->version, "%u.%u.%u", version.major, version.minor,
               version.micro);

    size_t column = (size_t)version.minor - releases[0].minor;
    if (version.major != 3 || column >= RELEASES || version.level < FIRST_FROZEN_LEVEL)
        return error_set(error, "CPython %s is not a release that profd knows", layout->version);

    const Release *release = &releases[column];
    uint16_t at[FIELDS];
    for (Field field = 0; field < FIELDS; field++)
        at[field] = places[field][column];
    bool known =
        !release->publishes_offsets || read_published(image, symbols->runtime, at, &layout->free_threaded);

    layout->walk = walker_layout(release, at, layout->free_threaded);
    layout->runtime_interpreters = at[RUNTIME_INTERPRETERS];
    layout->object_type = at[OBJECT_TYPE];
    if (layout->free_threaded)
        g_strlcat(layout->version, "t", sizeof layout->version);
    if (!known || !walker_reaches(&layout->walk) || !code_size_agrees(layout, image, symbols->code_type))
        return error_set(error, "this build of CPython %s lays out its objects in an unknown way",
                         layout->version);
    return true;
}
