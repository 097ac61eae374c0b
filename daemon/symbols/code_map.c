#include "daemon/symbols/code_map.h"

#include "bpf/walk/env.h"

#include <string.h>

/* Sorted pieces in sorted leaves: under half the memory of a GTree, and no pointers to chase. */
#define LEAF_PIECES 64
#define JOINED_PIECES (LEAF_PIECES / 4 * 3)
#define MAX_LEAVES (2 * CODE_MAP_MAX_PIECES / LEAF_PIECES)
#define KEPT_PIECES (CODE_MAP_MAX_PIECES / 4 * 3)
#define REGION_BITS 27
#define HINT_BITS 9
#define NAME_HASH_BITS 29

typedef struct {
    uint64_t start; /* of its first piece */
    CodePiece *pieces;
    uint32_t count; /* never 0 */
} Leaf;

typedef struct {
    uint32_t leaf : 24, piece : 8;
} Place;

struct CodeMap {
    GArray *leaves;
    size_t count, last_leaf;
    Place hints[1 << HINT_BITS]; /* by address: where it was last found. Checked on use. */
};

#define FOR_EACH_PIECE(leaves, piece)                                                                        \
    for (Leaf *leaf = (Leaf *)(leaves)->data; leaf < (Leaf *)(leaves)->data + (leaves)->len; leaf++)         \
        for (CodePiece *piece = leaf->pieces; piece < leaf->pieces + leaf->count; piece++)

static Leaf *leaf_at(const CodeMap *map, size_t index)
{
    return &g_array_index(map->leaves, Leaf, index);
}

static CodePiece *piece_at(const CodeMap *map, Place place)
{
    return &leaf_at(map, place.leaf)->pieces[place.piece];
}

static uint64_t end_of(const CodePiece *piece)
{
    return piece->start + piece->size;
}

static void release(CodePiece *piece)
{
    if (piece->is_named)
        frame_unref(piece->frame);
    piece->is_named = false;
}

static void leaf_clear(gpointer data)
{
    Leaf *leaf = data;
    for (size_t i = 0; i < leaf->count; i++)
        release(&leaf->pieces[i]);
    g_free(leaf->pieces);
}

static GArray *leaves_new(void)
{
    GArray *leaves = g_array_new(false, false, sizeof(Leaf));
    g_array_set_clear_func(leaves, leaf_clear);
    return leaves;
}

CodeMap *code_map_new(void)
{
    CodeMap *map = g_new0(CodeMap, 1);
    map->leaves = leaves_new();
    return map;
}

void code_map_free(CodeMap *map)
{
    if (!map)
        return;
    g_array_unref(map->leaves);
    g_free(map);
}

void code_map_clear(CodeMap *map)
{
    g_array_set_size(map->leaves, 0);
    map->count = 0;
}

size_t code_map_count(const CodeMap *map)
{
    return map->count;
}

size_t code_map_bytes(const CodeMap *map)
{
    return map->leaves->len * (sizeof(Leaf) + LEAF_PIECES * sizeof(CodePiece));
}

uint32_t code_name_hash(const char *name, size_t length)
{
    uint64_t hash = length;
    for (size_t i = 0; i < length; i += sizeof hash) {
        uint64_t word = 0;
        if (length - i >= sizeof word)
            memcpy(&word, name + i, sizeof word);
        else
            memcpy(&word, name + i, length - i);
        hash = walk_mix(hash ^ hash >> 32 ^ word);
    }
    return hash >> (64 - NAME_HASH_BITS);
}

/* Consecutive pieces are mostly neighbours, so the search starts where the last one ended. */
static size_t find_leaf(CodeMap *map, uint64_t address)
{
    size_t leaf = map->last_leaf, count = map->leaves->len;
    if (leaf < count && leaf_at(map, leaf)->start <= address &&
        (leaf + 1 == count || address < leaf_at(map, leaf + 1)->start))
        return leaf;
    for (leaf = 0; count > 1; count -= count / 2)
        leaf += count / 2 * (leaf_at(map, leaf + count / 2)->start <= address);
    return map->last_leaf = leaf;
}

