#include "daemon/profiler/code_heat.h"

#include "daemon/model/clock.h"
#include "daemon/profiler/instruction.h"
#include "proto/query.h"

#include <string.h>

#define MAX_PIECES 64
#define MAX_PIECE_BYTES (256 << 10)
#define MAX_BYTES (512 << 10)
#define MAX_PLACES 8192
#define MAX_HITS 32768
/* Describing holds up sampling, so a large piece takes several samples' turns. */
#define TURN_NS (5 * CLOCK_MILLISECOND)
#define ALL_TURNS_NS (2 * CLOCK_SECOND)

typedef struct {
    uint32_t offset;
    StackId place;
} Range;

typedef struct {
    StackId place;
    uint32_t self, total;
} Hit;

/* One compilation that holds the function, as a whole or inlined. */
typedef struct {
    RuntimeCode code;
    uint64_t bias;
    GBytes *bytes;      /* NULL until a sample lands in it */
    uint32_t described; /* so many bytes are covered by `ranges` and `targets` */
    bool has_lines;
    GArray *ranges;
    json_t *targets;  /* offset in decimal -> name */
    GHashTable *hits; /* offset -> Hit */
    uint64_t samples;
} Piece;

struct CodeHeat {
    pid_t pid;
    Query query;
    Profile *places; /* chains of inlined functions, as stacks */
    GPtrArray *pieces;
    size_t bytes, hits;
    uint64_t spent_ns;
    uint64_t samples, gone, past_limit;
};

static void piece_free(void *data)
{
    Piece *piece = data;
    g_bytes_unref(piece->bytes);
    g_array_unref(piece->ranges);
    json_decref(piece->targets);
    g_hash_table_unref(piece->hits);
    g_free(piece);
}

CodeHeat *code_heat_new(pid_t pid, const char *focus)
{
    CodeHeat *heat = g_new0(CodeHeat, 1);
    heat->pid = pid;
    heat->query.focus = g_strdup(focus);
    heat->places = profile_new();
    heat->pieces = g_ptr_array_new_with_free_func(piece_free);
    return heat;
}

void code_heat_free(CodeHeat *heat)
{
    if (!heat)
        return;
    g_ptr_array_unref(heat->pieces);
    profile_free(heat->places);
    g_free(heat->query.focus);
    g_free(heat);
}

static bool holds_focus(const CodeHeat *heat, Frame *const *frames, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (query_focuses_on(&heat->query, &frames[i]->info))
            return true;
    return false;
}

static StackId intern_place(CodeHeat *heat, const CodeChain *chain)
{
    StackId place = STACK_ROOT;
    if (heat->places->stacks.count + chain->count > MAX_PLACES)
        return place;
    for (uint32_t i = chain->count; i-- > 0;)
        place =
            profile_push(heat->places, place, profile_intern_frame(heat->places, &chain->frames[i]->info));
    return place;
}

/* NULL past the limits. */
static Piece *piece_at(CodeHeat *heat, const CodeLocation *location)
{
    for (guint i = 0; i < heat->pieces->len; i++) {
        Piece *piece = heat->pieces->pdata[i];
        if (memcmp(&piece->code, &location->code, sizeof piece->code) == 0)
            return piece;
    }
    uint64_t size = location->code.extent.size;
    if (heat->pieces->len == MAX_PIECES || size > MAX_PIECE_BYTES || heat->bytes + size > MAX_BYTES)
        return NULL;
    Piece *piece = g_new(Piece, 1);
    *piece = (Piece){.code = location->code,
                     .bias = location->bias,
                     .ranges = g_array_new(false, false, sizeof(Range)),
                     .targets = json_object(),
                     .hits = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    g_ptr_array_add(heat->pieces, piece);
    heat->bytes += size;
    return piece;
}

static void describe_instruction(CodeHeat *heat, Piece *piece, const CodeSite *site)
{
    Extent extent = piece->code.extent;
    uint32_t offset = piece->described;
    const uint8_t *bytes = g_bytes_get_data(piece->bytes, NULL);
    Instruction instruction =
        instruction_decode(bytes + offset, extent.size - offset, extent.address + offset);
    piece->described += instruction.size;

    bool leaves = instruction.target && !extent_holds(extent, instruction.target);
    const char *target = leaves ? code_site_name_target(site, instruction.target) : NULL;
    g_autofree char *key = target ? g_strdup_printf("%u", offset) : NULL;
    if (target)
        json_object_set_new(piece->targets, key, json_string(target));
    if (!piece->has_lines)
        return;

    struct walk_frame at = *site->frame;
    at.pc = extent.address + offset;
    at.flags |= WALK_FRAME_EXACT;
    CodeChain chain;
    code_site_name(site, &at, &chain);
    Range range = {offset, intern_place(heat, &chain)};
    if (!piece->ranges->len ||
        g_array_index(piece->ranges, Range, piece->ranges->len - 1).place != range.place)
        g_array_append_val(piece->ranges, range);
}

static void describe_more(CodeHeat *heat, Piece *piece, const CodeSite *site, const CodeChain *sampled)
{
    /* DWARF is read in the background, so lines may start to come in the middle of a recording. */
    if (!piece->has_lines && sampled->frames[0]->info.line) {
        piece->has_lines = true;
        piece->described = 0;
    }
    uint64_t start_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID), turn_ns = 0;
    while (piece->described < piece->code.extent.size && turn_ns < TURN_NS && heat->spent_ns < ALL_TURNS_NS) {
        describe_instruction(heat, piece, site);
        turn_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    }
    heat->spent_ns += turn_ns;
}

