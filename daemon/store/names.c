#include "daemon/store/name.h"

#include <stdatomic.h>
#include <zlib.h>

/* The cache drops what has not been used for this many saves, or at once when it is this large. */
#define CACHE_SAVES 32
#define CACHE_MAX_NAMES 30000
#define SWEEP_STEP_BYTES (2U << 20)
#define SWEEP_STEP_NAMES 256
/* No store that fits a disk has more, so a larger id in a blob is damage. */
#define MAX_NAME_ID (1U << 30)

typedef enum {
    SWEEP_NONE,
    SWEEP_MARKING,
    SWEEP_DELETING,
} SweepPhase;

struct Names {
    Db *db;
    GHashTable *cache;
    GPtrArray *unsaved; /* borrowed from the cache */
    size_t unsaved_bytes;
    unsigned saves;
    Buffer probe; /* the Name being looked up */
    NameId last_id;
    uint32_t count;
    uint32_t era; /* an id that a frame remembers from another era may be void */

    /* During a sweep, the ids known to be in use. After it, all that are: the others are given out again. */
    GByteArray *marks;
    NameId reused_id;
    SweepPhase phase;
    int64_t swept_id; /* of the last blob marked, then of the last name judged */
};

static guint name_hash(gconstpointer name)
{
    return ((const Name *)name)->hash;
}

static gboolean name_equal(gconstpointer left, gconstpointer right)
{
    const Name *a = left, *b = right;
    return a->size == b->size && memcmp(a->body, b->body, a->size) == 0;
}

/* Frames outlive a Names, so eras are counted across all. */
static void forget_ids(Names *names)
{
    static atomic_uint eras;
    names->era = ++eras;
    g_hash_table_remove_all(names->cache);
}

Names *names_new(Db *db)
{
    Names *names = g_new0(Names, 1);
    names->db = db;
    names->cache = g_hash_table_new_full(name_hash, name_equal, g_free, NULL);
    names->unsaved = g_ptr_array_new();
    names->marks = g_byte_array_new();
    names->last_id = db_number(db, "SELECT max(id) FROM name WHERE id < ?", BIND(MAX_NAME_ID));
    names->count = names->last_id;
    forget_ids(names);
    return names;
}

void names_free(Names *names)
{
    if (!names)
        return;
    g_hash_table_unref(names->cache);
    g_ptr_array_unref(names->unsaved);
    g_byte_array_unref(names->marks);
    buffer_clear(&names->probe);
    g_free(names);
}

static void mark(Names *names, uint64_t id)
{
    if (id / 8 < names->marks->len)
        names->marks->data[id / 8] |= 1 << id % 8;
}

/* Names made since the sweep began count as marked. */
static bool is_marked(const Names *names, uint64_t id)
{
    return id / 8 >= names->marks->len || names->marks->data[id / 8] & 1 << id % 8;
}

/* Reuse keeps ids, and so their varints, small under endless churn. */
static NameId take_id(Names *names)
{
    while (names->phase == SWEEP_NONE && names->reused_id < MIN(names->marks->len * 8, names->last_id))
        if (!is_marked(names, ++names->reused_id))
            return names->reused_id;
    return ++names->last_id;
}

static Buffer *start_body(Names *names, NameKind kind)
{
    names->probe.size = 0;
    buffer_append(&names->probe, &(Name){0}, offsetof(Name, body));
    buffer_uleb(&names->probe, kind);
    return &names->probe;
}

static NameId intern_body(Names *names)
{
    Name *probe = (Name *)names->probe.data;
    probe->size = names->probe.size - offsetof(Name, body);
    probe->hash = crc32(0, probe->body, probe->size);
    Name *name = g_hash_table_lookup(names->cache, probe);
    if (!name) {
        name = g_memdup2(probe, MAX(names->probe.size, sizeof *probe));
        g_hash_table_add(names->cache, name);
        /* The limit bounds the work for names made to collide. Missing one costs a second row, and no more.
         */
        name->id = db_number(
            names->db, "SELECT id FROM (SELECT id, body FROM name WHERE hash = ? LIMIT 8) WHERE body = ?",
            BIND_BLOB(name->body, name->size, (int32_t)name->hash));
        if (!name->id) {
            name->id = take_id(names);
            names->count++;
            names->unsaved_bytes += names->probe.size;
            g_ptr_array_add(names->unsaved, name);
        }
    }
    name->used = true;
    mark(names, name->id);
    return name->id;
}

NameId names_text(Names *names, const char *text)
{
    if (!text || !*text)
        return 0;
    buffer_string(start_body(names, NAME_TEXT), text);
    return intern_body(names);
}

NameId names_function(Names *names, const FrameInfo *frame)
{
    NameId file = names_text(names, frame->file), module = names_text(names, frame->module);
    Buffer *body = start_body(names, NAME_FUNCTION);
    buffer_uleb(body, file);
    buffer_uleb(body, module);
    buffer_uleb(body, frame->kind);
    buffer_uleb(body, frame->flags & FUNCTION_FLAGS);
    buffer_uleb(body, frame->start_line);
    buffer_string(body, frame->name);
    return intern_body(names);
}

NameId names_frame(Names *names, Frame *frame)
{
    if (frame->store_name >> 32 != names->era)
        frame->store_name = (uint64_t)names->era << 32 | names_function(names, &frame->info);
    return (NameId)frame->store_name;
}

