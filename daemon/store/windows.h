/* The tables that say what is stored for which time: windows, and the spans in which sampling ran.
 *
 * Each part has windows at up to four levels. Merging stacks replaces the finer windows. Merging totals or
 * functions keeps them, as children of the new window, until age or the size cap takes them. So in every part
 * the windows without a parent hold each sample once, and a window's children hold all of it or are gone. */
#pragma once

#include "daemon/store/db.h"
#include "daemon/store/pack.h"

#define LEVEL_COUNT 4

/* A window lies between two neighbouring multiples of its level's length. */
int64_t level_length(unsigned level);

static inline int64_t time_floor(int64_t time_ns, int64_t length_ns)
{
    return time_ns - time_ns % length_ns;
}

/* What merging has given up. These numbers are stored. */
typedef enum {
    LOSS_POOLED = 1 << 0,    /* small processes share a payload */
    LOSS_PRUNED = 1 << 1,    /* rare stacks or functions are [pruned]; stacks have no thread */
    LOSS_PROCESSES = 1 << 2, /* threads and pooled processes are not even listed */
    LOSS_PAUSES = 1 << 3,    /* short pauses share a record */
    LOSS_DAMAGE = 1 << 4,    /* a window that went into this one could not be read */
} Loss;

typedef struct {
    int64_t id; /* rises with each new window; modulo PART_COUNT it is the part */
    int64_t parent;
    Part part;
    unsigned level;
    int64_t since_ns;
    int64_t until_ns;
    uint64_t lost;
    uint32_t losses; /* Loss */
    uint32_t folds;  /* how often it has been shrunk in place */
    uint64_t bytes;
} Window;

/* Each appends to an array of Window, oldest first. */
void windows_find_roots(Db *db, Part part, unsigned level, Period overlapping, unsigned limit, GArray *found);
void windows_find_children(Db *db, const Window *parent, GArray *found);
/* The oldest of the roots that have been folded least. */
void windows_find_least_folded(Db *db, Part part, unsigned level, GArray *found);

/* The children in the oldest family at this level that has not been folded. Returns the size of all such. */
uint64_t windows_find_unfolded_family(Db *db, Part part, unsigned level, GArray *found);

/* The start of the oldest root, or INT64_MAX. */
int64_t windows_oldest_root(Db *db, Part part, unsigned level);
/* The parent of the oldest children at this level, or 0; with the end of the first of them. */
int64_t windows_oldest_family(Db *db, Part part, unsigned level, int64_t *until_ns);
uint64_t windows_bytes(Db *db, Part part, unsigned level);

/* NULL if it is damaged. */
Blob *window_load(Db *db, const Window *window, ZSTD_DCtx *zstd);
/* Sets `id` and `bytes`. */
void window_insert(Db *db, Window *window, GBytes *blob);
void window_adopt(Db *db, const Window *parent, const Window *child);
/* Both delete all descendants too. */
void window_delete(Db *db, const Window *window);
void windows_delete_family(Db *db, Part part, unsigned level, int64_t parent);

/* The window that one part of a pack becomes. */
Window window_of_pack(const Pack *pack, Part part);

/* Ages are measured on a clock that follows the wall clock over a long jump ahead only once it has lasted for
 * `patience_ns` of running time, so that a wrong date does not expire the history. */
void spans_add(Db *db, const Span *span, int64_t patience_ns);
int64_t spans_trusted_time(Db *db);
/* Appends to an array of Span. */
void spans_list(Db *db, GArray *found);
/* From the first sampled moment to the last; zeros if there is none. */
Period spans_extent(Db *db);
void spans_forget_before(Db *db, int64_t time_ns);
