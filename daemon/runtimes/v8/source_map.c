#include "daemon/runtimes/v8/source_map.h"

#include "daemon/process/cursor.h"
#include "daemon/runtimes/v8/json_scan.h"
#include "proto/error.h"

enum {
    RUN_LENGTH = 32,
    MAX_TEXT = 1024,
    MAX_FIELDS = 5,
    SECTION_COST = 1024, /* roughly, of an empty one */
    VLQ_BITS = 5,
    VLQ_MORE = 1 << VLQ_BITS,
};

/* Indices count from 1 here, so that 0 is "none". */
typedef struct {
    uint32_t line, column; /* generated */
    uint32_t source, source_line, name;
} Segment;

/* Segments are packed as differences, which start from zero again in each run. */
typedef struct {
    uint32_t line, column; /* of its first segment */
    uint32_t offset;
} Run;

typedef struct {
    uint32_t line, column; /* where it starts in the generated file */
    GPtrArray *sources, *names;
    GByteArray *packed;
    GArray *runs;
} Section;

struct SourceMap {
    GArray *sections;
    GStringChunk *strings;
    size_t size;
};

typedef struct {
    JsonScan scan;
    SourceMap *map;
    const char *folder;
    GString *text;
    size_t kept; /* bytes */
    Segment last;
    uint32_t in_run;
} Parser;

static uint64_t place_key(uint32_t line, uint32_t column)
{
    return (uint64_t)line << 32 | column;
}

static void charge(Parser *parser, size_t bytes)
{
    parser->kept += bytes;
    parser->scan.failed |= parser->kept > SOURCE_MAP_MAX_KEPT;
}

static size_t pack(uint8_t *out, uint32_t from, uint32_t to)
{
    int32_t difference = (int32_t)(to - from);
    uint32_t bits = (uint32_t)difference << 1 ^ (difference < 0 ? UINT32_MAX : 0);
    size_t size = 0;
    for (; bits >= 0x80; bits >>= 7)
        out[size++] = bits | 0x80;
    out[size++] = bits;
    return size;
}

static uint32_t unpack(Cursor *cursor, uint32_t from)
{
    uint32_t bits = cursor_uleb(cursor);
    return from + (bits >> 1 ^ -(bits & 1));
}

static void add_segment(Parser *parser, Section *section, Segment segment)
{
    Segment last = parser->last;
    /* Columns of the original are not kept, so most segments say nothing new. None may go backwards. */
    if (section->runs->len && segment.line == last.line &&
        (segment.column < last.column ||
         (!segment.name && segment.source == last.source && segment.source_line == last.source_line)))
        return;
    if (!section->runs->len || parser->in_run == RUN_LENGTH) {
        Run run = {segment.line, segment.column, section->packed->len};
        g_array_append_val(section->runs, run);
        charge(parser, sizeof run);
        parser->in_run = 0;
        last = (Segment){0};
    }
    uint8_t bytes[MAX_FIELDS * 5];
    size_t size = pack(bytes, last.line, segment.line);
    size += pack(bytes + size, last.column, segment.column);
    size += pack(bytes + size, last.source, segment.source);
    size += pack(bytes + size, last.source_line, segment.source_line);
    size += pack(bytes + size, 0, segment.name);
    g_byte_array_append(section->packed, bytes, size);
    charge(parser, size);
    parser->in_run++;
    parser->last = segment;
}

static int base64_digit(int c)
{
    return c >= 'A' && c <= 'Z'   ? c - 'A'
           : c >= 'a' && c <= 'z' ? c - 'a' + 26
           : c >= '0' && c <= '9' ? c - '0' + 52
           : c == '+'             ? 62
           : c == '/'             ? 63
                                  : -1;
}

/* Adds one segment's differences to `fields`. Returns how many it had, and sets what ended it. */
static unsigned read_fields(JsonScan *scan, uint32_t fields[MAX_FIELDS], int *end)
{
    unsigned count = 0, shift = 0;
    uint64_t bits = 0;
    bool escaped;
    for (int digit; (digit = base64_digit(*end = json_scan_char(scan, &escaped))) >= 0;) {
        if (count == MAX_FIELDS || shift > 32)
            break;
        bits |= (uint64_t)(digit & (VLQ_MORE - 1)) << shift;
        shift += VLQ_BITS;
        if (digit & VLQ_MORE)
            continue;
        fields[count++] += bits & 1 ? -(bits >> 1) : bits >> 1;
        bits = shift = 0;
    }
    scan->failed |=
        shift || count == 2 || count == 3 || (*end != ',' && *end != ';' && *end != JSON_SCAN_END);
    return count;
}

