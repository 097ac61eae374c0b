#include "cli/annotate/assembly.h"

#include "cli/annotate/heat.h"
#include "cli/annotate/listing.h"
#include "cli/answer.h"
#include "cli/fields.h"

#include <inttypes.h>

typedef struct {
    Outline *outline;
    Disassembler *disassembler;
    GArray *stacks; /* the StackId of each place, in the outline's profile */
    double samples;
} Assembly;

/* What the report says of one byte of code. */
typedef struct {
    uint32_t place;
    uint32_t self, total;
    bool starts; /* an instruction is known to start here */
} Byte;

static uint64_t item(const json_t *row, size_t index)
{
    return json_integer_value(json_array_get(row, index));
}

static StackId stack_of(const Assembly *assembly, uint64_t place)
{
    return place < assembly->stacks->len ? g_array_index(assembly->stacks, StackId, place) : STACK_ROOT;
}

static json_t *place_json(Assembly *assembly, const json_t *place, Sources *sources)
{
    Profile *profile = assembly->outline->profile;
    const FrameInfo frame = {.name = field_text(place, "name") ?: FRAME_NAME_UNKNOWN,
                             .file = field_text(place, "file"),
                             .module = field_text(place, "module"),
                             .tier = field_text(place, "tier"),
                             .start_line = field_integer(place, "start_line"),
                             .line = field_integer(place, "line"),
                             .kind = MIN((uint8_t)field_integer(place, "kind"), FRAME_MARKER),
                             .flags = field_integer(place, "flags")};
    json_int_t caller = field_integer(place, "caller");
    StackId parent = stack_of(assembly, caller);
    StackId stack = profile_push(profile, parent, profile_intern_frame(profile, &frame));
    g_array_append_val(assembly->stacks, stack);

    const Line *line = outline_line(assembly->outline, stack);
    g_autofree char *text =
        frame.file ? source_text_line(sources_get(sources, frame.file, frame.kind)->text, frame.line) : NULL;
    return json_pack("{ss ss? sI ss? sb sI so}", "name", frame.name, "file", frame.file, "line",
                     (json_int_t)frame.line, "text", text, "approximate", frame.flags & FRAME_APPROXIMATE,
                     "line_id", (json_int_t)(line ? line->id : 0), "inlined_at",
                     parent == STACK_ROOT ? json_null() : json_integer(caller - 1));
}

static Byte *read_bytes(const json_t *piece, size_t size)
{
    Byte *bytes = g_new0(Byte, size + 1);
    const json_t *ranges = json_object_get(piece, "ranges"), *hits = json_object_get(piece, "hits");
    uint64_t end = MIN((uint64_t)field_integer(piece, "described"), size);
    for (size_t i = json_array_size(ranges); i-- > 0;) {
        uint64_t start = item(json_array_get(ranges, i), 0);
        bytes[MIN(start, size)].starts = true;
        while (end > start)
            bytes[--end].place = item(json_array_get(ranges, i), 1);
    }
    for (size_t i = 0; i < json_array_size(hits); i++) {
        const json_t *hit = json_array_get(hits, i);
        Byte *byte = &bytes[MIN(item(hit, 0), size)];
        byte->self = item(hit, 2);
        byte->total = item(hit, 3);
        byte->starts |= byte->self > 0;
        /* A runtime may know more of a call, or of a prologue, when it meets one on a stack. */
        byte->place = item(hit, 1) ?: byte->place;
    }
    return bytes;
}

static char *instruction_text(const json_t *piece, Decoded decoded, uint32_t offset, bool jumps_within)
{
    char key[sizeof "4294967295"];
    g_snprintf(key, sizeof key, "%u", offset);
    const char *target = field_text(json_object_get(piece, "targets"), key);
    if (jumps_within)
        return g_strdup_printf("%-7s +0x%" PRIx64, decoded.mnemonic,
                               decoded.target - (uint64_t)field_integer(piece, "address"));
    return g_strchomp(g_strdup_printf("%-7s %s", decoded.mnemonic, target ?: decoded.operands));
}

/* The sum of an instruction's bytes, with the place of the last one that was sampled. */
static Byte sum_bytes(const Byte *bytes, uint32_t size)
{
    Byte sum = bytes[0];
    for (const Byte *byte = bytes + 1; byte < bytes + size; byte++) {
        sum.total += byte->total;
        sum.place = byte->total ? byte->place : sum.place;
    }
    return sum;
}

