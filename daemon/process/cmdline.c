#include "daemon/process/cmdline.h"

#include <glib.h>
#include <string.h>

/* What a word of a command line means for the words after it. */
typedef enum {
    OPTION_FLAG,
    OPTION_UNKNOWN, /* may or may not take the next word */
    OPTION_VALUE,   /* takes a value */
    OPTION_SCRIPT,  /* its value is the script */
    OPTION_CODE,    /* there is no script */
} OptionKind;

/* Lists of patterns, separated by spaces. One * stands for any text, a final ? for one character. */
typedef struct {
    const char *programs; /* without a version suffix */
    const char *flags;
    const char *values;
    const char *scripts;
    const char *code;
    const char *extensions; /* if set, only such a word is a script */
    bool clusters;          /* -ab means -a -b, and -aVALUE means -a VALUE */
} Interpreter;

static const Interpreter interpreters[] = {
    {.programs = "node nodejs",
     .values = "-r -C --require --import --loader --experimental-loader --conditions --title --allow-fs-* "
               "--env-file* --disable-proto --disable-warning --redirect-warnings --openssl-config "
               "--snapshot-blob --tls-keylog --test-reporter* --*-dir --*-directory --*-file --*-filename "
               "--*-name --*-path --*-pattern --*-port --*-signal --*-size --*-type --*-order --*-interval "
               "--*-categories --*-list --unhandled-rejections --heapsnapshot-near-heap-limit",
     .code = "- -e -p -pe -i --eval --print --interactive --run"},
    {.programs = "python pypy",
     .flags = "-?",
     .values = "-W -X --check-hash-based-pycs",
     .scripts = "-m",
     .code = "- -c",
     .clusters = true},
    {.programs = "java",
     .flags = "-D* -X* -agent* -javaagent:* -ea* -da* -server -verbose* --enable-preview",
     .values = "-cp -classpath -p --class-path --*module-path --add-* --limit-modules --patch-module "
               "--enable-native-access --source",
     .scripts = "-jar -m --module",
     .code = "@*"}, /* an argument file may hold the class, and then the next word is the class's own */
    {.programs = "ruby",
     .flags = "-? --yjit* --jit",
     .values = "-I -r -C -E",
     .code = "- -e",
     .clusters = true},
    {.programs = "perl", .flags = "-?", .values = "-I -M -m", .code = "- -e -E", .clusters = true},
    {.programs = "php",
     .flags = "-?",
     .values = "-c -d -z -t",
     .scripts = "-f -F",
     .code = "-- -r -a -B -R -E -S",
     .clusters = true},
    {.programs = "sh bash dash ksh zsh",
     .flags = "-? +? --login --posix --norc --noprofile",
     .values = "-o +o -O +O --rcfile --init-file",
     .code = "-c -s",
     .clusters = true},
    {.programs = "deno bun",
     .flags = "run serve",
     .values = "-r --preload --require --import",
     .code = "- -e -p --eval --print",
     .extensions = "*.js *.mjs *.cjs *.jsx *.ts *.mts *.cts *.tsx"},
    {.programs = "dotnet", .flags = "exec", .values = "--depsfile --runtimeconfig", .extensions = "*.dll"},
};

/* Does a pattern of `list` match the first `length` bytes of `word`? */
static bool listed(const char *list, const char *word, size_t length)
{
    while (list && *list) {
        size_t size = strcspn(list, " ");
        const char *star = memchr(list, '*', size);
        size_t head = star ? (size_t)(star - list) : size - (list[size - 1] == '?');
        size_t tail = star ? size - head - 1 : 0;
        if ((star ? length >= head + tail : length == size) && memcmp(word, list, head) == 0 &&
            memcmp(word + length - tail, list + size - tail, tail) == 0)
            return true;
        list += size + (list[size] == ' ');
    }
    return false;
}

static const Interpreter *interpreter_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    size_t length = strcspn(name, "0123456789"); /* python3.13t is python */
    for (size_t i = 0; i < G_N_ELEMENTS(interpreters); i++)
        if (listed(interpreters[i].programs, name, length))
            return &interpreters[i];
    return NULL;
}

static OptionKind option_kind(const Interpreter *interpreter, const char *option, size_t length)
{
    if (listed(interpreter->code, option, length))
        return OPTION_CODE;
    if (listed(interpreter->scripts, option, length))
        return OPTION_SCRIPT;
    if (length > strlen("--no-") && g_str_has_prefix(option, "--no-"))
        return OPTION_FLAG;
    if (listed(interpreter->values, option, length))
        return OPTION_VALUE;
    return listed(interpreter->flags, option, length) ? OPTION_FLAG : OPTION_UNKNOWN;
}

/* Sets `value` if the word itself holds one. */
static OptionKind read_option(const Interpreter *interpreter, const char *word, const char **value)
{
    *value = NULL;
    if (interpreter->clusters && word[0] == '-' && word[1] && word[1] != '-') {
        OptionKind kind = OPTION_FLAG;
        while (kind == OPTION_FLAG && *++word)
            kind = option_kind(interpreter, (char[]){'-', *word}, 2);
        if (*word && word[1])
            *value = word + 1;
        return kind;
    }
    size_t length = strcspn(word, "=");
    if (word[length])
        *value = word + length + 1;
    return option_kind(interpreter, word, length);
}

/* `doubtful`: the word may be an unknown option's value. */
static const char *as_script(const Interpreter *interpreter, const char *word, bool doubtful)
{
    if (!word || !*word || strpbrk(word, "\n=") || strstr(word, "://"))
        return NULL;
    if (interpreter->extensions)
        return listed(interpreter->extensions, word, strlen(word)) ? word : NULL;
    return !doubtful || (strpbrk(word, "./") && !strchr(word, ':')) ? word : NULL;
}

/* NULL at the end, and for a word that was cut short. */
static const char *next_word(const char *word, const char *end)
{
    word += strlen(word) + 1;
    return word < end && word + strlen(word) < end ? word : NULL;
}

bool cmdline_has_script(const char *executable)
{
    return interpreter_of(executable) != NULL;
}

const char *cmdline_find_script(const char *cmdline, size_t size)
{
    const char *end = cmdline + size;
    const Interpreter *interpreter = interpreter_of(cmdline);
    bool doubtful = false;
    for (const char *word = cmdline; interpreter && word && (word = next_word(word, end));) {
        const char *value = NULL;
        OptionKind kind = read_option(interpreter, word, &value);
        if (kind == OPTION_CODE)
            return NULL;
        if (kind == OPTION_SCRIPT)
            return as_script(interpreter, value ? value : next_word(word, end), false);
        if (strcmp(word, "--") == 0)
            return as_script(interpreter, next_word(word, end), false);
        if (kind == OPTION_UNKNOWN && word[0] != '-')
            return as_script(interpreter, word, doubtful);
        if (kind == OPTION_VALUE && !value)
            word = next_word(word, end);
        doubtful = kind == OPTION_UNKNOWN && !value;
    }
    return NULL;
}
