#include "daemon/store/windows.h"

#include "daemon/store/store.h"

/* A restart or a correction of the clock by less than this is believed at once. */
#define CLOCK_TOLERANCE_NS NS_PER_HOUR

#define SELECT_WINDOWS "SELECT id, parent, since, until, lost, losses, folds, bytes FROM windows "
#define IN_FAMILY "WHERE part = ?1 AND level = ?2 AND parent = ?3 "

int64_t level_length(unsigned level)
{
    static const int64_t lengths[LEVEL_COUNT] = {HISTORY_WINDOW_NS, NS_PER_MINUTE, 10 * NS_PER_MINUTE,
                                                 NS_PER_HOUR};
    return lengths[level];
}

/* Keeps sums of damaged times from overflowing. */
static int64_t column_time(Rows *rows, int column)
{
    int64_t time_ns = sqlite3_column_int64(rows, column);
    return CLAMP(time_ns, 0, TIME_MAX_NS);
}

static void collect(Db *db, const char *sql, Bindings bindings, GArray *found)
{
    g_autoptr(Rows) rows = db_select(db, sql, bindings);
    while (db_next(db, rows)) {
        Window window = {
            .id = sqlite3_column_int64(rows, 0),
            .parent = sqlite3_column_int64(rows, 1),
            .part = bindings.numbers[0],
            .level = bindings.numbers[1],
            .since_ns = column_time(rows, 2),
            .until_ns = column_time(rows, 3),
            .lost = sqlite3_column_int64(rows, 4),
            .losses = sqlite3_column_int64(rows, 5),
            .folds = sqlite3_column_int64(rows, 6),
            .bytes = sqlite3_column_int64(rows, 7),
        };
        g_array_append_val(found, window);
    }
}

void windows_find_roots(Db *db, Part part, unsigned level, Period overlapping, unsigned limit, GArray *found)
{
    collect(db,
            SELECT_WINDOWS IN_FAMILY "AND since >= ?4 AND until > ?5 AND since < ?6 ORDER BY since LIMIT ?7",
            BIND(part, level, 0, time_floor(overlapping.since_ns, level_length(level)), overlapping.since_ns,
                 overlapping.until_ns, limit),
            found);
}

void windows_find_children(Db *db, const Window *parent, GArray *found)
{
    if (parent->level > 0 && parent->id)
        collect(db, SELECT_WINDOWS IN_FAMILY "ORDER BY since",
                BIND(parent->part, parent->level - 1, parent->id), found);
}

void windows_find_least_folded(Db *db, Part part, unsigned level, GArray *found)
{
    collect(db, SELECT_WINDOWS IN_FAMILY "ORDER BY folds, since LIMIT 1", BIND(part, level, 0), found);
}

#define UNFOLDED_CHILDREN "FROM windows WHERE part = ? AND level = ? AND parent > 0 AND folds = 0"

uint64_t windows_find_unfolded_family(Db *db, Part part, unsigned level, GArray *found)
{
    int64_t parent = db_number(db, "SELECT min(parent) " UNFOLDED_CHILDREN, BIND(part, level));
    windows_find_children(db, &(Window){.id = parent, .part = part, .level = level + 1}, found);
    return db_number(db, "SELECT sum(bytes) " UNFOLDED_CHILDREN, BIND(part, level));
}

int64_t windows_oldest_root(Db *db, Part part, unsigned level)
{
    g_autoptr(Rows) rows =
        db_select(db, "SELECT since FROM windows " IN_FAMILY "ORDER BY since LIMIT 1", BIND(part, level, 0));
    return db_next(db, rows) ? column_time(rows, 0) : INT64_MAX;
}

int64_t windows_oldest_family(Db *db, Part part, unsigned level, int64_t *until_ns)
{
    g_autoptr(Rows) rows = db_select(db,
                                     "SELECT parent, until FROM windows WHERE part = ? AND level = ? AND "
                                     "parent > 0 ORDER BY parent, since LIMIT 1",
                                     BIND(part, level));
    if (!db_next(db, rows))
        return 0;
    *until_ns = column_time(rows, 1);
    return sqlite3_column_int64(rows, 0);
}

uint64_t windows_bytes(Db *db, Part part, unsigned level)
{
    return db_number(db, "SELECT max(bytes, 0) FROM usage WHERE part = ? AND level = ?", BIND(part, level));
}

Blob *window_load(Db *db, const Window *window, ZSTD_DCtx *zstd)
{
    g_autoptr(Rows) rows = db_select(db, "SELECT data FROM blob WHERE id = ?", BIND(window->id));
    const void *data = db_next(db, rows) ? sqlite3_column_blob(rows, 0) : NULL;
    return data ? blob_open(zstd, data, sqlite3_column_bytes(rows, 0)) : NULL;
}

