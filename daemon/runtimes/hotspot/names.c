/* Memory is read after the sample was taken, and may hold something else by then. An nmethod proves itself by
 * its compile id. A Method has no id, so it is trusted only if no class has been unloaded since the sample,
 * or if it belongs to an nmethod that is still there. To be what it was before the sample is no proof: a
 * class that is loaded again may get its old address back, with another there in between. */
#include "daemon/runtimes/hotspot/names.h"

#include "daemon/runtimes/hotspot/method.h"
#include "daemon/runtimes/hotspot/nmethod.h"

#define METHODS_BUDGET (1536 * 1024)
#define NMETHODS_BUDGET (2048 * 1024)
#define MAX_INLINED 128

/* In a site's key, beside the tags of a note. */
#define KEY_INTERRUPTED (1ull << 63)

void java_names_init(JavaNames *names, const Jvm *jvm)
{
    names->jvm = jvm;
    stubs_init(&names->stubs);
    sites_init(&names->sites);
    shelf_init(&names->methods, METHODS_BUDGET, java_method_free);
    shelf_init(&names->nmethods, NMETHODS_BUDGET, g_free);
}

void java_names_clear(JavaNames *names)
{
    stubs_clear(&names->stubs);
    sites_clear(&names->sites);
    shelf_clear(&names->methods);
    shelf_clear(&names->nmethods);
}

static unsigned note_tag(const struct walk_note *note)
{
    return note->word[0] >> HOTSPOT_TAG_SHIFT;
}

static uint64_t note_address(const struct walk_note *note)
{
    return note->word[0] & HOTSPOT_ADDRESS_MASK;
}

static Frame *unknown_frame(const JavaNames *names)
{
    return frame_table_intern(names->jvm->frames,
                              &(FrameInfo){.name = FRAME_NAME_UNKNOWN, .kind = FRAME_MARKER});
}

static void push_frames(Namer *namer, Frame *const *frames, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        namer->push(namer, frames[i]);
}

static bool push_known(const JavaNames *names, SiteKey key, Namer *namer)
{
    const Site *site = sites_find(&names->sites, key);
    if (site)
        push_frames(namer, site_frames(site), site->count);
    return site != NULL;
}

static JavaMethod *read_method(JavaNames *names, uint64_t address, uint32_t epoch, const Nmethod *owner)
{
    JavaMethod *method = java_method_read(names->jvm, address);
    if (!method)
        return NULL;
    if (jvm_epoch(names->jvm) != epoch && !(owner && nmethod_is_alive(names->jvm, owner))) {
        java_method_free(method);
        return NULL;
    }
    method->epoch = epoch;
    shelf_add(&names->methods, &method->item);
    return method;
}

static bool holds_bytecode(const Jvm *jvm, const JavaMethod *method, uint64_t pointer)
{
    return !pointer || !method->code_size || java_method_index(jvm, method, pointer) != JAVA_NO_BYTECODE;
}

static Frame *interpreted_frame(JavaNames *names, const struct walk_note *note)
{
    const Jvm *jvm = names->jvm;
    uint64_t saved = note->word[1] & HOTSPOT_ADDRESS_MASK;
    const JavaMethod *method = shelf_find(&names->methods, note_address(note));
    /* Redefining a class frees methods too, without unloading anything. */
    if (!method || method->epoch != note->small || !holds_bytecode(jvm, method, saved))
        method = read_method(names, note_address(note), note->small, NULL);
    if (!method || !holds_bytecode(jvm, method, saved))
        return NULL;
    uint32_t index = java_method_index(jvm, method, saved + (int16_t)(note->word[1] >> HOTSPOT_TAG_SHIFT));
    if (index == JAVA_NO_BYTECODE)
        index = java_method_index(jvm, method, saved);
    return java_method_frame(jvm, method, index, method->code_size ? "interpreter" : "native", 0);
}

static void push_interpreted(JavaNames *names, const struct walk_note *note, Namer *namer)
{
    SiteKey key = {{note->word[0], note->word[1]}, note->small};
    if (push_known(names, key, namer))
        return;
    Frame *frame = interpreted_frame(names, note);
    if (frame)
        sites_add(&names->sites, key, &frame, 1);
    namer->push(namer, frame ? frame : unknown_frame(names));
}

/* A compiled frame that is being named. */
typedef struct {
    Nmethod *nmethod;
    uint32_t epoch;
    unsigned flags;
} Place;

static Frame *scope_frame(JavaNames *names, const Place *place, const NmethodScope *scope)
{
    NmethodMethod *wanted = &place->nmethod->methods[scope->method];
    const JavaMethod *method = shelf_find(&names->methods, wanted->address);
    if (!method || method->epoch != place->epoch ||
        !(wanted->checked || java_method_is_in_place(names->jvm, method)))
        method = read_method(names, wanted->address, place->epoch, place->nmethod);
    if (!method)
        return NULL;
    wanted->checked = true;
    return java_method_frame(names->jvm, method,
                             scope->index == NMETHOD_AT_ENTRY ? JAVA_NO_BYTECODE : scope->index,
                             place->nmethod->tier, place->flags | (scope->caller ? FRAME_INLINED : 0));
}

static void push_scopes(JavaNames *names, const Place *place, uint32_t index, SiteKey key, Namer *namer)
{
    Frame *frames[MAX_INLINED];
    uint32_t count = 0;
    bool named = true;
    do {
        const NmethodScope *scope = &place->nmethod->scopes[index];
        Frame *frame = scope_frame(names, place, scope);
        named = named && frame;
        frames[count++] = frame ? frame : unknown_frame(names);
        index = scope->caller;
    } while (index && count < MAX_INLINED);
    if (named)
        sites_add(&names->sites, key, frames, count);
    push_frames(namer, frames, count);
}

