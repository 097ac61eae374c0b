/* Three rules, each for what the one before has left: paths that differ only in a release's stamp; paths that
 * are each other's longest match from the end; files that hold a function whose name no other file has. */
#include "cli/match_files.h"

#include <string.h>

static const char stamp_pattern[] = "(?<=/releases/)[^/]+"
                                    "|(?<![a-z])(?=[a-f]*\\d)[0-9a-f]{7,}(?![a-z])" /* a commit or a time */
                                    "|\\d+(?:[.-]\\d+)+"                            /* a version or a date */
                                    "|(?<=[.-])(?=\\w*\\d)\\w{8}(?=\\.[cm]?js$)";   /* a bundler's hash */

typedef struct {
    const Profile *profile;
    GHashTable *keys;      /* path -> the path without its stamps */
    GHashTable *unmatched; /* keys that the other side lacks */
} Side;

static bool has_script(const FrameInfo *frame)
{
    return frame->kind == FRAME_SCRIPT && frame->file;
}

static void side_init(Side *side, const Profile *profile, const GRegex *stamps)
{
    *side = (Side){profile, g_hash_table_new_full(NULL, NULL, NULL, g_free),
                   g_hash_table_new(g_str_hash, g_str_equal)};
    for (FrameId id = 0; id < profile->frames.count; id++) {
        const FrameInfo *frame = profile_frame(profile, id);
        if (!has_script(frame) || g_hash_table_contains(side->keys, frame->file))
            continue;
        char *key =
            g_regex_replace_literal(stamps, frame->file, -1, 0, "*", 0, NULL) ?: g_strdup(frame->file);
        g_hash_table_insert(side->keys, (gpointer)frame->file, key);
        g_hash_table_add(side->unmatched, key);
    }
}

/* Where two files claim one word, it leads to neither. */
static void claim(GHashTable *index, const char *word, const char *key)
{
    gpointer holder;
    bool disputed = g_hash_table_lookup_extended(index, word, NULL, &holder) && g_strcmp0(holder, key) != 0;
    g_hash_table_insert(index, (gpointer)word, disputed ? NULL : (gpointer)key);
}

/* The next shorter ending of a path, or NULL. A library's file is not cut from its package's name. */
static const char *next_ending(const char *ending)
{
    const char *slash = strchr(ending, '/');
    bool in_package = g_str_has_prefix(ending, "node_modules/") || g_str_has_prefix(ending, "site-packages/");
    return slash && !(in_package && !strstr(slash, "/node_modules/")) ? slash + 1 : NULL;
}

static GHashTable *index_endings(const Side *side)
{
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree const char **keys = (const char **)g_hash_table_get_keys_as_array(side->unmatched, NULL);
    for (const char **key = keys; *key; key++)
        for (const char *ending = *key; ending; ending = next_ending(ending))
            claim(index, ending, *key);
    return index;
}

static const char *find_by_ending(GHashTable *index, const char *key)
{
    gpointer found = NULL;
    while (key && !g_hash_table_lookup_extended(index, key, NULL, &found))
        key = next_ending(key);
    return found;
}

static void pair(Side *old, Side *new, GHashTable *renames, const char *old_key, const char *new_key)
{
    if (!old_key || !new_key || !g_hash_table_contains(old->unmatched, old_key) ||
        !g_hash_table_remove(new->unmatched, new_key))
        return;
    g_hash_table_remove(old->unmatched, old_key);
    g_hash_table_insert(renames, (gpointer)old_key, (gpointer)new_key);
}

static void pair_by_path(Side *old, Side *new, GHashTable *renames)
{
    g_autofree const char **keys = (const char **)g_hash_table_get_keys_as_array(old->unmatched, NULL);
    for (const char **key = keys; *key; key++)
        pair(old, new, renames, *key, *key);
    g_autoptr(GHashTable) old_endings = index_endings(old);
    g_autoptr(GHashTable) new_endings = index_endings(new);
    for (const char **key = keys; *key; key++) {
        const char *found = find_by_ending(new_endings, *key);
        if (g_strcmp0(find_by_ending(old_endings, found), *key) == 0)
            pair(old, new, renames, *key, found);
    }
}

static GHashTable *index_names(const Side *side)
{
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    for (FrameId id = 0; id < side->profile->frames.count; id++) {
        const FrameInfo *frame = profile_frame(side->profile, id);
        bool in_package = has_script(frame) &&
                          (strstr(frame->file, "node_modules/") || strstr(frame->file, "site-packages/"));
        if (has_script(frame) && !in_package && !strchr("(<", frame->name[0]))
            claim(index, frame->name, g_hash_table_lookup(side->keys, frame->file));
    }
    return index;
}

static void pair_by_function(Side *old, Side *new, GHashTable *renames)
{
    g_autoptr(GHashTable) old_names = index_names(old);
    g_autoptr(GHashTable) new_names = index_names(new);
    for (FrameId id = 0; id < old->profile->frames.count; id++) {
        const char *name = profile_frame(old->profile, id)->name;
        pair(old, new, renames, g_hash_table_lookup(old_names, name), g_hash_table_lookup(new_names, name));
    }
}

static void add_paths(GHashTable *files, const Side *side, GHashTable *renames)
{
    GHashTableIter at;
    gpointer path, key;
    for (g_hash_table_iter_init(&at, side->keys); g_hash_table_iter_next(&at, &path, &key);)
        g_hash_table_insert(files, path, g_strdup(g_hash_table_lookup(renames, key) ?: key));
}

GHashTable *match_files(const Profile *old, const Profile *new)
{
    g_autoptr(GRegex) stamps = g_regex_new(stamp_pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GHashTable) renames = g_hash_table_new(g_str_hash, g_str_equal);
    Side sides[2];
    side_init(&sides[0], old, stamps);
    side_init(&sides[1], new, stamps);
    pair_by_path(&sides[0], &sides[1], renames);
    pair_by_function(&sides[0], &sides[1], renames);
    GHashTable *files = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (size_t i = 0; i < G_N_ELEMENTS(sides); i++)
        add_paths(files, &sides[i], renames);
    for (size_t i = 0; i < G_N_ELEMENTS(sides); i++) {
        g_hash_table_unref(sides[i].unmatched);
        g_hash_table_unref(sides[i].keys);
    }
    return files;
}