/* What a window takes beside its blob's bytes. */
#define ROW_BYTES 64

void window_insert(Db *db, Window *window, GBytes *blob)
{
    uint64_t serial = db_number(db, "SELECT max(id) FROM blob", BIND_NONE) / PART_COUNT + 1;
    window->id = serial * PART_COUNT + window->part;
    window->bytes = g_bytes_get_size(blob) + ROW_BYTES;
    db_run(db, "INSERT INTO blob VALUES (?, ?)",
           BIND_BLOB(g_bytes_get_data(blob, NULL), g_bytes_get_size(blob), window->id));
    db_run(db, "INSERT INTO windows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
           BIND(window->part, window->level, window->parent, window->since_ns, window->id, window->until_ns,
                window->lost, window->losses, window->folds, window->bytes));
}

void window_adopt(Db *db, const Window *parent, const Window *child)
{
    db_change(db, "UPDATE windows SET parent = ?6 " IN_FAMILY "AND since = ?4 AND id = ?5",
              BIND(child->part, child->level, 0, child->since_ns, child->id, parent->id));
}

void window_delete(Db *db, const Window *window)
{
    if (window->level > 0 && window->id)
        windows_delete_family(db, window->part, window->level - 1, window->id);
    db_change(db, "DELETE FROM windows " IN_FAMILY "AND since = ?4 AND id = ?5",
              BIND(window->part, window->level, window->parent, window->since_ns, window->id));
}

void windows_delete_family(Db *db, Part part, unsigned level, int64_t parent)
{
    g_autoptr(GArray) family = g_array_new(FALSE, FALSE, sizeof(Window));
    windows_find_children(db, &(Window){.id = parent, .part = part, .level = level + 1}, family);
    for (guint i = 0; i < family->len; i++)
        window_delete(db, &g_array_index(family, Window, i));
}

Window window_of_pack(const Pack *pack, Part part)
{
    return (Window){
        .part = part, .since_ns = pack->window_ns, .until_ns = pack->span.until_ns, .lost = pack->lost};
}

#define OF_LAST_SPAN "FROM span ORDER BY id DESC LIMIT 1"

int64_t spans_trusted_time(Db *db)
{
    g_autoptr(Rows) rows = db_select(db, "SELECT trusted " OF_LAST_SPAN, BIND_NONE);
    return db_next(db, rows) ? column_time(rows, 0) : 0;
}

void spans_add(Db *db, const Span *span, int64_t patience_ns)
{
    int64_t elapsed = span->until_ns - span->since_ns, before = spans_trusted_time(db);
    int64_t trusted = before + elapsed;
    int64_t doubted = db_number(db, "SELECT doubted + ? " OF_LAST_SPAN, BIND(elapsed));
    if (!before || span->until_ns <= trusted + CLOCK_TOLERANCE_NS || doubted >= patience_ns) {
        trusted = span->until_ns;
        doubted = 0;
    }
    db_run(
        db,
        "INSERT OR REPLACE INTO span SELECT id, coalesce(last.since, ?1), ?2, ?3, ?4, ?5, ?6 FROM (SELECT 1) "
        "LEFT JOIN (SELECT * " OF_LAST_SPAN ") AS last ON until = ?1 AND hz = ?3 AND cpus = ?4",
        BIND(span->since_ns, span->until_ns, span->hz, span->cpus, trusted, doubted));
}

void spans_list(Db *db, GArray *found)
{
    g_autoptr(Rows) rows = db_select(db, "SELECT since, until, hz, cpus FROM span", BIND_NONE);
    while (db_next(db, rows)) {
        Span span = {column_time(rows, 0), column_time(rows, 1), sqlite3_column_int(rows, 2),
                     sqlite3_column_int(rows, 3)};
        g_array_append_val(found, span);
    }
}

Period spans_extent(Db *db)
{
    g_autoptr(Rows) rows = db_select(db, "SELECT min(since), max(until) FROM span", BIND_NONE);
    return db_next(db, rows) ? (Period){column_time(rows, 0), column_time(rows, 1)} : (Period){0};
}

void spans_forget_before(Db *db, int64_t time_ns)
{
    /* The last span stays, if empty: it holds the trusted clock. */
    db_run(db, "DELETE FROM span WHERE until <= ? AND id < (SELECT max(id) FROM span)", BIND(time_ns));
    db_run(db, "UPDATE span SET since = ?1, until = max(until, ?1) WHERE since < ?1", BIND(time_ns));
}
