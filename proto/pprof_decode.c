/* Samples are nearly all of a profile, and may come before the tables that they refer to. So the tables are
 * unpacked first, and then the samples, one at a time. */
#include "proto/pprof.h"

#include "proto/error.h"
#include "proto/gzip.h"
#include "proto/pprof.pb-c.h"
#include "proto/pprof_labels.h"
#include "proto/sample_type.h"

#include <inttypes.h>
#include <string.h>

enum {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_LENGTH_DELIMITED = 2,
    WIRE_32_BITS = 5
};
#define SAMPLE_KEY (2 << 3 | WIRE_LENGTH_DELIMITED)

/* One location may hold many inlined frames: this keeps the work in proportion to the input. */
#define MAX_FRAMES_PER_BYTE 16
#define MAX_NOTES 64

typedef struct {
    uint64_t id;
    uint32_t first; /* in `location_frames`, outermost first */
    uint32_t count;
} Location;

typedef struct {
    uint64_t id;
    const void *message;
} Indexed;

typedef struct {
    uint64_t location_id;
    StackId stack;
} PathStep;

/* A sample's labels: the last one, after a shorter list. */
typedef struct {
    int64_t key, text, number;
    uint64_t previous; /* its index + 1 */
    uint64_t tags;
} LabelList;

typedef struct {
    Profile *profile;
    Pprof__Profile *tables;
    GPtrArray *strings;    /* interned in the profile; NULL where empty */
    InternTable mappings;  /* Indexed */
    InternTable functions; /* Indexed */
    InternTable locations; /* Location */
    GArray *location_frames;
    GArray *tree;      /* StackId, by the sender's */
    GArray *last_path; /* PathStep from the root: neighbouring samples share most of their stacks */
    InternTable label_lists;
    int count_index; /* of a sample's values; -1 if there is none */
    int time_index;
    uint64_t time_unit_ns;
    uint64_t period_ns;
    uint64_t frame_budget;
    Amount sum;
    const char *damage; /* the first thing found wrong */
} Decoder;

typedef struct {
    const uint8_t *at;
    const uint8_t *end;
} Span;

static bool read_varint(Span *span, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && span->at < span->end; shift += 7) {
        *value |= (uint64_t)(*span->at & 0x7f) << shift;
        if (!(*span->at++ & 0x80))
            return true;
    }
    return false;
}

static bool read_field(Span *span, uint64_t *key, Span *contents)
{
    uint64_t size = 0, ignored;
    if (!read_varint(span, key))
        return false;
    unsigned wire = *key & 7;
    if (wire == WIRE_64_BITS || wire == WIRE_32_BITS)
        size = wire == WIRE_64_BITS ? sizeof(uint64_t) : sizeof(uint32_t);
    else if ((wire != WIRE_VARINT && wire != WIRE_LENGTH_DELIMITED) ||
             !read_varint(span, wire == WIRE_VARINT ? &ignored : &size))
        return false;
    if (size > (size_t)(span->end - span->at))
        return false;
    *contents = (Span){span->at, span->at + size};
    span->at += size;
    return true;
}

static Pprof__Profile *unpack_tables(Span span)
{
    g_autoptr(GString) tables = g_string_new(NULL);
    while (span.at < span.end) {
        const uint8_t *start = span.at;
        uint64_t key;
        Span contents;
        if (!read_field(&span, &key, &contents))
            return NULL;
        if (key != SAMPLE_KEY)
            g_string_append_len(tables, (const char *)start, span.at - start);
    }
    return pprof__profile__unpack(NULL, tables->len, (const uint8_t *)tables->str);
}

static bool check(Decoder *decoder, bool sound, const char *damage)
{
    if (!sound && !decoder->damage)
        decoder->damage = damage;
    return sound;
}

static const char *string_at(Decoder *decoder, int64_t index)
{
    if (!check(decoder, (uint64_t)index < decoder->strings->len, "a string is missing"))
        return NULL;
    return decoder->strings->pdata[index];
}

static void read_strings(Decoder *decoder)
{
    for (size_t i = 0; i < decoder->tables->n_strings; i++) {
        ProtobufCBinaryData bytes = decoder->tables->strings[i];
        g_autofree char *text =
            bytes.len ? g_utf8_make_valid((const char *)bytes.data, MIN(bytes.len, PPROF_MAX_TEXT)) : NULL;
        g_ptr_array_add(decoder->strings, (char *)profile_intern_string(decoder->profile, text));
    }
}

