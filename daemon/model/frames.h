/* Interned frames: equal frames are one object, so a stack is an array of pointers. Main thread only. */
#pragma once

#include "proto/frame.h"

#include <glib.h>

/* Longer strings are cut at a character boundary. */
#define FRAME_MAX_TEXT 1024

typedef struct {
    FrameInfo info; /* its strings are interned GRefStrings */
    uint32_t references;
    uint32_t store_slot; /* the store's to use; starts as 0 */
    uint64_t store_name; /* likewise, on its writer's thread */
} Frame;

typedef struct FrameTable FrameTable;

/* The text as frames hold it: a reference to an interned GRefString. NULL for NULL. */
char *frame_text(const char *text);

FrameTable *frame_table_new(void);
void frame_table_free(FrameTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FrameTable, frame_table_free)

/* Copies `info`, whose strings may hold any bytes. The frame lives until the next sweep, unless referenced.
 */
Frame *frame_table_intern(FrameTable *table, const FrameInfo *info);
/* The same but quicker, for strings that are from frame_text or from a frame. The tier may be any. */
Frame *frame_table_intern_known(FrameTable *table, const FrameInfo *info);
/* Frees the frames that nobody references. Never runs while a sample is being named. */
void frame_table_sweep(FrameTable *table);

static inline Frame *frame_ref(Frame *frame)
{
    frame->references++;
    return frame;
}

static inline void frame_unref(Frame *frame)
{
    if (frame)
        frame->references--;
}
