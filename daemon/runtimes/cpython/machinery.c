#include "daemon/runtimes/cpython/machinery.h"

#include <string.h>

/* More functions than an interpreter has; stripped ones may be named by many addresses. */
#define MAX_KNOWN 16384

typedef struct {
    Role role;
    Frame *hidden; /* made when first needed */
} Known;

struct Machinery {
    FrameTable *frames;
    char *module;      /* interned, as a frame's is */
    GHashTable *known; /* Frame -> Known */
    Frame *trampoline;
};

/* The first row that matches counts. A name is matched without its leading underscores, and without a
 * compiler's suffix such as ".cold". */
static const struct {
    Role role;
    const char *patterns;
} rows[] = {
    {ROLE_EVAL_LOOP, "PyEval_EvalFrameDefault"},
    {ROLE_CALL, "PyEval_Vector PyEval_EvalFrame* PyEval_EvalCode* PyEvalFrame* TAIL_CALL_* PyJIT* "
                "*vectorcall* *Vectorcall* Py*Call* py_trampoline_evaluator cfunction_call type_call slot_* "
                "wrap_* wrapperdescr_* wrapper_call call_attribute call_method object_vacall callmethod "
                "gen_send* gen_iternext gen_throw* gen_close* PyGen_am_send PyIter_Send async_gen_asend_* "
                "property_descr_*"},
    {ROLE_LIBRARY, "PyImport_* PyRun_* PyAST_* PyParser_* PyPegen_* PyMarshal_* Py_Compile* Py_Finalize* "
                   "PyUnicode_Join* PyUnicode_Split* PyUnicode_Replace PyList_Sort *_impl"},
    {ROLE_PRIMITIVE,
     "Py* *_dealloc *_alloc *_getattro *_setattro *_subscript *_richcompare *_hash *_contains "
     "*_length *_item *_concat *_get *_lookup* *iter_next* *_iter range_* long_* float_* x_* "
     "l_* k_mul binary_* ternary_op object_* pymalloc_* mi_* dict_merge dictresize insertdict* "
     "insert_* find_* list_resize unicode_eq initialize_locals *_frame *frame_* make_gen "
     "*specialize* take_gil drop_gil"},
};

static Role role_of_name(const char *symbol)
{
    symbol += strspn(symbol, "_");
    g_autofree char *name = g_strndup(symbol, strcspn(symbol, ". "));
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_auto(GStrv) patterns = g_strsplit(rows[i].patterns, " ", -1);
        for (char **pattern = patterns; *pattern; pattern++)
            if (g_pattern_match_simple(*pattern, name))
                return rows[i].role;
    }
    return ROLE_LIBRARY;
}

static Role role_of(const Machinery *machinery, const FrameInfo *info)
{
    if (info->module != machinery->module || info->flags & FRAME_GC)
        return ROLE_LIBRARY;
    size_t length = strlen(machinery->module);
    if (strncmp(info->name, machinery->module, length) == 0 && info->name[length] == '+')
        return ROLE_UNNAMED;
    return role_of_name(info->name);
}

static void release_frame(gpointer frame)
{
    frame_unref(frame);
}

static void known_free(gpointer data)
{
    frame_unref(((Known *)data)->hidden);
    g_free(data);
}

Machinery *machinery_new(FrameTable *frames, const char *module)
{
    Machinery *machinery = g_new0(Machinery, 1);
    machinery->frames = frames;
    machinery->module = frame_text(module);
    machinery->known = g_hash_table_new_full(NULL, NULL, release_frame, known_free);
    FrameInfo trampoline = {.name = "[perf trampoline]", .kind = FRAME_NATIVE, .flags = FRAME_VM};
    machinery->trampoline = frame_ref(frame_table_intern(frames, &trampoline));
    return machinery;
}

void machinery_free(Machinery *machinery)
{
    if (!machinery)
        return;
    g_hash_table_unref(machinery->known);
    frame_unref(machinery->trampoline);
    g_ref_string_release(machinery->module);
    g_free(machinery);
}

static Known *learn(Machinery *machinery, Frame *frame)
{
    Known *known = g_hash_table_lookup(machinery->known, frame);
    if (known)
        return known;
    if (g_hash_table_size(machinery->known) >= MAX_KNOWN)
        g_hash_table_remove_all(machinery->known);
    known = g_new0(Known, 1);
    known->role = role_of(machinery, &frame->info);
    g_hash_table_insert(machinery->known, frame_ref(frame), known);
    return known;
}

Role machinery_role(Machinery *machinery, Frame *frame)
{
    return frame->info.module == machinery->module ? learn(machinery, frame)->role : ROLE_LIBRARY;
}

Frame *machinery_hidden(Machinery *machinery, Frame *frame)
{
    Known *known = learn(machinery, frame);
    if (!known->hidden) {
        FrameInfo info = frame->info;
        info.flags |= FRAME_VM;
        known->hidden = frame_ref(frame_table_intern_known(machinery->frames, &info));
    }
    return known->hidden;
}

Frame *machinery_trampoline(const Machinery *machinery)
{
    return machinery->trampoline;
}