/* 0 if it is no unit of time. */
static uint64_t unit_ns(Decoder *decoder, const Pprof__ValueType *type)
{
    static const struct {
        const char *name;
        uint64_t ns;
    } units[] = {
        {"nanoseconds", 1}, {"microseconds", 1000}, {"milliseconds", 1000000}, {"seconds", NS_PER_SECOND}};
    for (size_t i = 0; type && i < G_N_ELEMENTS(units); i++)
        if (g_strcmp0(string_at(decoder, type->unit), units[i].name) == 0)
            return units[i].ns;
    return 0;
}

static bool choose_values(Decoder *decoder, GError **error)
{
    const Pprof__Profile *tables = decoder->tables;
    const char *measure = NULL, *other = NULL;
    for (size_t i = 0; i < tables->n_sample_types; i++) {
        const char *type = string_at(decoder, tables->sample_types[i]->type) ?: "an unnamed value";
        const char *unit = string_at(decoder, tables->sample_types[i]->unit) ?: "count";
        uint64_t ns = unit_ns(decoder, tables->sample_types[i]);
        if (ns && (decoder->time_index < 0 || g_str_equal(type, "cpu"))) {
            decoder->time_index = i;
            decoder->time_unit_ns = ns;
            measure = type;
        } else if (g_str_equal(unit, "count") && decoder->count_index < 0) {
            decoder->count_index = i;
            measure = measure ?: type;
        } else if (!ns && !g_str_equal(unit, "count")) {
            other = type;
        }
    }
    if (!measure || (other && decoder->time_index < 0))
        return error_set(error, "it is a profile of %s, not of CPU time", other ?: "nothing");
    if (!g_str_equal(measure, "cpu") && !g_str_has_prefix(measure, "sample")) {
        g_autofree char *note = g_strdup_printf("this profile measures \"%s\", not CPU time", measure);
        profile_add_note(decoder->profile, note);
    }
    if (__builtin_mul_overflow(tables->period, unit_ns(decoder, tables->period_type), &decoder->period_ns))
        decoder->period_ns = 0;
    return true;
}

static Amount read_amount(Decoder *decoder, const Pprof__Amount *amount)
{
    if (!amount ||
        !check(decoder, amount->count <= INT64_MAX && amount->weight_ns <= INT64_MAX, "a value is too large"))
        return (Amount){0};
    return (Amount){amount->count, amount->weight_ns};
}

static int64_t read_time(Decoder *decoder, uint64_t time_ns)
{
    return check(decoder, time_ns <= TIME_MAX_NS, "a time is out of range") ? (int64_t)time_ns : 0;
}

static void read_coverage(Decoder *decoder)
{
    const Pprof__Coverage *message = decoder->tables->coverage;
    Coverage *coverage = &decoder->profile->coverage;
    coverage->since_ns = read_time(decoder, decoder->tables->time_ns);
    coverage->until_ns =
        read_time(decoder, coverage->since_ns + read_time(decoder, decoder->tables->duration_ns));
    coverage->hz = decoder->period_ns ? (NS_PER_SECOND + decoder->period_ns / 2) / decoder->period_ns : 0;
    if (!message)
        return;
    decoder->profile->grouped = message->grouped;
    decoder->profile->step_ns = read_time(decoder, message->step_ns);
    coverage->resolution_ns = read_time(decoder, message->resolution_ns);
    coverage->hz = message->hz;
    coverage->cpus = message->cpus;
    coverage->hosts = message->hosts;
    coverage->lost = MIN(message->lost, INT64_MAX);
    coverage->taken = message->taken;
    coverage->selected = read_amount(decoder, message->selected);
    coverage->focused = read_amount(decoder, message->focused);
    for (size_t i = 0; i < MIN(message->n_marked, MARKER_COUNT); i++)
        coverage->marked[i] = read_amount(decoder, message->marked[i]);
    for (size_t i = 0; i + 1 < message->n_gaps; i += 2)
        profile_add_gap(decoder->profile, read_time(decoder, message->gaps[i]),
                        read_time(decoder, message->gaps[i + 1]));
    for (size_t i = 0; i < MIN(message->n_notes, MAX_NOTES); i++)
        profile_add_note(decoder->profile, string_at(decoder, message->notes[i]) ?: "");
}

