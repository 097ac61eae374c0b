#include "daemon/symbols/code_map.h"

#include <string.h>

/* Sorted pieces in sorted leaves: under half the memory of a GTree, and no pointers to chase. */
#define LEAF_PIECES 64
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
    size_t count;
    Place hints[1 << HINT_BITS]; /* by address: where it was last found. Checked on use. */
};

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

uint32_t code_name_hash(const char *name, size_t length)
{
    uint64_t hash = length;
    for (size_t i = 0; i < length; i += sizeof hash) {
        uint64_t word = 0;
        if (length - i >= sizeof word)
            memcpy(&word, name + i, sizeof word);
        else
            memcpy(&word, name + i, length - i);
        hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
    }
    return hash >> (64 - NAME_HASH_BITS);
}

/* The last piece that starts at or below `address`. */
static bool find_floor(const CodeMap *map, uint64_t address, Place *place)
{
    if (map->count == 0 || address < leaf_at(map, 0)->start)
        return false;
    size_t leaf = 0, piece = 0;
    for (size_t span = map->leaves->len; span > 1; span -= span / 2)
        leaf += leaf_at(map, leaf + span / 2)->start <= address ? span / 2 : 0;
    const Leaf *found = leaf_at(map, leaf);
    for (size_t span = found->count; span > 1; span -= span / 2)
        piece += found->pieces[piece + span / 2].start <= address ? span / 2 : 0;
    *place = (Place){leaf, piece};
    return true;
}

static bool find_overlap(const CodeMap *map, uint64_t start, uint64_t size, Place *place)
{
    return find_floor(map, start + size - 1, place) && end_of(piece_at(map, *place)) > start;
}

bool code_map_overlaps(const CodeMap *map, uint64_t start, uint64_t size)
{
    Place place;
    return find_overlap(map, start, size, &place);
}

CodePiece *code_map_find(CodeMap *map, uint64_t address)
{
    Place *hint = &map->hints[address * 0x9e3779b97f4a7c15 >> (64 - HINT_BITS)];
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
}

static int compare_births(gconstpointer left, gconstpointer right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static uint64_t median_birth(const CodeMap *map)
{
    g_autoptr(GArray) births = g_array_new(false, false, sizeof(uint64_t));
    for (size_t i = 0; i < map->leaves->len; i++)
        g_array_append_val(births, leaf_at(map, i)->pieces[leaf_at(map, i)->count / 2].born);
    g_array_sort(births, compare_births);
    return g_array_index(births, uint64_t, births->len / 2);
}

static void forget_older_half(CodeMap *map)
{
    uint64_t median = median_birth(map);
    g_autoptr(GArray) old = map->leaves;
    map->leaves = leaves_new();
    map->count = 0;
    for (size_t i = 0; i < old->len; i++) {
        Leaf *leaf = &g_array_index(old, Leaf, i);
        for (CodePiece *piece = leaf->pieces; piece < leaf->pieces + leaf->count; piece++) {
            if ((piece->born > median || piece->is_named) && map->count < CODE_MAP_MAX_PIECES / 4 * 3) {
                insert(map, piece);
                piece->is_named = false;
            }
        }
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
    if (map->count > CODE_MAP_MAX_PIECES)
        forget_older_half(map);
}

void code_map_erase(CodeMap *map, uint64_t address)
{
    CodePiece *piece = code_map_find(map, address);
    if (piece) {
        release(piece);
        piece->is_gap = true;
    }
}