static void parse_mappings(Parser *parser, Section *section)
{
    enum {
        COLUMN,
        SOURCE,
        SOURCE_LINE,
        SOURCE_COLUMN,
        NAME
    };
    uint32_t fields[MAX_FIELDS] = {0}, line = 0;
    parser->scan.failed |= section->runs->len > 0;
    json_scan_expect(&parser->scan, '"');
    for (int end = 0; end != JSON_SCAN_END && !parser->scan.failed;) {
        unsigned count = read_fields(&parser->scan, fields, &end);
        for (unsigned i = 0; i < MAX_FIELDS; i++)
            parser->scan.failed |= i != SOURCE_COLUMN && fields[i] >= INT32_MAX;
        if (count)
            add_segment(parser, section,
                        (Segment){line, fields[COLUMN], count > SOURCE ? fields[SOURCE] + 1 : 0,
                                  fields[SOURCE_LINE] + 1, count > NAME ? fields[NAME] + 1 : 0});
        if (end == ';') {
            line++;
            fields[COLUMN] = 0;
        }
    }
}

static char *keep(Parser *parser, const char *text)
{
    charge(parser, strlen(text) + 1 + sizeof text);
    return *text ? g_string_chunk_insert(parser->map->strings, text) : NULL;
}

static void parse_strings(Parser *parser, GPtrArray *strings)
{
    if (json_scan_peek(&parser->scan) != '[') {
        json_scan_skip(&parser->scan);
        return;
    }
    for (json_scan_expect(&parser->scan, '['); json_scan_more(&parser->scan, ']');) {
        json_scan_string(&parser->scan, parser->text, MAX_TEXT);
        g_ptr_array_add(strings, keep(parser, parser->text->str));
    }
}

char *source_map_path_of(const char *url)
{
    g_autofree char *bare = g_str_has_prefix(url, "file:") ? g_strndup(url, strcspn(url, "?#")) : NULL;
    char *path = bare ? g_filename_from_uri(bare, NULL, NULL) : NULL;
    return path ? path : g_strdup(url);
}

static void resolve_sources(Parser *parser, GPtrArray *sources, const char *root)
{
    for (size_t i = 0; i < sources->len && !parser->scan.failed; i++) {
        const char *source = sources->pdata[i];
        if (!source)
            continue;
        bool rooted = root && !g_path_is_absolute(source) && !g_uri_peek_scheme(source);
        g_autofree char *url =
            g_strconcat(rooted ? root : "", rooted && !g_str_has_suffix(root, "/") ? "/" : "", source, NULL);
        g_autofree char *path = source_map_path_of(url);
        g_autofree char *scheme = g_uri_parse_scheme(path);
        g_autofree char *absolute =
            parser->folder && !scheme ? g_canonicalize_filename(path, parser->folder) : NULL;
        sources->pdata[i] = keep(parser, absolute ? absolute : path);
    }
}

static void section_clear(void *data)
{
    Section *section = data;
    g_ptr_array_unref(section->sources);
    g_ptr_array_unref(section->names);
    g_byte_array_unref(section->packed);
    g_array_unref(section->runs);
}

static void parse_sections(Parser *parser);

/* Adds a section, unless the object is only a list of them. */
static void parse_map(Parser *parser, bool outermost)
{
    Section section = {.sources = g_ptr_array_new(),
                       .names = g_ptr_array_new(),
                       .packed = g_byte_array_new(),
                       .runs = g_array_new(false, false, sizeof(Run))};
    const char *root = NULL;
    charge(parser, SECTION_COST);
    for (json_scan_expect(&parser->scan, '{'); json_scan_more(&parser->scan, '}');) {
        json_scan_key(&parser->scan, parser->text);
        const char *key = parser->text->str;
        if (g_str_equal(key, "mappings")) {
            parse_mappings(parser, &section);
        } else if (g_str_equal(key, "sources")) {
            parse_strings(parser, section.sources);
        } else if (g_str_equal(key, "names")) {
            parse_strings(parser, section.names);
        } else if (g_str_equal(key, "sourceRoot")) {
            json_scan_string(&parser->scan, parser->text, MAX_TEXT);
            root = keep(parser, parser->text->str);
        } else if (outermost && g_str_equal(key, "sections")) {
            parse_sections(parser);
        } else {
            json_scan_skip(&parser->scan);
        }
    }
    resolve_sources(parser, section.sources, root);
    if (outermost && parser->map->sections->len)
        section_clear(&section);
    else
        g_array_append_val(parser->map->sections, section);
}

static void parse_offset(Parser *parser, uint32_t *line, uint32_t *column)
{
    for (json_scan_expect(&parser->scan, '{'); json_scan_more(&parser->scan, '}');) {
        json_scan_key(&parser->scan, parser->text);
        if (g_str_equal(parser->text->str, "line"))
            *line = json_scan_uint(&parser->scan);
        else if (g_str_equal(parser->text->str, "column"))
            *column = json_scan_uint(&parser->scan);
        else
            json_scan_skip(&parser->scan);
    }
}

