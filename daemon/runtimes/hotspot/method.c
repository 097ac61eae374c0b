/* Method -> ConstMethod -> ConstantPool -> Klass; names are Symbols.
 *
 *     ConstMethod:  header | bytecodes | compressed line table | other tables
 *     ConstantPool: header | a word for each constant */
#include "daemon/runtimes/hotspot/method.h"

#include <string.h>

#define HAS_LINE_TABLE 1
#define MAX_LINE_TABLE (64 * 1024)
/* Enough for most symbols, and for most methods with their line tables, in one read. */
#define SYMBOL_GUESS 128
#define METHOD_GUESS 512

#define LAMBDA_MARK "$$Lambda"

void java_text_to_utf8(GString *text)
{
    enum {
        LEAD = 0xed,
        HIGH = 0xa0,
        LOW = 0xb0,
        PAIR_BYTES = 6,
        FIRST_BEYOND_16_BITS = 0x10000
    };
    for (size_t i = 0; i + PAIR_BYTES <= text->len; i++) {
        const uint8_t *at = (const uint8_t *)text->str + i;
        if (at[0] != LEAD || (at[1] & 0xf0) != HIGH || at[3] != LEAD || (at[4] & 0xf0) != LOW)
            continue;
        gunichar bits = (at[1] & 0xf) << 16 | (at[2] & 0x3f) << 10 | (at[4] & 0xf) << 6 | (at[5] & 0x3f);
        g_string_insert_unichar(g_string_erase(text, i, PAIR_BYTES), i, FIRST_BEYOND_16_BITS + bits);
    }
}

/* A hidden class's name ends in its address: Main$$Lambda$14+0x00007f2c48001000. */
bool java_class_name_tidy(GString *name)
{
    const char *address = g_strrstr(name->str, "+0x");
    const char *lambda = address ? g_strrstr(name->str, LAMBDA_MARK) : NULL;
    if (lambda || address)
        g_string_truncate(name, (lambda ? lambda + strlen(LAMBDA_MARK) : address) - name->str);
    g_strdelimit(name->str, "/", '.');
    bool is_linker = g_str_has_prefix(name->str, "java.lang.invoke.") ||
                     g_str_has_prefix(name->str, "jdk.internal.foreign.abi.");
    return lambda || (is_linker && (address || g_str_has_suffix(name->str, "$Holder")));
}

/* `slot` holds the address of a Symbol. */
static bool append_symbol(const Jvm *jvm, GString *out, uint64_t slot)
{
    const HotspotLayout *layout = &jvm->layout;
    uint64_t symbol = hotspot_peek_pointer(jvm->memory, slot);
    uint8_t bytes[FRAME_MAX_TEXT];
    Cursor cursor = cursor_over(bytes, jvm->memory->read(jvm->memory, symbol, bytes, SYMBOL_GUESS));
    size_t end =
        MIN(layout->pool.symbol_text + jvm_field(&cursor, layout->pool.symbol_length, 2), sizeof bytes);
    if (end > cursor.size)
        cursor.size = jvm->memory->read(jvm->memory, symbol, bytes, end);
    cursor_seek(&cursor, layout->pool.symbol_text);
    size_t length = end - layout->pool.symbol_text;
    const uint8_t *text = cursor_take(&cursor, length);
    /* The JVM's form of UTF-8 has no zero bytes. */
    if (!text || length == 0 || memchr(text, 0, length))
        return false;
    g_string_append_len(out, (const char *)text, length);
    return true;
}

static char *intern(GString *text)
{
    java_text_to_utf8(text);
    return frame_text(text->str);
}

static bool read_names(const Jvm *jvm, JavaMethod *method, uint64_t pool, uint64_t name_index)
{
    const HotspotLayout *layout = &jvm->layout;
    uint8_t bytes[HOTSPOT_MAX_OFFSET];
    Cursor header = cursor_over(bytes, jvm->memory->read(jvm->memory, pool, bytes, layout->pool.size));
    uint64_t class = jvm_field(&header, layout->pool.holder, 8);
    uint64_t file_index = jvm_field(&header, layout->pool.source_file, 2);
    uint64_t constants = pool + layout->pool.size;
    g_autoptr(GString) name = g_string_new(NULL);
    if (header.failed || !append_symbol(jvm, name, class + layout->pool.class_name))
        return false;

    const char *slash = strrchr(name->str, '/');
    g_autoptr(GString) file = g_string_new_len(name->str, slash ? slash + 1 - name->str : 0);
    method->is_glue = java_class_name_tidy(name);
    if (!append_symbol(jvm, g_string_append_c(name, '.'), constants + name_index * sizeof(uint64_t)))
        return false;
    method->is_glue |= g_str_has_prefix(name->str, "java.lang.invoke.MethodHandle.linkTo") ||
                       strcmp(name->str, "java.lang.invoke.MethodHandle.invokeBasic") == 0;
    method->name = intern(name);
    if (file_index && append_symbol(jvm, file, constants + file_index * sizeof(uint64_t)))
        method->file = intern(file);
    return true;
}

