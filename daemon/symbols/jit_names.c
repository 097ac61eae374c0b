#include "daemon/symbols/jit_names.h"

#include "daemon/symbols/roles.h"

#include <stdbool.h>
#include <string.h>

#define ANONYMOUS "(anonymous)"
#define GENERATED_MODULE "[jit]"

typedef struct {
    FrameInfo info;
    char *built; /* text that `info` points into, if it had to be put together */
} Spelling;

static bool skip_prefix(char **text, const char *prefix)
{
    if (!g_str_has_prefix(*text, prefix))
        return false;
    *text += strlen(prefix);
    return true;
}

static bool cut_suffix(char *text, const char *suffix)
{
    if (!g_str_has_suffix(text, suffix))
        return false;
    text[strlen(text) - strlen(suffix)] = '\0';
    return true;
}

/* Cuts ":123" off the end. */
static bool cut_number(char *text, uint32_t *number)
{
    char *colon = strrchr(text, ':');
    guint64 value;
    if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT32_MAX, &value, NULL))
        return false;
    *colon = '\0';
    *number = value;
    return true;
}

static const char *take_v8_tier(char **text)
{
    static const struct {
        const char *mark, *tier;
    } marks[] = {{"~", "ignition"},   {"^", "sparkplug"}, {"+'", "maglev"},  {"+", "maglev"},
                 {"*'", "turbofan"},  {"*", "turbofan"},  {"o+'", "maglev"}, {"o+", "maglev"},
                 {"o*'", "turbofan"}, {"o*", "turbofan"}};
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
        if (skip_prefix(text, marks[i].mark))
            return marks[i].tier;
    /* A function that cannot be optimised has no mark. */
    return "ignition";
}

/* Both the name and the file may hold spaces. The file starts where a path or URL does, or else last. */
static char *find_v8_file(char *text)
{
    if (text[0] == ' ')
        return text;
    static const char *const starts[] = {" /", " file://", " node:", " http://", " https://"};
    char *found = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++)
        found = MAX(found, g_strrstr(text, starts[i]));
    return found ? found : strrchr(text, ' ');
}

/* "JS:~name file:line:column"; the column came with Node 12. */
static void spell_v8_function(char *text, Spelling *out)
{
    FrameInfo *info = &out->info;
    info->tier = take_v8_tier(&text);
    char *file = NULL;
    if (cut_number(text, &info->start_line)) {
        cut_number(text, &info->start_line);
        file = find_v8_file(text);
    }
    if (file) {
        *file++ = '\0';
        skip_prefix(&file, "file://");
    }
    info->name = *text ? text : ANONYMOUS;
    info->file = file && *file ? file : NULL;
    info->kind = FRAME_SCRIPT;
}

/* Builtins are called what their ELF symbols are. */
static void spell_v8_builtin(char *text, Spelling *out)
{
    out->built = g_strconcat("Builtins_", text, NULL);
    out->info =
        (FrameInfo){.name = out->built, .module = GENERATED_MODULE, .flags = role_of_v8_builtin(text)};
}

/* "LdaSmi.Wide" is Builtins_LdaSmiWideHandler. */
static void spell_v8_handler(char *text, Spelling *out)
{
    char *name = strsep(&text, ".");
    g_autofree char *builtin = g_strconcat(name, text ? text : "", "Handler", NULL);
    spell_v8_builtin(builtin, out);
}

/* "RegExp:a+", or since V8 12 "RegExp.> src: 'a+' flags: 'g'". */
static void spell_v8_regexp(char *text, Spelling *out)
{
    char *source = strstr(text, " src: '"), *flags = g_strrstr(text, "' flags: '");
    if (text[0] == '.' && source && flags && flags >= source + strlen(" src: '"))
        *flags = '\0', text = source + strlen(" src: '");
    else
        skip_prefix(&text, ":");
    out->built = g_strconcat("RegExp: ", text, NULL);
    out->info = (FrameInfo){.name = out->built, .module = GENERATED_MODULE};
}

/* "py::Class.method:file" */
static void spell_python(char *text, Spelling *out)
{
    out->info.name = strsep(&text, ":");
    out->info.file = text;
    out->info.kind = FRAME_SCRIPT;
}

static const struct {
    const char *prefix;
    void (*spell)(char *rest, Spelling *out);
} dialects[] = {
    {"JS:", spell_v8_function},
    {"LazyCompile:", spell_v8_function},
    {"InterpretedFunction:", spell_v8_function},
    {"Function:", spell_v8_function},
    {"Script:", spell_v8_function},
    {"Eval:", spell_v8_function},
    {"Builtin:", spell_v8_builtin},
    {"BytecodeHandler:", spell_v8_handler},
    {"RegExp", spell_v8_regexp},
    {"py::", spell_python},
};

Frame *jit_name_to_frame(FrameTable *frames, char *name)
{
    cut_suffix(name, "\r");
    Spelling spelling = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(dialects) && !spelling.info.name; i++)
        if (skip_prefix(&name, dialects[i].prefix))
            dialects[i].spell(name, &spelling);
    if (!spelling.info.name)
        spelling.info = (FrameInfo){.name = name, .module = GENERATED_MODULE, .kind = FRAME_METHOD};
    if (!*spelling.info.name)
        spelling.info.name = ANONYMOUS;
    Frame *frame = frame_table_intern(frames, &spelling.info);
    g_free(spelling.built);
    return frame;
}