static void parse_sections(Parser *parser)
{
    GArray *sections = parser->map->sections;
    for (json_scan_expect(&parser->scan, '['); json_scan_more(&parser->scan, ']');) {
        uint32_t line = 0, column = 0, index = sections->len;
        for (json_scan_expect(&parser->scan, '{'); json_scan_more(&parser->scan, '}');) {
            json_scan_key(&parser->scan, parser->text);
            if (g_str_equal(parser->text->str, "offset"))
                parse_offset(parser, &line, &column);
            else if (g_str_equal(parser->text->str, "map") && sections->len == index)
                parse_map(parser, false);
            else
                json_scan_skip(&parser->scan);
        }
        if (sections->len == index)
            continue;
        Section *section = &g_array_index(sections, Section, index);
        section->line = line;
        section->column = column;
        parser->scan.failed |=
            index && place_key(line, column) < place_key(section[-1].line, section[-1].column);
    }
}

/* A byte order mark, or the line that keeps a browser from running the map as a script. */
static void skip_preamble(JsonScan *scan)
{
    for (int byte; (byte = json_scan_peek(scan)) > 0 && strchr("\xef\xbb\xbf)]}'", byte); scan->left--)
        (void)getc_unlocked(scan->file);
}

SourceMap *source_map_parse(FILE *file, const char *folder, GError **error)
{
    g_autoptr(SourceMap) map = g_new(SourceMap, 1);
    map->sections = g_array_new(false, false, sizeof(Section));
    g_array_set_clear_func(map->sections, section_clear);
    map->strings = g_string_chunk_new(MAX_TEXT);
    g_autoptr(GString) text = g_string_new(NULL);
    Parser parser = {
        .scan = {.file = file, .left = SOURCE_MAP_MAX_BYTES}, .map = map, .folder = folder, .text = text};
    skip_preamble(&parser.scan);
    parse_map(&parser, true);
    map->size = parser.kept;
    if (!parser.scan.failed)
        return g_steal_pointer(&map);
    if (!parser.scan.left || parser.kept > SOURCE_MAP_MAX_KEPT)
        error_set(error, "it is too large");
    else
        error_set(error, "it is malformed near byte %" G_GUINT64_FORMAT,
                  SOURCE_MAP_MAX_BYTES - parser.scan.left);
    return NULL;
}

void source_map_free(SourceMap *map)
{
    if (!map)
        return;
    g_array_unref(map->sections);
    g_string_chunk_free(map->strings);
    g_free(map);
}

/* The last element at or before a place, in an array of structs that begin with a line and a column. */
static const void *last_before(GArray *array, uint32_t line, uint32_t column)
{
    size_t size = g_array_get_element_size(array), low = 0, high = array->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const uint32_t *place = (const uint32_t *)(array->data + middle * size);
        if (place_key(place[0], place[1]) <= place_key(line, column))
            low = middle + 1;
        else
            high = middle;
    }
    return low ? array->data + (low - 1) * size : NULL;
}

static Segment find_segment(const Section *section, uint32_t line, uint32_t column)
{
    Segment found = {0};
    const Run *run = last_before(section->runs, line, column);
    if (!run)
        return found;
    Cursor cursor = cursor_over(section->packed->data, section->packed->len);
    cursor_seek(&cursor, run->offset);
    for (unsigned i = 0; i < RUN_LENGTH && cursor_left(&cursor); i++) {
        Segment next = {.line = unpack(&cursor, found.line)};
        next.column = unpack(&cursor, found.column);
        next.source = unpack(&cursor, found.source);
        next.source_line = unpack(&cursor, found.source_line);
        next.name = unpack(&cursor, 0);
        if (place_key(next.line, next.column) > place_key(line, column))
            break;
        found = next;
    }
    return found;
}

static const char *string_at(const GPtrArray *strings, uint32_t number)
{
    return number && number <= strings->len ? strings->pdata[number - 1] : NULL;
}

bool source_map_find(const SourceMap *map, uint32_t line, uint32_t column, SourceMapPlace *place)
{
    const Section *section = last_before(map->sections, line, column);
    if (!section)
        return false;
    line -= section->line;
    column -= line ? 0 : section->column;
    Segment segment = find_segment(section, line, column);
    *place =
        (SourceMapPlace){.file = string_at(section->sources, segment.source),
                         .line = segment.source_line,
                         .name = segment.column == column ? string_at(section->names, segment.name) : NULL};
    return segment.line == line && place->file;
}

size_t source_map_size(const SourceMap *map)
{
    return map->size;
}

const char *source_map_only_source(const SourceMap *map)
{
    const Section *section = map->sections->len == 1 ? &g_array_index(map->sections, Section, 0) : NULL;
    return section && section->sources->len == 1 ? section->sources->pdata[0] : NULL;
}
