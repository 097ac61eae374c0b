#include "daemon/model/frames.h"

#include "bpf/walk/env.h"

#include <string.h>

struct FrameTable {
    GHashTable *frames;
};

static guint frame_hash(gconstpointer key)
{
    const FrameInfo *info = key;
    uint64_t mixed = (uintptr_t)info->name * 31 + (uintptr_t)info->file * 17 + (uintptr_t)info->tier;
    mixed += ((uint64_t)info->start_line << 32) + ((uint64_t)info->line << 8) + info->flags;
    return walk_mix(mixed) >> 32;
}

static gboolean frame_equal(gconstpointer left, gconstpointer right)
{
    const FrameInfo *a = left, *b = right;
    return a->name == b->name && a->file == b->file && a->module == b->module && a->tier == b->tier &&
           a->start_line == b->start_line && a->line == b->line && a->kind == b->kind && a->flags == b->flags;
}

static void release(const char *text)
{
    if (text)
        g_ref_string_release((char *)text);
}

static void acquire(const char *text)
{
    if (text)
        g_ref_string_acquire((char *)text);
}

/* All but the tier. */
static void for_each_name(const FrameInfo *info, void (*visit)(const char *text))
{
    visit(info->name);
    visit(info->file);
    visit(info->module);
}

static void frame_free(gpointer frame)
{
    for_each_name(frame, release);
    release(((Frame *)frame)->info.tier);
    g_free(frame);
}

char *frame_text(const char *text)
{
    if (!text)
        return NULL;
    size_t length = strnlen(text, FRAME_MAX_TEXT);
    if (length < FRAME_MAX_TEXT && g_utf8_validate_len(text, length, NULL))
        return g_ref_string_new_intern(text);
    g_autofree char *valid = g_utf8_make_valid(text, length);
    return g_ref_string_new_intern(valid);
}

FrameTable *frame_table_new(void)
{
    FrameTable *table = g_new0(FrameTable, 1);
    table->frames = g_hash_table_new_full(frame_hash, frame_equal, frame_free, NULL);
    return table;
}

void frame_table_free(FrameTable *table)
{
    if (!table)
        return;
    g_hash_table_unref(table->frames);
    g_free(table);
}

Frame *frame_table_intern_known(FrameTable *table, const FrameInfo *info)
{
    FrameInfo key = *info;
    key.tier = frame_text(info->tier);
    Frame *frame = g_hash_table_lookup(table->frames, &key);
    if (frame) {
        release(key.tier);
        return frame;
    }
    for_each_name(&key, acquire);
    frame = g_new(Frame, 1);
    *frame = (Frame){.info = key};
    g_hash_table_add(table->frames, frame);
    return frame;
}

Frame *frame_table_intern(FrameTable *table, const FrameInfo *info)
{
    FrameInfo key = *info;
    key.name = frame_text(info->name);
    key.file = frame_text(info->file);
    key.module = frame_text(info->module);
    Frame *frame = frame_table_intern_known(table, &key);
    for_each_name(&key, release);
    return frame;
}

static gboolean is_unused(gpointer frame, gpointer value G_GNUC_UNUSED, gpointer data G_GNUC_UNUSED)
{
    return ((Frame *)frame)->references == 0;
}

void frame_table_sweep(FrameTable *table)
{
    g_hash_table_foreach_remove(table->frames, is_unused, NULL);
}
