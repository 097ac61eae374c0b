/* Protobuf merges messages that follow one another, so a profile is written as many small ones: a sample,
 * a location or a string at a time, with no second copy of the whole in memory. */
#include "proto/pprof.h"

#include "proto/gzip.h"
#include "proto/pprof.pb-c.h"
#include "proto/pprof_labels.h"
#include "proto/sample_type.h"

#include <string.h>

/* Fields of the message Profile. */
enum {
    FIELD_SAMPLE = 2,
    FIELD_MAPPING = 3,
    FIELD_LOCATION = 4,
    FIELD_FUNCTION = 5,
    FIELD_STRING = 6
};
#define WIRE_LENGTH_DELIMITED 2

typedef struct {
    const Profile *profile;
    PprofForm form;
    GString *out;
    GHashTable *strings;   /* text -> index */
    InternTable mappings;  /* the module's string index */
    InternTable functions; /* FunctionKey */
    GPtrArray **labels;    /* by TagsId, when first needed */
    GArray *frames;
    GArray *location_ids;
} Encoder;

typedef struct {
    int64_t name, file, start_line;
} FunctionKey;

/* Appends a field's header, and returns the room for its contents. */
static uint8_t *append_field(GString *out, unsigned field, size_t size)
{
    g_string_append_c(out, field << 3 | WIRE_LENGTH_DELIMITED);
    size_t rest = size;
    for (; rest >= 0x80; rest >>= 7)
        g_string_append_c(out, rest | 0x80);
    g_string_append_c(out, rest);
    g_string_set_size(out, out->len + size);
    return (uint8_t *)out->str + out->len - size;
}

static void append_message(Encoder *encoder, unsigned field, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    protobuf_c_message_pack(message, append_field(encoder->out, field, size));
}

static int64_t string_index(Encoder *encoder, const char *text)
{
    gpointer index = NULL;
    if (text && !g_hash_table_lookup_extended(encoder->strings, text, NULL, &index)) {
        index = GUINT_TO_POINTER(g_hash_table_size(encoder->strings));
        g_hash_table_insert(encoder->strings, g_strdup(text), index);
        size_t size = strlen(text);
        memcpy(append_field(encoder->out, FIELD_STRING, size), text, size);
    }
    return GPOINTER_TO_UINT(index);
}

static uint64_t mapping_id(Encoder *encoder, const char *module)
{
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    uint32_t known = encoder->mappings.count;
    mapping.file = string_index(encoder, module);
    mapping.id = intern(&encoder->mappings, &mapping.file) + 1;
    mapping.has_functions = true;
    if (mapping.id > known)
        append_message(encoder, FIELD_MAPPING, &mapping.base);
    return mapping.id;
}

/* `system_name` stays empty: pprof would demangle it, and cut script names at their brackets. */
static uint64_t function_id(Encoder *encoder, const FrameInfo *frame)
{
    Pprof__Function function = PPROF__FUNCTION__INIT;
    uint32_t known = encoder->functions.count;
    function.name = string_index(encoder, frame->name);
    function.file = string_index(encoder, frame->file);
    function.start_line = frame->start_line;
    function.id =
        intern(&encoder->functions, &(FunctionKey){function.name, function.file, function.start_line}) + 1;
    if (function.id > known)
        append_message(encoder, FIELD_FUNCTION, &function.base);
    return function.id;
}

static void append_location(Encoder *encoder, FrameId id)
{
    const FrameInfo *frame = profile_frame(encoder->profile, id);
    Pprof__Line line = PPROF__LINE__INIT, *lines[] = {&line};
    line.function_id = function_id(encoder, frame);
    line.line = frame->line;
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = id + 1;
    location.mapping_id = mapping_id(encoder, frame->module);
    location.n_lines = 1;
    location.lines = lines;
    location.kind = frame->kind;
    location.flags = frame->flags;
    location.tier = string_index(encoder, frame->tier);
    append_message(encoder, FIELD_LOCATION, &location.base);
}

static void add_label(Encoder *encoder, GPtrArray *labels, const char *key, const char *text, int64_t number)
{
    if (!text && !number)
        return;
    Pprof__Label *label = g_new(Pprof__Label, 1);
    pprof__label__init(label);
    label->key = string_index(encoder, key);
    label->text = string_index(encoder, text);
    label->number = number;
    g_ptr_array_add(labels, label);
}

