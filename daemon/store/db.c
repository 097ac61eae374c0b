#include "daemon/store/db.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <unistd.h>

#define APPLICATION_ID 0x70726f66 /* "prof" */
/* Keeps the log's index on the heap, so that a full disk stops no reading, and keeps other programs out. */
#define VFS "unix-excl"
#define LOG_SUFFIX "-wal"

/* clang-format off */
static const char create_schema[] =
    "PRAGMA page_size = " G_STRINGIFY(DB_PAGE_BYTES) ";"
    "PRAGMA auto_vacuum = INCREMENTAL;"
    "PRAGMA journal_mode = WAL;"
    "BEGIN;"
    "CREATE TABLE name (id INTEGER PRIMARY KEY, hash INTEGER, body BLOB);"
    "CREATE INDEX name_by_hash ON name (hash);"
    "CREATE TABLE span (id INTEGER PRIMARY KEY, since, until, hz, cpus, trusted, doubted);"
    "CREATE TABLE blob (id INTEGER PRIMARY KEY, data BLOB);"
    "CREATE TABLE windows (part, level, parent, since, id, until, lost, losses, folds, bytes,"
    "  PRIMARY KEY (part, level, parent, since, id)) WITHOUT ROWID;"
    "CREATE TABLE usage (part, level, bytes, PRIMARY KEY (part, level)) WITHOUT ROWID;"
    "CREATE TRIGGER window_added AFTER INSERT ON windows BEGIN"
    "  INSERT INTO usage VALUES (new.part, new.level, new.bytes)"
    "    ON CONFLICT DO UPDATE SET bytes = bytes + new.bytes;"
    "END;"
    "CREATE TRIGGER window_removed AFTER DELETE ON windows BEGIN"
    "  UPDATE usage SET bytes = bytes - old.bytes WHERE part = old.part AND level = old.level;"
    "  DELETE FROM blob WHERE id = old.id;"
    "END;"
    "PRAGMA application_id = " G_STRINGIFY(APPLICATION_ID) ";"
    "PRAGMA user_version = " G_STRINGIFY(DB_SCHEMA_VERSION) ";"
    "COMMIT;";

/* With a log, NORMAL survives any crash of the process, and a power cut costs the last commits at most. */
static const char configure_connection[] =
    "PRAGMA synchronous = NORMAL;"
    "PRAGMA secure_delete = OFF;"
    "PRAGMA temp_store = MEMORY;"
    "PRAGMA cache_size = 96;";
/* clang-format on */

struct Db {
    char *path;
    char *log_path;
    sqlite3 *handle;
    GHashTable *statements;
    bool has_schema;
    bool damaged;
    char *failure;
};

static void note_result(Db *db, int result)
{
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE || db->failure)
        return;
    /* The statements are fixed, so a plain error or a broken constraint means that the tables are not ours.
     */
    db->damaged |= result == SQLITE_CORRUPT || result == SQLITE_NOTADB || result == SQLITE_ERROR ||
                   result == SQLITE_CONSTRAINT;
    int cause = result == SQLITE_IOERR || result == SQLITE_CANTOPEN ? sqlite3_system_errno(db->handle) : 0;
    db->failure = g_strdup(result == SQLITE_FULL ? "the disk is full"
                           : cause               ? g_strerror(cause)
                                                 : sqlite3_errmsg(db->handle));
}

static void note_damage(Db *db, const char *cause)
{
    db->damaged = true;
    db->failure = g_strdup(cause);
}

static void execute(Db *db, const char *script)
{
    if (!db->failure)
        note_result(db, sqlite3_exec(db->handle, script, NULL, NULL, NULL));
}

static void finalize(gpointer statement)
{
    sqlite3_finalize(statement);
}

static Db *db_new(const char *path)
{
    Db *db = g_new0(Db, 1);
    db->path = g_strdup(path);
    db->log_path = g_strconcat(path, LOG_SUFFIX, NULL);
    db->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
    return db;
}

/* Closing would otherwise copy the log into the file, and delete it. */
static void leave_files_alone(Db *db)
{
    if (db->handle)
        sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
}

static void disconnect(Db *db)
{
    g_hash_table_remove_all(db->statements);
    sqlite3_close(g_steal_pointer(&db->handle));
    db->has_schema = false;
}