static void index_message(InternTable *table, uint64_t id, const void *message)
{
    uint32_t index = intern(table, &id);
    ((Indexed *)intern_at(table, index))->message = message;
}

static const void *find_message(const InternTable *table, uint64_t id)
{
    uint32_t index = intern_find(table, &id);
    return index == INTERN_ABSENT ? NULL : ((const Indexed *)intern_at(table, index))->message;
}

/* Other programs do not say what kind a frame is. */
static FrameKind infer_kind(const FrameInfo *frame)
{
    static const char *const scripts[] = {".js", ".mjs", ".cjs", ".ts", ".py", ".rb", ".php", NULL};
    const char *extension = frame->file ? strrchr(frame->file, '.') : NULL;
    if (frame->module && g_str_has_prefix(frame->module, "[kernel"))
        return FRAME_KERNEL;
    return extension && g_strv_contains(scripts, extension) ? FRAME_SCRIPT : FRAME_NATIVE;
}

/* `line` is NULL for a location that was never symbolised. */
static FrameId read_frame(Decoder *decoder, const Pprof__Location *location, const Pprof__Line *line,
                          bool inlined)
{
    const Pprof__Mapping *mapping = find_message(&decoder->mappings, location->mapping_id);
    const Pprof__Function *function = line ? find_message(&decoder->functions, line->function_id) : NULL;
    check(decoder, function || !line || !line->function_id, "a function is missing");
    FrameInfo frame = {.module = mapping ? string_at(decoder, mapping->file) : NULL};
    if (frame.module && !decoder->tables->coverage && strrchr(frame.module, '/'))
        frame.module = strrchr(frame.module, '/') + 1;
    if (function) {
        frame.name = string_at(decoder, function->name) ?: string_at(decoder, function->system_name);
        frame.file = string_at(decoder, function->file);
        frame.start_line = CLAMP(function->start_line, 0, UINT32_MAX);
        frame.line = CLAMP(line->line, 0, UINT32_MAX);
    }
    g_autofree char *place = NULL;
    if (!frame.name && mapping && frame.module)
        place = g_strdup_printf("%s+0x%" PRIx64, frame.module,
                                location->address - mapping->start + mapping->file_offset);
    else if (!frame.name && location->address)
        place = g_strdup_printf("0x%" PRIx64, location->address);
    frame.name = frame.name ?: place;
    frame.tier = string_at(decoder, location->tier);
    frame.flags = location->flags | (inlined ? FRAME_INLINED : 0);
    frame.kind = decoder->tables->coverage ? MIN(location->kind, FRAME_MARKER) : infer_kind(&frame);
    return profile_intern_frame(decoder->profile, &frame);
}

static void read_locations(Decoder *decoder)
{
    const Pprof__Profile *tables = decoder->tables;
    for (size_t i = 0; i < tables->n_mappings; i++)
        index_message(&decoder->mappings, tables->mappings[i]->id, tables->mappings[i]);
    for (size_t i = 0; i < tables->n_functions; i++)
        index_message(&decoder->functions, tables->functions[i]->id, tables->functions[i]);
    for (size_t i = 0; i < tables->n_locations; i++) {
        const Pprof__Location *message = tables->locations[i];
        Location location = {message->id, decoder->location_frames->len, MAX(message->n_lines, 1)};
        for (size_t n = location.count; n-- > 0;) {
            FrameId frame = read_frame(decoder, message, message->n_lines ? message->lines[n] : NULL,
                                       n + 1 < location.count);
            g_array_append_val(decoder->location_frames, frame);
        }
        uint32_t index = intern(&decoder->locations, &location.id);
        *(Location *)intern_at(&decoder->locations, index) = location;
    }
}

static StackId push_location(Decoder *decoder, StackId stack, uint64_t id)
{
    uint32_t index = intern_find(&decoder->locations, &id);
    if (!check(decoder, index != INTERN_ABSENT, "a location is missing"))
        return stack;
    const Location *location = intern_at(&decoder->locations, index);
    if (!check(decoder, location->count <= decoder->frame_budget, "its stacks are absurdly deep"))
        return stack;
    decoder->frame_budget -= location->count;
    for (uint32_t i = 0; i < location->count; i++)
        stack = profile_push(decoder->profile, stack,
                             g_array_index(decoder->location_frames, FrameId, location->first + i));
    return stack;
}

