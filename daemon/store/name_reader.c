#include "daemon/store/name.h"

/* Not a GBytes: before GLib 2.76, the memory of those is never given back, and a query makes very many. */
typedef struct {
    size_t size;
    uint8_t bytes[];
} Body;

struct NameReader {
    Db *db;
    GHashTable *bodies; /* id to Body */
    GHashTable *labels; /* id of a program to an array of strings in its body */
};

static const Body *keep_body(NameReader *reader, NameId id, const void *bytes, size_t size)
{
    Body *body = g_malloc(sizeof *body + size);
    body->size = size;
    if (size)
        memcpy(body->bytes, bytes, size);
    g_hash_table_insert(reader->bodies, GUINT_TO_POINTER(id), body);
    return body;
}

NameReader *name_reader_new(const Names *names, Db *snapshot)
{
    NameReader *reader = g_new(NameReader, 1);
    reader->db = snapshot;
    reader->bodies = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    reader->labels = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (guint i = 0; i < names_unsaved(names)->len; i++) {
        const Name *name = names_unsaved(names)->pdata[i];
        keep_body(reader, name->id, name->body, name->size);
    }
    return reader;
}

void name_reader_free(NameReader *reader)
{
    if (!reader)
        return;
    g_hash_table_unref(reader->bodies);
    g_hash_table_unref(reader->labels);
    g_free(reader);
}

/* What follows the kind. The cursor has failed if there is no such name of that kind. */
static Cursor open_body(NameReader *reader, NameId id, NameKind kind)
{
    const Body *body = g_hash_table_lookup(reader->bodies, GUINT_TO_POINTER(id));
    if (!body) {
        g_autoptr(Rows) rows = db_select(reader->db, "SELECT body FROM name WHERE id = ?", BIND(id));
        const void *bytes = db_next(reader->db, rows) ? sqlite3_column_blob(rows, 0) : NULL;
        body = keep_body(reader, id, bytes, bytes ? sqlite3_column_bytes(rows, 0) : 0);
    }
    Cursor in = cursor_over(body->bytes, body->size);
    if (cursor_uleb(&in) != kind)
        in.failed = true;
    return in;
}

static const char *read_string(Cursor *in)
{
    const char *text = cursor_string(in);
    if (in->failed || !g_utf8_validate(text, -1, NULL))
        return FRAME_NAME_UNKNOWN;
    return *text ? text : NULL;
}

const char *name_reader_text(NameReader *reader, NameId id)
{
    if (!id)
        return NULL;
    Cursor in = open_body(reader, id, NAME_TEXT);
    return read_string(&in);
}

FrameInfo name_reader_frame(NameReader *reader, const StoredFrame *stored)
{
    Cursor in = open_body(reader, stored->function, NAME_FUNCTION);
    FrameInfo frame = {.tier = name_reader_text(reader, stored->tier)};
    frame.file = name_reader_text(reader, cursor_uleb(&in));
    frame.module = name_reader_text(reader, cursor_uleb(&in));
    frame.kind = cursor_uleb(&in);
    frame.flags = cursor_uleb(&in) | stored->flags;
    frame.start_line = cursor_uleb(&in);
    frame.line = stored->place ? delta_decode(stored->place - 1, frame.start_line) : 0;
    frame.name = read_string(&in) ?: "";
    if (in.failed || frame.kind > FRAME_MARKER)
        return (FrameInfo){.name = FRAME_NAME_UNKNOWN, .kind = FRAME_MARKER};
    return frame;
}

Tags name_reader_program(NameReader *reader, NameId id)
{
    Cursor in = open_body(reader, id, NAME_PROGRAM);
    Tags tags = {0};
    const char **strings[] = {&tags.comm, &tags.program, &tags.service, &tags.unit, &tags.container};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        *strings[i] = read_string(&in);

    tags.labels = g_hash_table_lookup(reader->labels, GUINT_TO_POINTER(id));
    if (!tags.labels) {
        GPtrArray *labels = g_ptr_array_new();
        for (const char *label; cursor_left(&in) && (label = read_string(&in)) && strchr(label, '=');)
            g_ptr_array_add(labels, (char *)label);
        g_ptr_array_add(labels, NULL);
        tags.labels = (const char **)g_ptr_array_free(labels, FALSE);
        g_hash_table_insert(reader->labels, GUINT_TO_POINTER(id), (gpointer)tags.labels);
    }
    return tags;
}