/* The last piece that starts at or below `address`. */
static bool find_floor(CodeMap *map, uint64_t address, Place *place)
{
    if (map->count == 0 || address < leaf_at(map, 0)->start)
        return false;
    size_t leaf = find_leaf(map, address), piece = 0;
    const Leaf *found = leaf_at(map, leaf);
    for (size_t count = found->count; count > 1; count -= count / 2)
        piece += count / 2 * (found->pieces[piece + count / 2].start <= address);
    *place = (Place){leaf, piece};
    return true;
}

static bool find_overlap(CodeMap *map, uint64_t start, uint64_t size, Place *place)
{
    return find_floor(map, start + size - 1, place) && end_of(piece_at(map, *place)) > start;
}

bool code_map_overlaps(CodeMap *map, uint64_t start, uint64_t size)
{
    Place place;
    return find_overlap(map, start, size, &place);
}

CodePiece *code_map_find(CodeMap *map, uint64_t address)
{
    Place *hint = &map->hints[walk_mix(address) >> (64 - HINT_BITS)];
    bool is_right = hint->leaf < map->leaves->len && hint->piece < leaf_at(map, hint->leaf)->count &&
                    address - piece_at(map, *hint)->start < piece_at(map, *hint)->size;
    if (!is_right && !find_overlap(map, address, 1, hint))
        return NULL;
    CodePiece *piece = piece_at(map, *hint);
    return piece->is_gap ? NULL : piece;
}

/* Moves the pieces from `kept` on into a new leaf after this one. */
static void split(CodeMap *map, size_t index, size_t kept)
{
    Leaf *full = leaf_at(map, index);
    Leaf rest = {full->pieces[kept].start, g_new(CodePiece, LEAF_PIECES), full->count - kept};
    memcpy(rest.pieces, full->pieces + kept, rest.count * sizeof *rest.pieces);
    full->count = kept;
    g_array_insert_val(map->leaves, index + 1, rest);
}

/* The piece must overlap no other. */
static void insert(CodeMap *map, const CodePiece *piece)
{
    Place place = {0};
    size_t position = find_floor(map, piece->start, &place) ? place.piece + 1 : 0;
    if (map->count++ == 0) {
        Leaf first = {.pieces = g_new(CodePiece, LEAF_PIECES)};
        g_array_append_val(map->leaves, first);
    }
    Leaf *leaf = leaf_at(map, place.leaf);
    memmove(leaf->pieces + position + 1, leaf->pieces + position, (leaf->count++ - position) * sizeof *piece);
    leaf->pieces[position] = *piece;
    leaf->start = leaf->pieces[0].start;
    /* Code is mostly laid out upwards: a leaf that was filled at its end stays full. */
    if (leaf->count == LEAF_PIECES)
        split(map, place.leaf, position == LEAF_PIECES - 1 ? position : LEAF_PIECES / 2);
}

/* Without this, a JIT that reuses its addresses would leave ever more leaves, with ever fewer pieces. */
static void join_if_sparse(CodeMap *map, size_t index)
{
    if (index + 1 >= map->leaves->len)
        return;
    Leaf *leaf = leaf_at(map, index), *next = leaf + 1;
    if (leaf->count + next->count > JOINED_PIECES)
        return;
    memcpy(leaf->pieces + leaf->count, next->pieces, next->count * sizeof *next->pieces);
    leaf->count += next->count;
    next->count = 0;
    g_array_remove_index(map->leaves, index + 1);
}

static void remove_at(CodeMap *map, Place place)
{
    Leaf *leaf = leaf_at(map, place.leaf);
    CodePiece *piece = &leaf->pieces[place.piece];
    release(piece);
    memmove(piece, piece + 1, (--leaf->count - place.piece) * sizeof *piece);
    map->count--;
    if (leaf->count == 0)
        g_array_remove_index(map->leaves, place.leaf);
    else
        leaf->start = leaf->pieces[0].start;
    join_if_sparse(map, place.leaf);
    if (place.leaf > 0)
        join_if_sparse(map, place.leaf - 1);
}