void db_empty_log(Db *db)
{
    if (db->handle)
        sqlite3_wal_checkpoint_v2(db->handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
}

/* The commit stands whether this works or not. */
static int on_commit(void *db, sqlite3 *handle G_GNUC_UNUSED, const char *name G_GNUC_UNUSED, int pages)
{
    if (pages >= DB_LOG_BYTES / DB_PAGE_BYTES)
        db_empty_log(db);
    return SQLITE_OK;
}

static void connect_file(Db *db)
{
    note_result(db, sqlite3_open_v2(db->path, &db->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, VFS));
    execute(db, configure_connection);
    if (!db->failure)
        sqlite3_wal_hook(db->handle, on_commit, db);
}

/* History is private, and SQLite gives the log the mode of the file. */
static void create_file(Db *db)
{
    int fd = open(db->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
    else if (errno != EEXIST)
        db->failure = g_strdup(g_strerror(errno));
}

static uint64_t file_bytes(const char *path)
{
    GStatBuf status;
    return g_stat(path, &status) == 0 ? status.st_size : 0;
}

static bool check_schema(Db *db, GError **error)
{
    db->has_schema = true;
    int64_t version = db_number(db, "PRAGMA user_version", BIND_NONE);
    if (version > DB_SCHEMA_VERSION) {
        if (file_bytes(db->log_path))
            leave_files_alone(db);
        return error_set(error,
                         "%s is from a newer profd (schema %" G_GINT64_FORMAT
                         ", and this one knows %d); upgrade profd, or use another --state-dir",
                         db->path, version, DB_SCHEMA_VERSION);
    }
    bool ours = db_number(db, "PRAGMA application_id", BIND_NONE) == APPLICATION_ID;
    db->has_schema = db_number(db, "SELECT count(*) FROM sqlite_schema", BIND_NONE) > 0;
    if (db->has_schema && !db->failure && (!ours || version != DB_SCHEMA_VERSION))
        note_damage(db, "it is not a profd store");
    return db->damaged || db_check(db, error);
}

Db *db_open(const char *directory, GError **error)
{
    g_autofree char *absolute = g_canonicalize_filename(directory, NULL);
    g_autofree char *file = g_build_filename(absolute, DB_FILE_NAME, NULL);
    g_autoptr(Db) db = db_new(file);
    if (file_bytes(db->path)) {
        connect_file(db);
        if (!check_schema(db, error))
            return NULL;
    }
    if (access(g_file_test(file, G_FILE_TEST_EXISTS) ? file : absolute, W_OK) != 0) {
        error_set_errno(error, "cannot write %s", file);
        return NULL;
    }
    return g_steal_pointer(&db);
}

Db *db_snapshot(const Db *db)
{
    Db *snapshot = db_new(db->path);
    if (!db->has_schema)
        return snapshot;
    connect_file(snapshot);
    leave_files_alone(snapshot);
    execute(snapshot, "BEGIN; PRAGMA schema_version"); /* the first read fixes what a transaction sees */
    snapshot->has_schema = true;
    return snapshot;
}

void db_close(Db *db)
{
    if (!db)
        return;
    disconnect(db);
    g_hash_table_unref(db->statements);
    g_free(db->path);
    g_free(db->log_path);
    g_free(db->failure);
    g_free(db);
}

bool db_check(Db *db, GError **error)
{
    g_autofree char *failure = g_steal_pointer(&db->failure);
    return !failure || error_set(error, "%s: %s", db->path, failure);
}

void db_begin(Db *db)
{
    if (!db->has_schema) {
        disconnect(db);
        create_file(db);
        if (!db->failure)
            connect_file(db);
        execute(db, create_schema);
        db->has_schema = !db->failure;
    }
    db_run(db, "BEGIN", BIND_NONE);
}

bool db_commit(Db *db, GError **error)
{
    db_run(db, "COMMIT", BIND_NONE);
    if (db->failure && db->handle)
        sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL); /* fails if SQLite has done it already */
    return db_check(db, error);
}

bool db_is_damaged(const Db *db)
{
    return db->damaged;
}

bool db_is_gone(const Db *db)
{
    int moved = 0;
    if (db->has_schema)
        sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

char *db_set_aside(Db *db)
{
    leave_files_alone(db);
    disconnect(db);
    db->damaged = false;
    g_clear_pointer(&db->failure, g_free);

    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *stamp = g_date_time_format(now, "%Y%m%dT%H%M%S.%fZ");
    g_autofree char *path = g_strdup_printf("%s.damaged-%s", db->path, stamp);
    g_autofree char *log_path = g_strconcat(path, LOG_SUFFIX, NULL);
    if (g_rename(db->path, path) != 0)
        return NULL;
    g_rename(db->log_path, log_path); /* there may be none */
    return g_steal_pointer(&path);
}

uint64_t db_file_bytes(const Db *db)
{
    return file_bytes(db->path) + file_bytes(db->log_path);
}

Rows *db_select(Db *db, const char *sql, Bindings bindings)
{
    if (db->failure || !db->has_schema)
        return NULL;
    Rows *rows = g_hash_table_lookup(db->statements, sql);
    if (!rows) {
        note_result(db, sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &rows, NULL));
        if (!rows)
            return NULL;
        g_hash_table_insert(db->statements, (char *)sql, rows);
    }
    int count = sqlite3_bind_parameter_count(rows);
    if (bindings.blob)
        sqlite3_bind_blob64(rows, count--, bindings.blob, bindings.blob_size, SQLITE_STATIC);
    for (int i = 0; bindings.numbers && i < count; i++)
        sqlite3_bind_int64(rows, i + 1, bindings.numbers[i]);
    return rows;
}

bool db_next(Db *db, Rows *rows)
{
    int result = rows && !db->failure ? sqlite3_step(rows) : SQLITE_DONE;
    note_result(db, result);
    return result == SQLITE_ROW;
}

void db_run(Db *db, const char *sql, Bindings bindings)
{
    g_autoptr(Rows) rows = db_select(db, sql, bindings);
    while (db_next(db, rows))
        continue;
}

void db_change(Db *db, const char *sql, Bindings bindings)
{
    db_run(db, sql, bindings);
    if (!db->failure && sqlite3_changes(db->handle) == 0)
        note_damage(db, "its rows are out of order");
}

int64_t db_number(Db *db, const char *sql, Bindings bindings)
{
    g_autoptr(Rows) rows = db_select(db, sql, bindings);
    return db_next(db, rows) ? sqlite3_column_int64(rows, 0) : 0;
}