NameId names_program(Names *names, const Origin *origin)
{
    Buffer *body = start_body(names, NAME_PROGRAM);
    const char *strings[] = {origin->comm, origin->program, origin->service, origin->unit, origin->container};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        buffer_string(body, strings[i]);
    for (char **label = origin->labels; label && *label; label++)
        buffer_string(body, *label);
    return intern_body(names);
}

void names_save(Names *names)
{
    for (guint i = 0; i < names->unsaved->len; i++) {
        const Name *name = names->unsaved->pdata[i];
        db_run(names->db, "INSERT INTO name VALUES (?, ?, ?)",
               BIND_BLOB(name->body, name->size, name->id, (int32_t)name->hash));
    }
}

static gboolean is_stale(gpointer key, gpointer value G_GNUC_UNUSED, gpointer data G_GNUC_UNUSED)
{
    Name *name = key;
    bool stale = !name->used;
    name->used = false;
    return stale;
}

void names_saved(Names *names)
{
    g_ptr_array_set_size(names->unsaved, 0);
    names->unsaved_bytes = 0;
    if (++names->saves % CACHE_SAVES == 0 || g_hash_table_size(names->cache) > CACHE_MAX_NAMES)
        g_hash_table_foreach_remove(names->cache, is_stale, NULL);
}

void names_drop_unsaved(Names *names)
{
    names_saved(names);
    forget_ids(names);
}

size_t names_unsaved_bytes(const Names *names)
{
    return names->unsaved_bytes;
}

const GPtrArray *names_unsaved(const Names *names)
{
    return names->unsaved;
}

uint32_t names_count(const Names *names)
{
    return names->count;
}

void names_start_sweep(Names *names)
{
    g_byte_array_set_size(names->marks, names->last_id / 8 + 1);
    memset(names->marks->data, 0, names->marks->len);
    forget_ids(names);
    names->phase = SWEEP_MARKING;
    names->swept_id = 0;
    names->reused_id = 0;
}

void names_cancel_sweep(Names *names)
{
    g_byte_array_set_size(names->marks, 0);
    names->phase = SWEEP_NONE;
}

static void mark_blob(Names *names, const Blob *blob, Part part)
{
    for (guint i = 0; i < blob->frames->len; i++) {
        mark(names, g_array_index(blob->frames, StoredFrame, i).function);
        mark(names, g_array_index(blob->frames, StoredFrame, i).tier);
    }
    for (guint i = 0; i < blob->series->len; i++) {
        Series series = g_array_index(blob->series, Series, i);
        mark(names, series.key.program);
        mark(names, series.key.detail);
        mark(names, series.key.thread);
        for (FunctionSum sum = {0}; part == PART_FUNCTIONS && series_next_function(&series, &sum);)
            mark(names, sum.function);
    }
}

/* Blobs are only ever added with higher ids, so those made in the meantime are reached too. */
static bool mark_some_blobs(Names *names, ZSTD_DCtx *zstd)
{
    g_autoptr(Rows) rows =
        db_select(names->db, "SELECT id, data FROM blob WHERE id > ? ORDER BY id", BIND(names->swept_id));
    for (size_t bytes = 0; bytes < SWEEP_STEP_BYTES; bytes += sqlite3_column_bytes(rows, 1)) {
        if (!db_next(names->db, rows))
            return false;
        names->swept_id = sqlite3_column_int64(rows, 0);
        const void *data = sqlite3_column_blob(rows, 1);
        g_autoptr(Blob) blob = blob_open(zstd, data, sqlite3_column_bytes(rows, 1));
        if (blob)
            mark_blob(names, blob, names->swept_id % PART_COUNT);
    }
    return true;
}

static void mark_files_and_modules(Names *names)
{
    g_autoptr(Rows) rows = db_select(names->db, "SELECT id, body FROM name", BIND_NONE);
    while (db_next(names->db, rows)) {
        const void *bytes = sqlite3_column_blob(rows, 1);
        Cursor body = cursor_over(bytes, sqlite3_column_bytes(rows, 1));
        if (is_marked(names, sqlite3_column_int64(rows, 0)) && cursor_uleb(&body) == NAME_FUNCTION) {
            mark(names, cursor_uleb(&body));
            mark(names, cursor_uleb(&body));
        }
    }
}

static bool delete_some_names(Names *names)
{
    for (unsigned deleted = 0; deleted < SWEEP_STEP_NAMES;) {
        if (++names->swept_id > names->last_id)
            return false;
        if (!is_marked(names, names->swept_id))
            deleted +=
                db_number(names->db, "DELETE FROM name WHERE id = ? RETURNING 1", BIND(names->swept_id));
    }
    return true;
}

bool names_sweep_step(Names *names, ZSTD_DCtx *zstd)
{
    if (names->phase == SWEEP_MARKING && !mark_some_blobs(names, zstd)) {
        mark_files_and_modules(names);
        names->phase = SWEEP_DELETING;
        names->swept_id = 0;
    } else if (names->phase == SWEEP_DELETING && !delete_some_names(names)) {
        names->phase = SWEEP_NONE;
        names->count = db_number(names->db, "SELECT count(*) FROM name", BIND_NONE);
    }
    return names->phase != SWEEP_NONE;
}