static StackId tree_stack(Decoder *decoder, uint32_t id)
{
    if (!check(decoder, id < decoder->tree->len, "a stack is missing"))
        return STACK_ROOT;
    return g_array_index(decoder->tree, StackId, id);
}

static void read_tree(Decoder *decoder)
{
    const Pprof__Profile *tables = decoder->tables;
    StackId stack = STACK_ROOT;
    g_array_append_val(decoder->tree, stack);
    for (size_t i = 0; i < MIN(tables->n_stack_parents, tables->n_stack_leaves); i++) {
        stack =
            push_location(decoder, tree_stack(decoder, tables->stack_parents[i]), tables->stack_leaves[i]);
        g_array_append_val(decoder->tree, stack);
    }
}

static StackId read_stack(Decoder *decoder, const Pprof__Sample *sample)
{
    size_t shown = sample->n_location_ids, hidden = sample->n_hidden / 2;
    size_t depth = shown + hidden, shared = MIN(depth, decoder->last_path->len);
    if (!depth)
        return tree_stack(decoder, sample->stack);
    g_array_set_size(decoder->last_path, depth);
    StackId stack = STACK_ROOT;
    for (size_t i = 0; i < depth; i++) {
        PathStep *step = &g_array_index(decoder->last_path, PathStep, i);
        bool was_hidden = hidden && (!shown || sample->hidden[2 * hidden - 2] == depth - 1 - i);
        uint64_t id = was_hidden ? sample->hidden[2 * --hidden + 1] : sample->location_ids[--shown];
        if (i >= shared || step->location_id != id) {
            *step = (PathStep){id, push_location(decoder, stack, id)};
            shared = 0;
        }
        stack = step->stack;
    }
    return stack;
}

static int compare_texts(gconstpointer a, gconstpointer b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static TagsId read_tags(Decoder *decoder, const Pprof__Sample *sample)
{
    Tags tags = {0};
    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < sample->n_labels; i++) {
        const Pprof__Label *label = sample->labels[i];
        const char *key = string_at(decoder, label->key) ?: "", *text = string_at(decoder, label->text);
        const char **field = pprof_text_tag(&tags, key);
        if (field)
            *field = text;
        else if (g_str_has_prefix(key, PPROF_LABEL_ESCAPE))
            g_ptr_array_add(labels, g_strconcat(key + strlen(PPROF_LABEL_ESCAPE), "=", text, NULL));
        else if (text)
            g_ptr_array_add(labels, g_strconcat(key, "=", text, NULL));
        else if (g_str_equal(key, PPROF_LABEL_PID))
            tags.pid = (int32_t)label->number;
        else if (g_str_equal(key, PPROF_LABEL_TID))
            tags.tid = (int32_t)label->number;
    }
    g_ptr_array_sort(labels, compare_texts);
    g_ptr_array_add(labels, NULL);
    tags.labels = (const char *const *)labels->pdata;
    return profile_intern_tags(decoder->profile, &tags);
}

/* Interning every sample's strings would take longer than all the rest. */
static TagsId find_tags(Decoder *decoder, const Pprof__Sample *sample)
{
    LabelList link = {0};
    if (!sample->n_labels)
        return TAGS_NONE;
    for (size_t i = 0; i < sample->n_labels; i++) {
        link.key = sample->labels[i]->key;
        link.text = sample->labels[i]->text;
        link.number = sample->labels[i]->number;
        link.previous = intern(&decoder->label_lists, &link) + 1;
    }
    LabelList *list = intern_at(&decoder->label_lists, link.previous - 1);
    if (!list->tags)
        list->tags = read_tags(decoder, sample);
    return list->tags;
}

/* A missing count or time follows from the other and the period. */
static Amount read_values(Decoder *decoder, const Pprof__Sample *sample)
{
    if (!check(decoder, sample->n_values == decoder->tables->n_sample_types, "a sample lacks values"))
        return (Amount){0};
    int64_t count = decoder->count_index < 0 ? 0 : sample->values[decoder->count_index];
    int64_t time = decoder->time_index < 0 ? count : sample->values[decoder->time_index];
    uint64_t unit = decoder->time_index < 0 ? decoder->period_ns : decoder->time_unit_ns;
    if (!check(decoder, count >= 0 && time >= 0,
               "it has negative values, as a difference of profiles does") ||
        !check(decoder, !__builtin_mul_overflow(time, unit, &time), "a value is too large"))
        return (Amount){0};
    if (decoder->count_index < 0 && time)
        count = decoder->period_ns ? MAX((time + decoder->period_ns / 2) / decoder->period_ns, 1) : 1;
    return (Amount){count, time};
}