static json_t *instruction_json(const Assembly *assembly, Byte sum, const uint8_t *code, uint32_t size,
                                uint32_t offset, const char *text)
{
    g_autoptr(GString) hex = g_string_new(NULL);
    for (uint32_t i = 0; i < size; i++)
        g_string_append_printf(hex, "%02x", code[offset + i]);
    json_t *row =
        json_pack("{si ss ss sI sI so}", "offset", offset, "bytes", hex->str, "text", text, "self",
                  (json_int_t)sum.self, "total", (json_int_t)sum.total, "place",
                  stack_of(assembly, sum.place) == STACK_ROOT ? json_null() : json_integer(sum.place - 1));
    double total = share_of(sum.total, assembly->samples);
    listing_add_shares(row, share_of(sum.self, assembly->samples), total, total);
    return row;
}

/* The function that was compiled: the outermost at any of its samples. */
static json_t *owner_json(const Assembly *assembly, const json_t *piece)
{
    const Profile *profile = assembly->outline->profile;
    StackId stack = stack_of(assembly, item(json_array_get(json_object_get(piece, "hits"), 0), 1));
    while (stack != STACK_ROOT && profile_stack(profile, stack)->parent != STACK_ROOT)
        stack = profile_stack(profile, stack)->parent;
    return answer_frame_json(profile_leaf(profile, stack) ?: &(FrameInfo){.name = FRAME_NAME_UNKNOWN});
}

static json_t *piece_json(const Assembly *assembly, const json_t *piece)
{
    size_t size;
    g_autofree uint8_t *code = g_base64_decode(field_text(piece, "bytes") ?: "", &size);
    g_autofree Byte *bytes = read_bytes(piece, size);
    uint64_t address = field_integer(piece, "address");
    json_t *instructions = json_array();
    for (size_t offset = 0, known = 0; offset < size;) {
        /* Data among the instructions must not put the decoder out of step for good. */
        while (known <= offset || (known < size && !bytes[known].starts))
            known++;
        Decoded decoded =
            disassembler_decode(assembly->disassembler, code + offset, known - offset, address + offset);
        bool jumps_within = decoded.target && decoded.target - address < size;
        g_autofree char *text = instruction_text(piece, decoded, offset, jumps_within);
        json_t *row = instruction_json(assembly, sum_bytes(bytes + offset, decoded.size), code, decoded.size,
                                       offset, text);
        if (jumps_within)
            json_object_set_new(row, "jumps_to", json_integer((json_int_t)(decoded.target - address)));
        json_array_append_new(instructions, row);
        offset += decoded.size;
    }
    json_t *json = owner_json(assembly, piece);
    g_autofree char *start = g_strdup_printf("0x%" PRIx64, address);
    json_int_t samples = field_integer(piece, "samples");
    json_object_update_new(json,
                           json_pack("{ss sI sI sf so}", "address", start, "size", (json_int_t)size, "total",
                                     samples, "total_share", share_of((double)samples, assembly->samples),
                                     "instructions", instructions));
    return json;
}

static int compare_pieces(gconstpointer left, gconstpointer right)
{
    return COMPARE(field_integer(*(json_t *const *)right, "samples"),
                   field_integer(*(json_t *const *)left, "samples"));
}

json_t *assembly_new(const json_t *report, Outline *outline, Sources *sources, Disassembler *disassembler)
{
    g_autoptr(GArray) stacks = g_array_new(false, true, sizeof(StackId));
    g_array_set_size(stacks, 1);
    json_int_t samples = field_integer(report, "samples");
    Assembly assembly = {outline, disassembler, stacks, (double)samples};
    const json_t *given_places = json_object_get(report, "places"),
                 *given_code = json_object_get(report, "code");
    json_t *places = json_array(), *code = json_array();
    for (size_t i = 0; i < json_array_size(given_places); i++)
        json_array_append_new(places, place_json(&assembly, json_array_get(given_places, i), sources));

    g_autoptr(GPtrArray) pieces = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(given_code); i++)
        g_ptr_array_add(pieces, json_array_get(given_code, i));
    g_ptr_array_sort(pieces, compare_pieces);
    for (guint i = 0; i < pieces->len; i++)
        json_array_append_new(code, piece_json(&assembly, pieces->pdata[i]));
    return json_pack("{sI so so}", "samples", samples, "places", places, "code", code);
}
