/* The table of names: each function, program and lone string is stored once, and blobs hold its id. Ids are
 * given out in memory, so a window can be packed, and asked about, while the disk takes nothing. */
#pragma once

#include "daemon/model/sample.h"
#include "daemon/store/blob.h"
#include "daemon/store/db.h"

typedef struct Names Names;

Names *names_new(Db *db);
void names_free(Names *names);

NameId names_text(Names *names, const char *text);
NameId names_function(Names *names, const FrameInfo *frame);
/* The same, remembered in the frame. */
NameId names_frame(Names *names, Frame *frame);
/* What the processes of one program have in common: everything but the PID and the start time. */
NameId names_program(Names *names, const Origin *origin);

/* Inserts the new names, inside the caller's transaction; names_saved() follows its commit. */
void names_save(Names *names);
void names_saved(Names *names);
void names_drop_unsaved(Names *names);
size_t names_unsaved_bytes(const Names *names);
/* An upper bound on the number stored. */
uint32_t names_count(const Names *names);

/* Frees the names that no blob uses, a little at each step, inside the caller's transactions. Steps need that
 * nothing is unsaved, and return false after the last. A step that fails to commit must cancel the sweep. */
void names_start_sweep(Names *names);
bool names_sweep_step(Names *names, ZSTD_DCtx *zstd);
void names_cancel_sweep(Names *names);

/* The way back, for a query. */
typedef struct NameReader NameReader;

/* Sees `snapshot`, and the names that are unsaved now. */
NameReader *name_reader_new(const Names *names, Db *snapshot);
void name_reader_free(NameReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NameReader, name_reader_free)

/* Strings live as long as the reader. A name that is missing or damaged reads as [unknown]. */
const char *name_reader_text(NameReader *reader, NameId id);
FrameInfo name_reader_frame(NameReader *reader, const StoredFrame *stored);
Tags name_reader_program(NameReader *reader, NameId id);
