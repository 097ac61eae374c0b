#include "cli/annotate/print.h"

#include "cli/annotate/heat.h"
#include "cli/fields.h"
#include "cli/text.h"

#include <string.h>

#define SHORT_CODE 60 /* instructions; such code is shown whole */
#define CODE_CONTEXT 3
#define SHARE_WIDTH 7
#define NUMBER_WIDTH 7

#define PLAIN ""
#define BOLD "\033[1m"
#define DIM "\033[2m"
#define ALARM "\033[35m"
#define RESET "\033[0m"

static const char *const heat_styles[] = {
    [HEAT_PLAIN] = PLAIN,
    [HEAT_YELLOW] = "\033[33m",
    [HEAT_ORANGE] = "\033[38;5;208m",
    [HEAT_RED] = "\033[1;31m",
};

typedef struct {
    FILE *out;
    bool styled;
    bool whole;
} Printer;

static void print_function(const Printer *printer, const json_t *function, unsigned depth);

G_GNUC_PRINTF(3, 4) static void put(const Printer *printer, const char *style, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    g_autofree char *printable = text_printable(text);
    bool styled = printer->styled && *style;
    fprintf(printer->out, "%s%s%s", styled ? style : "", printable, styled ? RESET : "");
}

static const char *heat_style(const json_t *row)
{
    for (Heat heat = HEAT_PLAIN; heat <= HEAT_RED; heat++)
        if (g_strcmp0(heat_name(heat), field_text(row, "heat")) == 0)
            return heat_styles[heat];
    return PLAIN;
}

/* The columns before the text. `row` may be NULL. */
static void print_margin(const Printer *printer, const json_t *row, const char *number, unsigned depth)
{
    for (const char *const *key = (const char *[]){"self_share", "total_share", NULL}; *key; key++) {
        double share = json_real_value(json_object_get(row, *key));
        g_autofree char *text = share > 0 ? text_share(share) : g_strdup("");
        put(printer, heat_styles[heat_of(share)], "%*s", SHARE_WIDTH, text);
    }
    put(printer, DIM, " %*s  ", NUMBER_WIDTH, number);
    for (unsigned i = 0; i < depth; i++)
        put(printer, DIM, "    │ ");
}

static void print_remark(const Printer *printer, unsigned depth, const char *style, const char *text)
{
    print_margin(printer, NULL, "", depth);
    put(printer, style, "%s", text);
    fputc('\n', printer->out);
}

static void print_headings(const Printer *printer, const char *number, const char *text)
{
    put(printer, BOLD, "%*s%*s %*s  %s", SHARE_WIDTH, "SELF", SHARE_WIDTH, "TOTAL", NUMBER_WIDTH, number,
        text);
    fputc('\n', printer->out);
}

static char *function_title(const json_t *function)
{
    const char *file = field_text(function, "file"), *path = field_text(function, "path"),
               *tier = field_text(function, "tier");
    GString *title = g_string_new(field_text(function, "name"));
    if (file)
        g_string_append_printf(title, " (%s:%" JSON_INTEGER_FORMAT ")", file,
                               field_integer(function, "line"));
    if (tier)
        g_string_append_printf(title, " [%s]", tier);
    if (path && g_strcmp0(path, file) != 0)
        g_string_append_printf(title, " · read from %s", path);
    if (field_flag(function, "changed"))
        g_string_append(title, " · the file has changed since");
    return g_string_free(title, false);
}

static void print_line(const Printer *printer, const json_t *line, size_t indent, unsigned depth)
{
    json_int_t number = field_integer(line, "line");
    const char *text = field_text(line, "text") ?: number ? "" : "(no line)";
    g_autofree char *label = number ? g_strdup_printf("%s%" JSON_INTEGER_FORMAT,
                                                      field_flag(line, "approximate") ? "~" : "", number)
                                    : NULL;
    print_margin(printer, line, label ?: "", depth);
    put(printer, heat_style(line), "%s", text + MIN(indent, strspn(text, " ")));
    fputc('\n', printer->out);

    const json_t *deopts = json_object_get(line, "deopts"), *inlined = json_object_get(line, "inlined");
    for (size_t i = 0; i < json_array_size(deopts); i++) {
        const json_t *deopt = json_array_get(deopts, i);
        g_autofree char *count = text_count(field_integer(deopt, "count"));
        g_autofree char *remark =
            g_strdup_printf("    ▲ deopted %s time%s with reason '%s'", count,
                            g_str_equal(count, "1") ? "" : "s", field_text(deopt, "reason"));
        print_remark(printer, depth, ALARM, remark);
    }
    for (size_t i = 0; i < json_array_size(inlined); i++) {
        g_autofree char *title = function_title(json_array_get(inlined, i));
        g_autofree char *remark = g_strconcat("    ╭ inlined: ", title, NULL);
        print_remark(printer, depth, DIM, remark);
        print_function(printer, json_array_get(inlined, i), depth + 1);
    }
}