static void read_sample(Decoder *decoder, const Pprof__Sample *sample)
{
    Profile *profile = decoder->profile;
    Entry entry = {
        .stack = read_stack(decoder, sample),
        .tags = find_tags(decoder, sample),
        .time_ns =
            profile->step_ns ? read_time(decoder, (uint64_t)profile->coverage.since_ns + sample->time_ns) : 0,
        .detail = string_at(decoder, sample->detail),
        .type = sample->type,
        .self =
            sample->type == SAMPLE_CPU ? read_values(decoder, sample) : read_amount(decoder, sample->event),
        .total = read_amount(decoder, sample->total),
    };
    amount_add(&decoder->sum, entry.self);
    check(decoder, decoder->sum.count <= INT64_MAX && decoder->sum.weight_ns <= INT64_MAX,
          "its values are too large");
    if (entry.type < SAMPLE_TYPE_COUNT && (amount_size(entry.self) || amount_size(entry.total)))
        profile_add(profile, &entry);
}

static void read_samples(Decoder *decoder, Span span)
{
    uint64_t key;
    Span contents;
    while (!decoder->damage && read_field(&span, &key, &contents)) {
        if (key != SAMPLE_KEY)
            continue;
        Pprof__Sample *sample = pprof__sample__unpack(NULL, contents.end - contents.at, contents.at);
        if (!check(decoder, sample, "a sample cannot be read"))
            return;
        read_sample(decoder, sample);
        pprof__sample__free_unpacked(sample, NULL);
    }
    if (!decoder->tables->coverage)
        decoder->profile->coverage.selected = decoder->profile->coverage.focused = decoder->sum;
}

static void decoder_clear(Decoder *decoder)
{
    profile_free(decoder->profile);
    pprof__profile__free_unpacked(decoder->tables, NULL);
    g_ptr_array_unref(decoder->strings);
    intern_clear(&decoder->mappings);
    intern_clear(&decoder->functions);
    intern_clear(&decoder->locations);
    intern_clear(&decoder->label_lists);
    g_array_unref(decoder->location_frames);
    g_array_unref(decoder->tree);
    g_array_unref(decoder->last_path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Decoder, decoder_clear)

static Profile *decode(Span span, GError **error)
{
    Pprof__Profile *tables = unpack_tables(span);
    if (!tables) {
        error_set(error, "it is not a pprof profile, or it is cut short");
        return NULL;
    }
    g_auto(Decoder) decoder = {
        .profile = profile_new(),
        .tables = tables,
        .strings = g_ptr_array_new(),
        .location_frames = g_array_new(FALSE, FALSE, sizeof(FrameId)),
        .tree = g_array_new(FALSE, FALSE, sizeof(StackId)),
        .last_path = g_array_new(FALSE, FALSE, sizeof(PathStep)),
        .count_index = -1,
        .time_index = -1,
        .frame_budget = (uint64_t)(span.end - span.at) * MAX_FRAMES_PER_BYTE,
    };
    intern_init(&decoder.mappings, sizeof(Indexed), sizeof(uint64_t));
    intern_init(&decoder.functions, sizeof(Indexed), sizeof(uint64_t));
    intern_init(&decoder.locations, sizeof(Location), sizeof(uint64_t));
    intern_init(&decoder.label_lists, sizeof(LabelList), offsetof(LabelList, tags));
    read_strings(&decoder);
    if (!choose_values(&decoder, error))
        return NULL;
    read_coverage(&decoder);
    read_locations(&decoder);
    read_tree(&decoder);
    read_samples(&decoder, span);
    if (decoder.damage) {
        error_set(error, "it is not a usable pprof profile: %s", decoder.damage);
        return NULL;
    }
    return g_steal_pointer(&decoder.profile);
}

Profile *pprof_decode(const void *data, size_t size, GError **error)
{
    g_autoptr(GBytes) expanded = NULL;
    if (gzip_recognise(data, size)) {
        if (!(expanded = gzip_expand(data, size, PPROF_MAX_BYTES, error)))
            return NULL;
        data = g_bytes_get_data(expanded, &size);
    }
    const uint8_t *bytes = size ? data : "";
    return decode((Span){bytes, bytes + size}, error);
}
