#include "daemon/symbols/demangle.h"

#include "daemon/model/frames.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

/* libiberty refuses longer C++ symbols. Parameters come last, so the name is mostly within this part. */
#define MAX_MANGLED (DEMANGLE_RECURSION_LIMIT / 2)

static const char *const clone_marks[] = {"cold",     "isra",       "part",   "constprop",
                                          "lto_priv", "localalias", "__uniq", "specialized",
                                          "llvm",     "warm",       "__part"};

static bool starts_clone_suffix(const char *text)
{
    for (size_t i = 0; i < G_N_ELEMENTS(clone_marks); i++) {
        size_t length = strlen(clone_marks[i]);
        if (strncmp(text, clone_marks[i], length) == 0 && (text[length] == '\0' || text[length] == '.'))
            return true;
    }
    return false;
}

void demangle_drop_clone_suffix(char *symbol)
{
    for (char *dot = strchr(symbol, '.'); dot; dot = strchr(dot + 1, '.')) {
        /* Rust writes "::" as "..". */
        if (dot > symbol && dot[-1] != '.' && starts_clone_suffix(dot + 1)) {
            *dot = '\0';
            return;
        }
    }
}

typedef struct {
    GString *text;
    jmp_buf full;
} Output;

/* Back-references let a short symbol spell an endless name, and the demanglers have no way to stop. */
static void append(const char *piece, size_t length, void *context)
{
    Output *output = context;
    g_string_append_len(output->text, piece, length);
    if (output->text->len >= FRAME_MAX_TEXT)
        longjmp(output->full, 1);
}

typedef int (*Demangler)(const char *symbol, int options, demangle_callbackref callback, void *context);

static bool run(Demangler demangler, const char *symbol, GString *text)
{
    Output output = {.text = g_string_truncate(text, 0)};
    if (setjmp(output.full))
        return true;
    return demangler(symbol, DMGL_NO_OPTS, append, &output);
}

char *demangle(const char *symbol)
{
    g_autofree char *plain = g_strdup(symbol);
    demangle_drop_clone_suffix(plain);
    if (!g_str_has_prefix(plain, "_Z") && !g_str_has_prefix(plain, "_R"))
        return g_steal_pointer(&plain);

    /* Rust's older symbols are valid C++ ones too, so Rust goes first. */
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *head = g_strndup(plain, MAX_MANGLED);
    if (run(rust_demangle_callback, plain, text) || run(cplus_demangle_v3_callback, head, text))
        return g_string_free(g_steal_pointer(&text), false);
    return g_steal_pointer(&plain);
}