static GPtrArray *make_labels(Encoder *encoder, Tags tags)
{
    GPtrArray *labels = g_ptr_array_new_with_free_func(g_free);
    add_label(encoder, labels, PPROF_LABEL_PID, NULL, tags.pid);
    add_label(encoder, labels, PPROF_LABEL_TID, NULL, tags.tid);
    for (size_t i = 0; i < G_N_ELEMENTS(pprof_text_tags); i++)
        add_label(encoder, labels, pprof_text_tags[i].key, *pprof_text_tag(&tags, pprof_text_tags[i].key), 0);
    for (const char *const *label = tags.labels; label && *label; label++) {
        size_t length = strcspn(*label, "=");
        const char *value = *label + length + ((*label)[length] == '=');
        g_autofree char *key = g_strndup(*label, length);
        bool ambiguous = pprof_text_tag(&tags, key) || g_str_has_prefix(key, PPROF_LABEL_ESCAPE) || !*value;
        g_autofree char *spelt = g_strconcat(ambiguous ? PPROF_LABEL_ESCAPE : "", key, NULL);
        add_label(encoder, labels, spelt, value, 0);
    }
    return labels;
}

static Pprof__Amount make_amount(Amount amount)
{
    Pprof__Amount message = PPROF__AMOUNT__INIT;
    message.count = amount.count;
    message.weight_ns = amount.weight_ns;
    return message;
}

static void set_stack(Encoder *encoder, Pprof__Sample *sample, StackId stack)
{
    if (encoder->form == PPROF_SOCKET) {
        sample->stack = stack;
        return;
    }
    profile_unwind(encoder->profile, stack, encoder->frames);
    guint depth = encoder->frames->len, machinery = 0;
    const FrameId *frames = (void *)encoder->frames->data;
    for (guint i = 0; i < depth && encoder->form == PPROF_FILE; i++)
        machinery += (profile_frame(encoder->profile, frames[i])->flags & FRAME_VM) != 0;
    bool hide = machinery > 0 && machinery < depth;
    sample->location_ids = (void *)g_array_set_size(encoder->location_ids, depth + machinery)->data;
    sample->hidden = hide ? sample->location_ids + depth - machinery : NULL;
    for (guint i = 0; i < depth; i++) {
        if (hide && (profile_frame(encoder->profile, frames[i])->flags & FRAME_VM)) {
            sample->hidden[sample->n_hidden++] = i;
            sample->hidden[sample->n_hidden++] = frames[i] + 1;
        } else {
            sample->location_ids[sample->n_location_ids++] = frames[i] + 1;
        }
    }
}

static void append_sample(Encoder *encoder, const Entry *entry, size_t value_count)
{
    const Profile *profile = encoder->profile;
    if (!encoder->labels[entry->tags])
        encoder->labels[entry->tags] = make_labels(encoder, *profile_tags(profile, entry->tags));
    bool cpu = entry->type == SAMPLE_CPU;
    int64_t values[] = {cpu ? entry->self.count : 0, cpu ? entry->self.weight_ns : 0};
    Pprof__Amount event = make_amount(entry->self), total = make_amount(entry->total);
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    set_stack(encoder, &sample, entry->stack);
    sample.n_values = value_count;
    sample.values = values;
    sample.n_labels = encoder->labels[entry->tags]->len;
    sample.labels = (Pprof__Label **)encoder->labels[entry->tags]->pdata;
    sample.time_ns = profile->step_ns ? entry->time_ns - profile->coverage.since_ns : 0;
    sample.type = entry->type;
    sample.detail = string_index(encoder, entry->detail);
    sample.event = cpu ? NULL : &event;
    sample.total = profile->grouped ? &total : NULL;
    append_message(encoder, FIELD_SAMPLE, &sample.base);
}

static void append_part(Encoder *encoder, const Pprof__Profile *part)
{
    size_t done = encoder->out->len;
    g_string_set_size(encoder->out, done + pprof__profile__get_packed_size(part));
    pprof__profile__pack(part, (uint8_t *)encoder->out->str + done);
}

static void append_tree(Encoder *encoder)
{
    size_t count = encoder->profile->stacks.count - 1;
    g_autofree uint32_t *parents = g_new(uint32_t, count), *leaves = g_new(uint32_t, count);
    for (size_t i = 0; i < count; i++) {
        parents[i] = profile_stack(encoder->profile, i + 1)->parent;
        leaves[i] = profile_stack(encoder->profile, i + 1)->frame + 1;
    }
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_stack_parents = part.n_stack_leaves = count;
    part.stack_parents = parents;
    part.stack_leaves = leaves;
    append_part(encoder, &part);
}