static size_t common_indent(const json_t *lines)
{
    size_t indent = SIZE_MAX;
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const char *text = field_text(json_array_get(lines, i), "text") ?: "";
        if (text[strspn(text, " ")])
            indent = MIN(indent, strspn(text, " "));
    }
    return indent;
}

static void print_function(const Printer *printer, const json_t *function, unsigned depth)
{
    const json_t *lines = json_object_get(function, "lines"), *previous = NULL;
    size_t indent = common_indent(lines);
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        const char *file = field_text(line, "file");
        if (file && g_strcmp0(file, field_text(previous ?: function, "file")) != 0)
            print_remark(printer, depth, DIM, file);
        else if (previous && field_text(line, "text") &&
                 field_integer(line, "line") > field_integer(previous, "line") + 1)
            print_remark(printer, depth, DIM, "⋮");
        print_line(printer, line, indent, depth);
        previous = line;
    }
}

static void print_place(const Printer *printer, const json_t *places, const json_t *place)
{
    g_autoptr(GString) where = g_string_new(NULL);
    for (const json_t *at = place; at;) {
        g_autofree char *file = g_path_get_basename(field_text(at, "file") ?: "?");
        g_string_append_printf(where, "%s%s %s:%s%" JSON_INTEGER_FORMAT, at == place ? "" : " ← ",
                               field_text(at, "name"), file, field_flag(at, "approximate") ? "~" : "",
                               field_integer(at, "line"));
        const json_t *caller = json_object_get(at, "inlined_at");
        at = json_is_integer(caller) ? json_array_get(places, json_integer_value(caller)) : NULL;
    }
    const char *text = field_text(place, "text") ?: "";
    print_margin(printer, NULL, "", 0);
    put(printer, BOLD, "%s%s", text + strspn(text, " "), *text ? "  " : "");
    put(printer, DIM, "%s", field_integer(place, "line") ? where->str : "(no line)");
    fputc('\n', printer->out);
}

static bool is_near_samples(const json_t *instructions, size_t index)
{
    for (size_t i = index - MIN(index, CODE_CONTEXT); i <= index + CODE_CONTEXT; i++)
        if (field_integer(json_array_get(instructions, i), "total"))
            return true;
    return false;
}

static void print_instructions(const Printer *printer, const json_t *instructions, const json_t *places)
{
    bool whole = printer->whole || json_array_size(instructions) <= SHORT_CODE, skipping = false;
    const json_t *shown = NULL;
    for (size_t i = 0; i < json_array_size(instructions); i++) {
        bool skip = !whole && !is_near_samples(instructions, i);
        if (skip && !skipping)
            print_remark(printer, 0, DIM, "    ⋮");
        if ((skipping = skip))
            continue;
        const json_t *instruction = json_array_get(instructions, i),
                     *index = json_object_get(instruction, "place");
        const json_t *place =
            json_is_integer(index) ? json_array_get(places, json_integer_value(index)) : NULL;
        if (!field_integer(place, "line"))
            place = NULL;
        if (place != shown)
            print_place(printer, places, shown = place);
        g_autofree char *offset = g_strdup_printf("+0x%x", (unsigned)field_integer(instruction, "offset"));
        print_margin(printer, instruction, offset, 0);
        put(printer, heat_style(instruction), "    %s", field_text(instruction, "text"));
        fputc('\n', printer->out);
    }
}

static void print_title(const Printer *printer, const json_t *function)
{
    g_autofree char *title = function_title(function),
                    *samples = text_count(field_integer(function, "total"));
    fputc('\n', printer->out);
    put(printer, BOLD, "%s", title);
    put(printer, PLAIN, " · %s samples", samples);
}

static void print_assembly(const Printer *printer, const json_t *assembly)
{
    const json_t *code = json_object_get(assembly, "code");
    if (json_array_size(code))
        fprintf(printer->out, "\n%s\n", field_text(assembly, "covers"));
    for (size_t i = 0; i < json_array_size(code); i++) {
        const json_t *piece = json_array_get(code, i);
        if (i > 0 && !printer->whole &&
            heat_of(json_real_value(json_object_get(piece, "total_share"))) == HEAT_PLAIN) {
            fprintf(printer->out, "\nand %zu more with few samples; --all lists them\n",
                    json_array_size(code) - i);
            break;
        }
        g_autofree char *size = text_count(field_integer(piece, "size"));
        print_title(printer, piece);
        fprintf(printer->out, " · %s bytes at %s\n", size, field_text(piece, "address"));
        print_headings(printer, "OFFSET", "INSTRUCTION");
        print_instructions(printer, json_object_get(piece, "instructions"),
                           json_object_get(assembly, "places"));
    }
}

void annotation_print(const json_t *annotation, bool whole, FILE *out)
{
    const Printer printer = {out, text_takes_styles(out), whole};
    const json_t *functions = json_object_get(annotation, "functions");
    for (size_t i = 0; i < json_array_size(functions); i++) {
        print_title(&printer, json_array_get(functions, i));
        fputc('\n', out);
        print_headings(&printer, "LINE", "SOURCE");
        print_function(&printer, json_array_get(functions, i), 0);
    }
    print_assembly(&printer, json_object_get(annotation, "assembly"));
}