static Hit *hit_at(CodeHeat *heat, Piece *piece, uint64_t address)
{
    gpointer key = GSIZE_TO_POINTER(address - piece->code.extent.address);
    Hit *hit = g_hash_table_lookup(piece->hits, key);
    if (!hit && heat->hits < MAX_HITS) {
        hit = g_new0(Hit, 1);
        g_hash_table_insert(piece->hits, key, hit);
        heat->hits++;
    }
    return hit;
}

static void count(CodeHeat *heat, const CodeSite *site, const CodeChain *chain, bool in_kernel)
{
    CodeLocation location;
    if (!code_site_locate(site, &location)) {
        heat->gone++;
        return;
    }
    Piece *piece = piece_at(heat, &location);
    Hit *hit = piece ? hit_at(heat, piece, trace_address(site->frame)) : NULL;
    if (!hit) {
        heat->past_limit++;
        return;
    }
    /* A return address is only a word on the stack: it takes the processor's own word to release code. */
    bool landed = site->frame == site->trace->frames && site->frame->pc == site->trace->top->pc;
    if (landed && !piece->bytes && !(piece->bytes = code_site_copy(site, &location))) {
        heat->gone++;
        return;
    }
    hit->place = intern_place(heat, chain);
    hit->self += landed && !in_kernel;
    hit->total++;
    piece->samples++;
    if (piece->bytes)
        describe_more(heat, piece, site, chain);
}

void code_heat_add(CodeHeat *heat, CodeSite site, NamedStack stack)
{
    if (site.subject->process->pid != heat->pid || !holds_focus(heat, stack.frames, stack.depth))
        return;
    heat->samples++;
    /* In a recursion, the innermost call gets the sample. */
    for (uint32_t i = 0; i < site.trace->depth; i++) {
        CodeChain chain;
        site.frame = &site.trace->frames[i];
        code_site_name(&site, site.frame, &chain);
        if (holds_focus(heat, chain.frames, chain.count)) {
            count(heat, &site, &chain, stack.frames[0]->info.kind == FRAME_KERNEL);
            return;
        }
    }
}

static json_t *place_json(const Profile *places, StackId place)
{
    const FrameInfo *frame = profile_leaf(places, place);
    return json_pack("{sI ss ss* ss* ss* sI sI si si}", "caller",
                     (json_int_t)profile_stack(places, place)->parent, "name", frame->name, "file",
                     frame->file, "module", frame->module, "tier", frame->tier, "start_line",
                     (json_int_t)frame->start_line, "line", (json_int_t)frame->line, "kind", frame->kind,
                     "flags", frame->flags);
}

static json_t *piece_json(const Piece *piece)
{
    json_t *ranges = json_array(), *hits = json_array();
    for (guint i = 0; i < piece->ranges->len; i++) {
        Range range = g_array_index(piece->ranges, Range, i);
        json_array_append_new(ranges, json_pack("[ii]", range.offset, range.place));
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, piece->hits);
    for (gpointer offset, value; g_hash_table_iter_next(&iterator, &offset, &value);) {
        const Hit *hit = value;
        json_array_append_new(hits, json_pack("[iiII]", GPOINTER_TO_INT(offset), hit->place,
                                              (json_int_t)hit->self, (json_int_t)hit->total));
    }
    g_autofree char *bytes = g_base64_encode(g_bytes_get_data(piece->bytes, NULL), piece->code.extent.size);
    return json_pack("{sI ss sI si so so sO}", "address",
                     (json_int_t)(piece->code.extent.address - piece->bias), "bytes", bytes, "samples",
                     (json_int_t)piece->samples, "described", piece->described, "ranges", ranges, "hits",
                     hits, "targets", piece->targets);
}

json_t *code_heat_report(const CodeHeat *heat)
{
    json_t *places = json_array(), *pieces = json_array();
    uint64_t only_calls = 0;
    for (StackId place = STACK_ROOT + 1; place < heat->places->stacks.count; place++)
        json_array_append_new(places, place_json(heat->places, place));
    for (guint i = 0; i < heat->pieces->len; i++) {
        const Piece *piece = heat->pieces->pdata[i];
        if (piece->bytes)
            json_array_append_new(pieces, piece_json(piece));
        else
            only_calls += piece->samples;
    }
    return json_pack("{sI sI sI sI so so}", "samples", (json_int_t)heat->samples, "gone",
                     (json_int_t)heat->gone, "past_limit", (json_int_t)heat->past_limit, "only_calls",
                     (json_int_t)only_calls, "places", places, "code", pieces);
}
