#include "cli/input.h"

#include "cli/text.h"
#include "proto/error.h"
#include "proto/pprof.h"
#include "proto/query.h"
#include "proto/units.h"

#include <string.h>

#define SEARCHED_FOR_SIGNS (4 << 20)
#define MAX_COUNT_DIGITS 18

typedef struct {
    const char *at;
    const char *end;
} Text;

typedef struct {
    Text rest;
    char line_end;
    size_t number;
} Lines;

typedef struct {
    size_t end; /* of the field, in its line */
    StackId stack;
} PathStep;

typedef struct {
    Profile *profile;
    bool comm_is_frame;
    GHashTable *frames; /* text -> FrameId + 1 */
    GString *scratch;
    Text last; /* neighbouring lines share most of their stacks */
    GArray *last_path;
    TagsId last_tags;
    bool rounded;
} Parser;

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static Text trim(Text text)
{
    while (text.at < text.end && is_blank(text.at[0]))
        text.at++;
    while (text.at < text.end && is_blank(text.end[-1]))
        text.end--;
    return text;
}

static const char *find(Text text, char c)
{
    return memchr(text.at, c, text.end - text.at) ?: text.end;
}

/* Passes over blank lines and comments. */
static bool next_line(Lines *lines, Text *line)
{
    while (lines->rest.at < lines->rest.end) {
        const char *end = find(lines->rest, lines->line_end);
        *line = (Text){lines->rest.at, end};
        lines->rest.at = end + (end < lines->rest.end);
        lines->number++;
        if (line->end - line->at >= 3 && memcmp(line->at, BYTE_ORDER_MARK, 3) == 0)
            line->at += 3;
        *line = trim(*line);
        if (line->at < line->end && !(line->at[0] == '#' && find(*line, ';') == line->end))
            return true;
    }
    return false;
}

/* Takes the count off the end of a line. */
static bool split_count(Text *line, uint64_t *count, bool *rounded)
{
    const char *digits = line->end;
    while (digits > line->at && (g_ascii_isdigit(digits[-1]) || digits[-1] == '.'))
        digits--;
    const char *point = find((Text){digits, line->end}, '.');
    if (digits == line->at || !is_blank(digits[-1]) || point == digits || point - digits > MAX_COUNT_DIGITS)
        return false;
    *count = 0;
    for (const char *digit = digits; digit < point; digit++)
        *count = *count * 10 + (*digit - '0');
    for (const char *digit = point; ++digit <= line->end - 1;) {
        if (*digit == '.')
            return false;
        *count += digit == point + 1 && *digit >= '5';
        *rounded |= *digit != '0';
    }
    *line = trim((Text){line->at, digits});
    return true;
}

static bool could_be_comm(Text field)
{
    size_t characters = 0;
    for (const char *c = field.at; c < field.end; c++)
        characters += (*c & 0xc0) != 0x80;
    return characters <= QUERY_COMM_LENGTH && !memmem(field.at, field.end - field.at, ".py:", 4);
}

static bool starts_with_comm(Lines lines)
{
    static const char *const signs[] = {";_start;",       "_[k]", ";[truncated]", ";[unregistered]",
                                        ";start_thread;", ".js:", ".py:"};
    Text all = lines.rest, line;
    uint64_t count;
    bool rounded = false;
    while (next_line(&lines, &line))
        if (split_count(&line, &count, &rounded) &&
            (find(line, ';') == line.end || !could_be_comm((Text){line.at, find(line, ';')})))
            return false;
    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++)
        if (memmem(all.at, MIN(all.end - all.at, SEARCHED_FOR_SIGNS), signs[i], strlen(signs[i])))
            return true;
    return false;
}

/* Reads "name (file:line)", cutting `text` into its parts. A file's name may hold brackets too. */
static void split_script_frame(char *text, FrameInfo *frame)
{
    char *colon = strrchr(text, ':');
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    if (!digits || digits > 9 || colon[1] == '0' || !g_str_equal(colon + 1 + digits, ")"))
        return;
    char *open = colon;
    for (int depth = 1; depth > 0 && open > text;) {
        open--;
        depth += (*open == ')') - (*open == '(');
    }
    if (open < text + 2 || open[-1] != ' ' || open + 1 == colon)
        return;
    open[-1] = *colon = '\0';
    *frame = (FrameInfo){.name = text,
                         .file = open + 1,
                         .start_line = g_ascii_strtoull(colon + 1, NULL, 10),
                         .kind = FRAME_SCRIPT};
}