static uint32_t read_signed(const Jvm *jvm, Cursor *cursor)
{
    uint32_t zigzag = jvm_read_compressed(jvm, cursor);
    return zigzag >> 1 ^ -(zigzag & 1);
}

/* Each entry is a pair of differences: 5 bits of index and 3 of line, or an escape and two numbers. */
static void decode_lines(const Jvm *jvm, Cursor *table, GArray *lines)
{
    enum {
        ESCAPE = 0xff,
        LINE_BITS = 3
    };
    JavaLine line = {0, 0};
    for (unsigned byte; (byte = cursor_uint(table, 1)) != 0;) {
        line.index += byte == ESCAPE ? read_signed(jvm, table) : byte >> LINE_BITS;
        line.line += byte == ESCAPE ? read_signed(jvm, table) : byte % (1 << LINE_BITS);
        g_array_append_val(lines, line);
    }
}

/* `start` holds the first bytes of the ConstMethod. */
static void read_lines(const Jvm *jvm, uint64_t constant, Cursor *start, GArray *lines)
{
    const HotspotLayout *layout = &jvm->layout;
    uint64_t offset = layout->method.size + jvm_field(start, layout->method.code_size, 2);
    uint64_t end = jvm_field(start, layout->method.words, 4) * sizeof(uint64_t);
    if (!(jvm_field(start, layout->method.flags, 1) & HAS_LINE_TABLE) || offset >= end)
        return;
    size_t size = MIN(end - offset, MAX_LINE_TABLE - 1);
    g_autofree uint8_t *rest = end > start->size ? g_malloc(size) : NULL;
    Cursor table = rest ? cursor_over(rest, jvm->memory->read(jvm->memory, constant + offset, rest, size))
                        : cursor_over(start->bytes + offset, size);
    decode_lines(jvm, &table, lines);
}

JavaMethod *java_method_read(const Jvm *jvm, uint64_t address)
{
    const HotspotLayout *layout = &jvm->layout;
    uint64_t constant = hotspot_peek_pointer(jvm->memory, address + layout->method.constant);
    uint8_t bytes[METHOD_GUESS];
    Cursor start = cursor_over(bytes, jvm->memory->read(jvm->memory, constant, bytes, sizeof bytes));
    g_autoptr(GArray) lines = g_array_new(false, false, sizeof(JavaLine));
    read_lines(jvm, constant, &start, lines);

    size_t size = sizeof(JavaMethod) + lines->len * sizeof(JavaLine);
    JavaMethod *method = g_malloc0(size);
    method->item = (ShelfItem){address, size};
    method->constant = constant;
    method->code_size = jvm_field(&start, layout->method.code_size, 2);
    method->line_count = lines->len;
    for (unsigned i = 0; i < lines->len; i++) {
        method->lines[i] = g_array_index(lines, JavaLine, i);
        if (i == 0 || method->lines[i].index == 0)
            method->start_line = method->lines[i].line;
    }
    uint64_t pool = jvm_field(&start, layout->method.pool, 8),
             name = jvm_field(&start, layout->method.name, 2);
    if (start.failed || !read_names(jvm, method, pool, name)) {
        java_method_free(method);
        return NULL;
    }
    method->item.size += strlen(method->name);
    return method;
}

void java_method_free(void *method)
{
    JavaMethod *own = method;
    if (!own)
        return;
    g_clear_pointer(&own->name, g_ref_string_release);
    g_clear_pointer(&own->file, g_ref_string_release);
    g_free(own);
}

bool java_method_is_in_place(const Jvm *jvm, const JavaMethod *method)
{
    uint64_t constant = hotspot_peek_pointer(jvm->memory, method->item.key + jvm->layout.method.constant);
    return !constant || constant == method->constant;
}

uint32_t java_method_index(const Jvm *jvm, const JavaMethod *method, uint64_t pointer)
{
    uint64_t index = pointer - method->constant - jvm->layout.method.size;
    return index < method->code_size ? index : JAVA_NO_BYTECODE;
}

/* Class files may list their lines in any order. */
static uint32_t line_at(const JavaMethod *method, uint32_t index)
{
    JavaLine best = {0, method->start_line};
    for (unsigned i = 0; i < method->line_count && index != JAVA_NO_BYTECODE; i++)
        if (method->lines[i].index <= index && method->lines[i].index > best.index)
            best = method->lines[i];
    return best.line;
}

Frame *java_method_frame(const Jvm *jvm, const JavaMethod *method, uint32_t index, const char *tier,
                         unsigned flags)
{
    const FrameInfo info = {
        .name = method->name,
        .file = method->file,
        .tier = tier,
        .start_line = method->start_line,
        .line = line_at(method, index),
        .kind = FRAME_METHOD,
        .flags = flags | (method->is_glue ? FRAME_VM : 0),
    };
    return frame_table_intern_known(jvm->frames, &info);
}