static void append_coverage(Encoder *encoder)
{
    const Coverage *coverage = &encoder->profile->coverage;
    g_autofree int64_t *notes = g_new(int64_t, coverage->notes->len);
    for (guint i = 0; i < coverage->notes->len; i++)
        notes[i] = string_index(encoder, coverage->notes->pdata[i]);
    Pprof__Amount selected = make_amount(coverage->selected), focused = make_amount(coverage->focused);
    Pprof__Amount amounts[MARKER_COUNT], *marked[MARKER_COUNT];
    for (Marker marker = 0; marker < MARKER_COUNT; marker++) {
        amounts[marker] = make_amount(coverage->marked[marker]);
        marked[marker] = &amounts[marker];
    }
    Pprof__Coverage message = PPROF__COVERAGE__INIT;
    message.grouped = encoder->profile->grouped;
    message.step_ns = encoder->profile->step_ns;
    message.resolution_ns = coverage->resolution_ns;
    message.hz = coverage->hz;
    message.cpus = coverage->cpus;
    message.hosts = coverage->hosts;
    message.lost = coverage->lost;
    message.taken = coverage->taken;
    message.selected = &selected;
    message.focused = &focused;
    message.n_marked = MARKER_COUNT;
    message.marked = marked;
    message.n_gaps = 2 * coverage->gaps->len;
    message.gaps = (void *)coverage->gaps->data;
    message.n_notes = coverage->notes->len;
    message.notes = notes;
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.coverage = &message;
    append_part(encoder, &part);
}

/* Returns the number of values in a sample. Counts from collapsed stacks come without CPU time: readers
 * show the last type, and would find the profile empty. */
static size_t append_header(Encoder *encoder)
{
    const Coverage *coverage = &encoder->profile->coverage;
    Pprof__ValueType count = PPROF__VALUE_TYPE__INIT, time = PPROF__VALUE_TYPE__INIT;
    Pprof__ValueType *types[] = {&count, &time};
    count.type = string_index(encoder, "samples");
    count.unit = string_index(encoder, "count");
    time.type = string_index(encoder, "cpu");
    time.unit = string_index(encoder, "nanoseconds");
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_sample_types = coverage->selected.count && !coverage->selected.weight_ns ? 1 : 2;
    part.sample_types = types;
    part.time_ns = coverage->since_ns;
    part.duration_ns = coverage->until_ns - coverage->since_ns;
    part.period_type = &time;
    part.period = coverage->hz ? NS_PER_SECOND / coverage->hz : 0;
    append_part(encoder, &part);
    return part.n_sample_types;
}

static void encoder_clear(Encoder *encoder)
{
    for (TagsId id = 0; id < encoder->profile->tags.count; id++)
        g_clear_pointer(&encoder->labels[id], g_ptr_array_unref);
    g_free(encoder->labels);
    g_hash_table_unref(encoder->strings);
    intern_clear(&encoder->mappings);
    intern_clear(&encoder->functions);
    g_array_unref(encoder->frames);
    g_array_unref(encoder->location_ids);
}

GBytes *pprof_encode(const Profile *profile, PprofForm form)
{
    g_autoptr(GString) out = g_string_new(NULL);
    Encoder encoder = {
        .profile = profile,
        .form = form,
        .out = out,
        .strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .labels = g_new0(GPtrArray *, profile->tags.count),
        .frames = g_array_new(FALSE, FALSE, sizeof(FrameId)),
        .location_ids = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
    };
    intern_init(&encoder.mappings, sizeof(int64_t), sizeof(int64_t));
    intern_init(&encoder.functions, sizeof(FunctionKey), sizeof(FunctionKey));
    string_index(&encoder, "");
    size_t value_count = append_header(&encoder);
    append_coverage(&encoder);
    for (FrameId id = 0; id < profile->frames.count; id++)
        append_location(&encoder, id);
    if (form == PPROF_SOCKET)
        append_tree(&encoder);
    for (uint32_t i = 0; i < profile->entries.count; i++)
        append_sample(&encoder, profile_entry(profile, i), value_count);
    encoder_clear(&encoder);
    return form != PPROF_SOCKET ? gzip_compress(out->str, out->len)
                                : g_string_free_to_bytes(g_steal_pointer(&out));
}
