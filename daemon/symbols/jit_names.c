#include "daemon/symbols/jit_names.h"

#include "daemon/symbols/roles.h"

#include <string.h>

#define ANONYMOUS "(anonymous)"
#define GENERATED_MODULE "[jit]"
/* The only machine code that V8 marks as interpreted is a copy of its interpreter's entry. */
#define V8_CODE_ALIGNMENT 32
#define V8_SMALLEST_ENTRY 128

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
    /* An apostrophe marks code that is specialised to one closure, and an "o" code entered in mid-loop. */
    static const struct {
        const char *mark, *tier;
    } marks[] = {{"~", "ignition"},   {"^", "sparkplug"}, {"+'", "maglev"},   {"+", "maglev"},
                 {"o+'", "maglev"},   {"o+", "maglev"},   {"*'", "turbofan"}, {"*", "turbofan"},
                 {"o*'", "turbofan"}, {"o*", "turbofan"}};
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
        if (skip_prefix(text, marks[i].mark))
            return marks[i].tier;
    /* WebAssembly's tier comes last, and a function that cannot be optimised has no mark. */
    if (cut_suffix(*text, "-liftoff"))
        return "liftoff";
    return cut_suffix(*text, "-turbofan") ? "turbofan" : "ignition";
}

/* Both the name and the file may hold spaces. The file starts where a path or URL does, or else last. */
static char *find_v8_file(char *text)
{
    if (text[0] == ' ')
        return text;
    static const char *const starts[] = {" /", " file://", " node:", " http://", " https://"};
    for (char *space = text + strlen(text); space-- > text;)
        for (size_t i = 0; *space == ' ' && i < G_N_ELEMENTS(starts); i++)
            if (strncmp(space, starts[i], strlen(starts[i])) == 0)
                return space;
    return strrchr(text, ' ');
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

static void spell_v8_regexp(char *text, Spelling *out)
{
    out->built = g_strconcat("RegExp: ", text, NULL);
    out->info = (FrameInfo){.name = out->built, .module = GENERATED_MODULE};
}

/* "RegExp.> src: 'a+' flags: 'g'" */
static void spell_v8_quoted_regexp(char *text, Spelling *out)
{
    char *flags = g_strrstr(text, "' flags: '");
    if (flags)
        *flags = '\0';
    spell_v8_regexp(text, out);
}

/* "py::Class.method:file" */
static void spell_python(char *text, Spelling *out)
{
    out->info.name = strsep(&text, ":");
    out->info.file = text;
    out->info.kind = FRAME_SCRIPT;
}

/* "[JIT] name@file:line" */
static void spell_ruby(char *text, Spelling *out)
{
    out->info.name = strsep(&text, "@");
    if (text && cut_number(text, &out->info.start_line))
        out->info.file = text;
    out->info.kind = FRAME_SCRIPT;
    out->info.tier = "yjit";
}

static void spell_machinery(char *text, Spelling *out)
{
    out->info = (FrameInfo){.name = text, .module = GENERATED_MODULE, .flags = FRAME_VM};
}

static void spell_method(const char *name, const char *tier, Spelling *out)
{
    out->info = (FrameInfo){.name = name, .tier = tier, .kind = FRAME_METHOD};
}

/* "$module:function/2", whose first bytes are "$module:function/2-CodeInfoPrologue". */
static void spell_erlang(char *text, Spelling *out)
{
    cut_suffix(text, "-CodeInfoPrologue");
    spell_method(text, NULL, out);
}

/* "JIT$Class::method" */
static void spell_php_function(char *text, Spelling *out)
{
    spell_method(text, "function", out);
}

/* "TRACE-3$Class::method$line": a trace is named after the function in which it starts. */
static void spell_php_trace(char *text, Spelling *out)
{
    char *first = strchr(text, '$'), *last = strrchr(text, '$');
    if (first == last)
        return;
    *last = '\0';
    spell_method(first + 1, "tracing", out);
}

/* "JSC-DFG: name#hash", or "JSC-InlineCache: what". Only the hash tells nameless functions apart. */
static void spell_javascriptcore(char *text, Spelling *out)
{
    static const char *const tiers[][2] = {{"Baseline: ", "baseline"}, {"DFG: ", "dfg"}, {"FTL: ", "ftl"}};
    for (size_t i = 0; i < G_N_ELEMENTS(tiers); i++) {
        if (!skip_prefix(&text, tiers[i][0]))
            continue;
        char *hash = strrchr(text, '#');
        if (hash == text)
            text = out->built = g_strconcat(ANONYMOUS, hash, NULL);
        else if (hash)
            *hash = '\0';
        spell_method(text, tiers[i][1], out);
        return;
    }
    spell_machinery(text, out);
    if (g_str_has_prefix(text, "Yarr") || g_str_has_prefix(text, "Wasm"))
        out->info.flags = 0;
}

/* "stub Kind<Detail>", or "stub<12> Kind<Detail>" */
static void spell_dotnet_stub(char *text, Spelling *out)
{
    char *space = strchr(text, ' ');
    spell_machinery(space ? space + 1 : text, out);
}

static void append_without_type_arguments(GString *name, const char *text)
{
    for (int depth = 0; *text; text++) {
        depth += *text == '[';
        if (depth == 0)
            g_string_append_c(name, *text);
        depth -= *text == ']' && depth > 0;
    }
}

/* "instance void [Assembly] Space.List`1[System.Int32]::Add(!0)[OptimizedTier1]" */
static void spell_dotnet_method(char *text, Spelling *out)
{
    char *colons = strstr(text, "::"), *parameters = colons ? strchr(colons, '(') : NULL;
    char *type = parameters ? g_strrstr_len(text, colons - text, "] ") : NULL;
    char *assembly = type ? g_strrstr_len(text, type - text, " [") : NULL;
    if (!assembly)
        return;
    *type = *colons = *parameters = '\0';
    GString *name = g_string_new(NULL);
    append_without_type_arguments(name, type + strlen("] "));
    append_without_type_arguments(g_string_append_c(name, '.'), colons + strlen("::"));
    char *tier = g_strrstr(parameters + 1, ")[");
    tier = tier && cut_suffix(tier, "]") ? tier + strlen(")[") : NULL;
    spell_method(out->built = g_string_free(name, false), tier, out);
    out->info.module = assembly + strlen(" [");
}

/* "int java.lang.String.indexOf(int, int)", from jcmd. */
static void spell_java_method(char *text, Spelling *out)
{
    char *space = strchr(text, ' '), *parameters = strchr(text, '(');
    if (!space || parameters < space || !g_str_has_suffix(text, ")") ||
        space + 1 + strcspn(space + 1, " :") < parameters || !memchr(space, '.', parameters - space))
        return;
    *parameters = '\0';
    spell_method(space + 1, NULL, out);
}

/* The first row that has the prefix and fills in a name wins. V8's functions come first. */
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
    {"RegExp:", spell_v8_regexp},
    {"RegExp.> src: '", spell_v8_quoted_regexp},
    {"RegExp.< src: '", spell_v8_quoted_regexp},
    {"py::", spell_python},
    {"[JIT] ", spell_ruby},
    {"$global::", spell_machinery},
    {"$", spell_erlang},
    {"JIT$$", spell_machinery},
    {"JIT$", spell_php_function},
    {"TRACE-", spell_php_trace},
    {"JSC-", spell_javascriptcore},
    {"stub ", spell_machinery},
    {"stub<", spell_dotnet_stub},
    {"", spell_dotnet_method},
    {"", spell_java_method},
};

bool jit_is_bytecode(uint64_t start, uint64_t size, const char *name)
{
    if (start % V8_CODE_ALIGNMENT == 0 && size >= V8_SMALLEST_ENTRY)
        return false;
    for (size_t i = 0; dialects[i].spell == spell_v8_function; i++)
        if (name[0] == dialects[i].prefix[0] &&
            strncmp(name, dialects[i].prefix, strlen(dialects[i].prefix)) == 0)
            return name[strlen(dialects[i].prefix)] == '~';
    return false;
}

Frame *jit_name_to_frame(FrameTable *frames, char *name)
{
    cut_suffix(name, "\r");
    Spelling spelling = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(dialects) && !spelling.info.name; i++)
        if (g_str_has_prefix(name, dialects[i].prefix))
            dialects[i].spell(name + strlen(dialects[i].prefix), &spelling);
    if (!spelling.info.name)
        spelling.info = (FrameInfo){.name = name, .module = GENERATED_MODULE};
    if (!*spelling.info.name)
        spelling.info.name = ANONYMOUS;
    Frame *frame = frame_table_intern(frames, &spelling.info);
    g_free(spelling.built);
    return frame;
}