static Nmethod *find_nmethod(JavaNames *names, uint64_t address, uint32_t compile_id)
{
    Nmethod *nmethod = shelf_find(&names->nmethods, compile_id);
    if (nmethod && nmethod->address == address)
        return nmethod;
    nmethod = nmethod_read(names->jvm, address, compile_id);
    if (nmethod)
        shelf_add(&names->nmethods, &nmethod->item);
    return nmethod;
}

/* By default the compilers describe only safepoints, which include the calls to Java methods. Code in between
 * is charged to a near one. A call to a stub, which would show under that method whether or not it made the
 * call, goes to the one that is running both before and after. */
static uint32_t approximate_scope(const Nmethod *nmethod, const NmethodPoint *point, bool interrupted)
{
    if (!point)
        return 0;
    return interrupted ? point->scope : nmethod_scope_before(nmethod, point);
}

static void push_compiled(JavaNames *names, const struct walk_note *note, bool interrupted, Namer *namer)
{
    SiteKey key = {{note->word[0], note->word[1]}, 0};
    if (!interrupted && push_known(names, key, namer))
        return;
    uint32_t offset = note->word[1], compile_id = note->word[1] >> 32;
    Nmethod *nmethod = find_nmethod(names, note_address(note), compile_id);
    if (!nmethod) {
        namer->push(namer, unknown_frame(names));
        return;
    }
    const NmethodPoint *point = NULL;
    if (!(note_tag(note) & HOTSPOT_EDGE))
        point = interrupted ? nmethod_point_near(names->jvm, nmethod, offset)
                            : nmethod_point_from(nmethod, offset);
    if (interrupted) {
        /* All the code up to a point shares a site. */
        key = (SiteKey){
            {note->word[0] | KEY_INTERRUPTED, note->word[1] - offset + (point ? point->offset : 0)}, 0};
        if (push_known(names, key, namer))
            return;
    }
    bool is_exact = point && (names->jvm->describes_all_code || (!interrupted && point->offset == offset));
    Place place = {nmethod, note->small, is_exact || !nmethod->point_count ? 0 : FRAME_APPROXIMATE};
    push_scopes(names, &place, is_exact ? point->scope : approximate_scope(nmethod, point, interrupted), key,
                namer);
}

static Frame *stub_frame(JavaNames *names, const Stub *stub, uint64_t blob_name)
{
    SiteKey key = {{stub ? stub->start : 0, stub ? stub->name : blob_name}, 0};
    const Site *site = sites_find(&names->sites, key);
    if (site)
        return site_frames(site)[0];
    Frame *frame = stubs_frame(names->jvm, key.word[0], key.word[1], !stub);
    if (!frame)
        return unknown_frame(names);
    sites_add(&names->sites, key, &frame, 1);
    return frame;
}

/* `blob_name` is 0 for code that only the list can name. */
static void push_stub(JavaNames *names, uint64_t pc, uint64_t blob_name, Namer *namer)
{
    const Stub *stub = stubs_find(&names->stubs, pc);
    if (!stub && !blob_name)
        return;
    Frame *frame = stub_frame(names, stub, blob_name);
    /* The compilers' stubs are written while the program is already running. */
    if (!stub && !(frame->info.flags & FRAME_VM) && stubs_update(&names->stubs, names->jvm))
        frame = stub_frame(names, stubs_find(&names->stubs, pc), blob_name);
    namer->push(namer, frame);
}

/* `frame` is NULL for a note of a frozen frame. */
static void push_note(JavaNames *names, const struct walk_note *note, const struct walk_frame *frame,
                      Namer *namer)
{
    bool interrupted = frame && frame->flags & WALK_FRAME_EXACT;
    switch (note_tag(note) & HOTSPOT_KIND_MASK) {
    case HOTSPOT_INTERPRETED:
        if (interrupted)
            push_stub(names, frame->pc, 0, namer);
        push_interpreted(names, note, namer);
        break;
    case HOTSPOT_COMPILED:
        push_compiled(names, note, interrupted, namer);
        break;
    default:
        push_stub(names, frame ? frame->pc : 0, note->word[1], namer);
    }
}

void java_names_push_stack(JavaNames *names, const Trace *trace, Namer *namer)
{
    const struct hotspot_description *description = &names->jvm->description;
    const struct walk_note *note = trace->notes, *end = note + trace->note_count;
    if (note < end && note_tag(note) == HOTSPOT_EPOCH)
        note++;
    for (const struct walk_note *next = note; next < end; next++)
        __builtin_prefetch(sites_slot(&names->sites, (SiteKey){{next->word[0], next->word[1]}, 0}));
    for (const struct walk_frame *frame = trace->frames; frame < trace->frames + trace->depth; frame++) {
        if (frame->pc < description->code_start || frame->pc >= description->code_end) {
            namer->push_machine(namer, frame);
            continue;
        }
        if (note == end || note->at != frame->sp) {
            /* Either the walk ended here, or it went on by frame pointers, which Java frames do not keep. */
            push_stub(names, frame->pc, 0, namer);
            namer->truncate(namer);
            return;
        }
        push_note(names, note++, frame, namer);
        while (note < end && note_tag(note) & HOTSPOT_FROZEN)
            push_note(names, note++, NULL, namer);
    }
}