static int compare_births(gconstpointer left, gconstpointer right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* About one piece in `parts` was born after this. */
static uint64_t birth_of_newest(const CodeMap *map, unsigned parts)
{
    g_autoptr(GArray) births = g_array_new(false, false, sizeof(uint64_t));
    for (size_t i = 0; i < map->leaves->len; i++)
        for (size_t j = 0; j < leaf_at(map, i)->count; j += LEAF_PIECES / 4)
            g_array_append_val(births, leaf_at(map, i)->pieces[j].born);
    g_array_sort(births, compare_births);
    return g_array_index(births, uint64_t, births->len - 1 - births->len / parts);
}

static gpointer region_of(const CodePiece *piece)
{
    return GSIZE_TO_POINTER(piece->start >> REGION_BITS);
}

/* Some of V8's bytecode looks like code, but lies in its heap. So if the regions in which samples have fallen
 * hold few enough pieces, those are the ones to keep. Otherwise the set is empty. */
static GHashTable *regions_to_keep(const CodeMap *map)
{
    GHashTable *regions = g_hash_table_new(NULL, NULL);
    FOR_EACH_PIECE(map->leaves, piece)
    if (piece->is_named)
        g_hash_table_add(regions, region_of(piece));
    size_t count = 0;
    FOR_EACH_PIECE(map->leaves, piece)
    count += g_hash_table_contains(regions, region_of(piece));
    if (count > CODE_MAP_MAX_PIECES / 2)
        g_hash_table_remove_all(regions);
    return regions;
}

/* Packs the leaves anew and, if that is not enough, forgets pieces. */
static void shrink(CodeMap *map)
{
    bool has_room = map->count <= KEPT_PIECES;
    g_autoptr(GHashTable) regions = regions_to_keep(map);
    uint64_t recent = birth_of_newest(map, g_hash_table_size(regions) ? 5 : 2);
    g_autoptr(GArray) old = map->leaves;
    map->leaves = leaves_new();
    map->count = 0;
    for (Leaf *leaf = (Leaf *)old->data; leaf < (Leaf *)old->data + old->len; leaf++) {
        for (CodePiece *piece = leaf->pieces; piece < leaf->pieces + leaf->count; piece++) {
            bool is_wanted = has_room || piece->is_named || piece->born > recent ||
                             g_hash_table_contains(regions, region_of(piece));
            if (is_wanted && map->count < KEPT_PIECES) {
                insert(map, piece);
                piece->is_named = false;
            }
        }
        /* Now, so that the new leaves take the memory of the old. */
        leaf_clear(leaf);
        *leaf = (Leaf){0};
    }
}

static bool is_same(const CodePiece *a, const CodePiece *b)
{
    return !a->is_gap && a->start == b->start && a->size == b->size && a->name_hash == b->name_hash;
}

/* Some JITs write over the end of live code, or announce a block and then its parts: a head survives. */
static void make_room(CodeMap *map, Place place, const CodePiece *piece)
{
    CodePiece *old = piece_at(map, place);
    uint64_t old_end = end_of(old);
    if (old->start < piece->start)
        old->size = piece->start - old->start;
    else
        remove_at(map, place);
    if (old_end > end_of(piece))
        insert(map, &(CodePiece){.start = end_of(piece), .size = old_end - end_of(piece), .is_gap = true});
}

void code_map_add(CodeMap *map, CodePiece piece)
{
    Place place;
    bool is_valid = piece.size > 0 && piece.size <= CODE_MAX_SIZE && end_of(&piece) > piece.start;
    bool overlaps = is_valid && find_overlap(map, piece.start, piece.size, &place);
    if (!is_valid || (overlaps && is_same(piece_at(map, place), &piece))) {
        release(&piece);
        return;
    }
    piece.is_reused |= overlaps;
    for (; overlaps; overlaps = find_overlap(map, piece.start, piece.size, &place))
        make_room(map, place, &piece);
    insert(map, &piece);
    if (map->count > CODE_MAP_MAX_PIECES || map->leaves->len > MAX_LEAVES)
        shrink(map);
}

void code_map_erase(CodeMap *map, uint64_t address)
{
    CodePiece *piece = code_map_find(map, address);
    if (piece) {
        release(piece);
        piece->is_gap = true;
    }
}