static FrameId parse_frame(Profile *profile, const char *label)
{
    static const char *const markers[] = {FRAME_NAME_TRUNCATED, FRAME_NAME_UNKNOWN, FRAME_NAME_UNREGISTERED,
                                          FRAME_NAME_PRUNED, NULL};
    g_autofree char *text = g_utf8_make_valid(label, -1);
    FrameInfo frame = {.name = text, .kind = g_strv_contains(markers, text) ? FRAME_MARKER : FRAME_NATIVE};
    if (g_str_has_suffix(text, "_[k]") && strlen(text) > strlen("_[k]")) {
        text[strlen(text) - strlen("_[k]")] = '\0';
        frame.kind = FRAME_KERNEL;
    } else {
        split_script_frame(text, &frame);
    }
    return profile_intern_frame(profile, &frame);
}

static const char *terminate(Parser *parser, Text field)
{
    g_string_truncate(parser->scratch, 0);
    return g_string_append_len(parser->scratch, field.at, MIN(field.end - field.at, PPROF_MAX_TEXT))->str;
}

static FrameId find_frame(Parser *parser, Text field)
{
    const char *label = terminate(parser, field);
    guint id = GPOINTER_TO_UINT(g_hash_table_lookup(parser->frames, label));
    if (!id) {
        id = parse_frame(parser->profile, label) + 1;
        g_hash_table_insert(parser->frames, g_strdup(label), GUINT_TO_POINTER(id));
    }
    return id - 1;
}

/* How many whole fields the line shares with the one before. */
static guint shared_fields(const Parser *parser, Text line)
{
    size_t length = line.end - line.at, start = 0;
    guint shared = 0;
    for (; shared < parser->last_path->len; shared++) {
        size_t end = g_array_index(parser->last_path, PathStep, shared).end;
        if (end > length || (end < length && line.at[end] != ';') ||
            memcmp(line.at + start, parser->last.at + start, end - start) != 0)
            break;
        start = end;
    }
    return shared;
}

static void add_stack(Parser *parser, Text line, uint64_t count)
{
    GArray *path = g_array_set_size(parser->last_path, shared_fields(parser, line));
    PathStep step = path->len ? g_array_index(path, PathStep, path->len - 1) : (PathStep){0};
    while (!path->len || line.at + step.end < line.end) {
        Text field = {line.at + step.end + (path->len > 0), line.end};
        field.end = find(field, ';');
        step.end = field.end - line.at;
        if (!path->len) {
            g_autofree char *comm = g_utf8_make_valid(terminate(parser, field), -1);
            parser->last_tags = profile_intern_tags(parser->profile, &(Tags){.comm = comm});
        }
        if (field.at < field.end && (path->len || parser->comm_is_frame))
            step.stack = profile_push(parser->profile, step.stack, find_frame(parser, field));
        g_array_append_val(path, step);
    }
    parser->last = line;
    profile_add(parser->profile,
                &(Entry){.stack = step.stack, .tags = parser->last_tags, .self = {count, 0}});
}

static bool parse_lines(Parser *parser, Lines lines, GError **error)
{
    Coverage *coverage = &parser->profile->coverage;
    size_t good = 0, bad = 0, first_bad = 0;
    uint64_t count;
    for (Text line; next_line(&lines, &line);) {
        if (!split_count(&line, &count, &parser->rounded)) {
            first_bad = bad++ ? first_bad : lines.number;
            continue;
        }
        good++;
        if ((coverage->selected.count += count) > INT64_MAX)
            return error_set(error, "its counts are too large to add up");
        if (count)
            add_stack(parser, line, count);
    }
    if (!good && !bad)
        return error_set(error, "it holds no stacks");
    if (!good || bad > good + 1)
        return error_set(error,
                         "it is neither pprof nor collapsed stacks: line %zu is not like \"main;work 12\"",
                         first_bad);
    coverage->focused = coverage->selected;
    g_autofree char *note =
        g_strdup_printf("skipped %zu line%s with no count at the end, the first at line %zu", bad,
                        bad == 1 ? "" : "s", first_bad);
    if (bad)
        profile_add_note(parser->profile, note);
    if (parser->rounded)
        profile_add_note(parser->profile, "fractional counts were rounded");
    return true;
}

Profile *collapsed_parse(const char *text, size_t size, bool *comm_is_frame, GError **error)
{
    Lines lines = {.rest = {text, text + size}, .line_end = memchr(text, '\n', size) ? '\n' : '\r'};
    g_autoptr(Profile) profile = profile_new();
    g_autoptr(GHashTable) frames = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(PathStep));
    *comm_is_frame = !starts_with_comm(lines);
    Parser parser = {.profile = profile,
                     .comm_is_frame = *comm_is_frame,
                     .frames = frames,
                     .scratch = scratch,
                     .last = {text, text},
                     .last_path = path};
    return parse_lines(&parser, lines, error) ? g_steal_pointer(&profile) : NULL;
}
