/* The SQLite file. Like a cursor's, its errors stick: after the first, statements do nothing and give no
 * rows, so a caller checks once, with db_check() or db_commit(). A connection belongs to one thread at a
 * time. */
#pragma once

#include "proto/error.h"

#include <sqlite3.h>
#include <stdint.h>

#define DB_FILE_NAME "history.db"
#define DB_SCHEMA_VERSION 1
#define DB_PAGE_BYTES 4096
/* The log is copied into the file, and cut back, when it passes this size. */
#define DB_LOG_BYTES (48 * DB_PAGE_BYTES)

typedef struct Db Db;

/* Fails for a file that cannot be read, or is from a newer version. A damaged file opens: see
 * db_is_damaged(). A new one gets its schema in the first db_begin() that the disk allows, and has no rows
 * until then. */
Db *db_open(const char *directory, GError **error);
/* A second connection, which sees the file as it is now for as long as it stays open. */
Db *db_snapshot(const Db *db);
void db_close(Db *db);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Db, db_close)

/* Reports and forgets the error, if there is one. */
bool db_check(Db *db, GError **error);
void db_begin(Db *db);
/* Rolls back if anything has failed. */
bool db_commit(Db *db, GError **error);

/* Copies the log into the file and cuts it back, unless a query reads it or the disk is full. */
void db_empty_log(Db *db);

bool db_is_damaged(const Db *db);
/* Has someone deleted or renamed the file? */
bool db_is_gone(const Db *db);
/* Starts an empty store. Returns the new path of the old one, or NULL if it was gone or cannot be moved. */
char *db_set_aside(Db *db);
/* Of the file and its log. */
uint64_t db_file_bytes(const Db *db);

/* The rows of a statement; may be NULL. Only one at a time may be open for each SQL text. */
typedef sqlite3_stmt Rows;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rows, sqlite3_reset)

typedef struct {
    const int64_t *numbers; /* ?1, ?2, ... */
    const void *blob;       /* if set, the last parameter */
    size_t blob_size;
} Bindings;

#define BIND(...) ((Bindings){.numbers = (const int64_t[]){__VA_ARGS__}})
#define BIND_NONE ((Bindings){0})
#define BIND_BLOB(data, size, ...) ((Bindings){(const int64_t[]){__VA_ARGS__}, data, size})

/* `sql` is a literal: statements are cached by its address. */
Rows *db_select(Db *db, const char *sql, Bindings bindings);
bool db_next(Db *db, Rows *rows);
void db_run(Db *db, const char *sql, Bindings bindings);
/* For a row that was just read: if it cannot be found again, the file is damaged. */
void db_change(Db *db, const char *sql, Bindings bindings);
/* The first column of the first row, or 0. */
int64_t db_number(Db *db, const char *sql, Bindings bindings);
