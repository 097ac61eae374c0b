#include "daemon/runtimes/v8/text.h"

#include "daemon/runtimes/v8/utf16.h"

enum {
    /* Bits of a string's instance type. */
    FIRST_NON_STRING = 0x80,
    REPRESENTATION = 7,
    SEQUENTIAL = 0,
    CONS = 1,
    EXTERNAL = 2,
    SLICED = 3,
    THIN = 5,
    ONE_BYTE = 8,
    UNCACHED = 16,

    /* Offsets. */
    LENGTH = 12,
    FIRST = 16,  /* the characters, a cons's first half, a slice's parent or a thin string's original */
    SECOND = 24, /* a cons's second half, a slice's offset, or an external string's characters */

    MAX_PIECES = 1024,
    CHUNK_UNITS = 16384,
};

typedef struct {
    uint64_t string;
    uint32_t from, to;
} Piece;

static bool visit_flat(V8Heap *heap, const V8Object *string, Piece piece, V8TextVisitor visit, void *context)
{
    bool wide = !(string->type & ONE_BYTE), external = (string->type & REPRESENTATION) == EXTERNAL;
    size_t width = wide ? 2 : 1;
    /* Only a virtual call would find the characters of an uncached external string. */
    if (external && (string->type & UNCACHED))
        return false;
    uint16_t units[CHUNK_UNITS];
    if (!external && FIRST + piece.to * width <= V8_HEAD_SIZE) {
        memcpy(units, string->bytes + FIRST + piece.from * width, (piece.to - piece.from) * width);
        visit(context, units, piece.to - piece.from, wide);
        return true;
    }
    uint64_t start = external ? v8_object_word(string, SECOND) : string->tagged - V8_TAG + FIRST;
    for (uint64_t at = piece.from; at < piece.to; at += CHUNK_UNITS) {
        size_t count = MIN(piece.to - at, CHUNK_UNITS);
        if (!memory_read(heap->memory, start + at * width, units, count * width))
            return false;
        visit(context, units, count, wide);
    }
    return true;
}

/* Queues what of `piece` lies in each half, the first on top. */
static void split_cons(V8Heap *heap, const V8Object *cons, Piece piece, GArray *pending)
{
    uint64_t first = v8_object_word(cons, FIRST);
    uint32_t middle = v8_heap_field(heap, first, LENGTH);
    Piece halves[] = {{v8_object_word(cons, SECOND), MAX(piece.from, middle) - middle, piece.to - middle},
                      {first, piece.from, MIN(piece.to, middle)}};
    if (piece.to > middle)
        g_array_append_val(pending, halves[0]);
    if (piece.from < middle)
        g_array_append_val(pending, halves[1]);
}

static bool visit_piece(V8Heap *heap, Piece piece, GArray *pending, V8TextVisitor visit, void *context)
{
    V8Object string;
    int type = v8_object_read(heap, piece.string, &string);
    if (type == V8_NO_TYPE || type >= FIRST_NON_STRING)
        return false;
    piece.to = MIN(piece.to, v8_object_u32(&string, LENGTH));
    if (piece.from >= piece.to)
        return true;

    uint32_t offset = 0;
    switch (type & REPRESENTATION) {
    case SEQUENTIAL:
    case EXTERNAL:
        return visit_flat(heap, &string, piece, visit, context);
    case CONS:
        split_cons(heap, &string, piece, pending);
        return true;
    case SLICED:
        offset = v8_smi(v8_object_word(&string, SECOND));
        G_GNUC_FALLTHROUGH;
    case THIN:
        piece = (Piece){v8_object_word(&string, FIRST), piece.from + offset, piece.to + offset};
        g_array_append_val(pending, piece);
        return true;
    default:
        return false;
    }
}

bool v8_text_visit(V8Heap *heap, uint64_t string, uint32_t from, uint32_t to, V8TextVisitor visit,
                   void *context)
{
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(Piece));
    Piece piece = {string, from, to};
    for (unsigned turn = 0; turn < MAX_PIECES; turn++) {
        if (!visit_piece(heap, piece, pending, visit, context))
            return false;
        if (!pending->len)
            return true;
        piece = g_array_index(pending, Piece, pending->len - 1);
        g_array_set_size(pending, pending->len - 1);
    }
    return false;
}

static void append_utf8(void *decoder, const void *units, size_t count, bool wide)
{
    for (size_t i = 0; i < count; i++)
        utf16_add(decoder, v8_text_unit(units, i, wide));
}

char *v8_text_read(V8Heap *heap, uint64_t string, uint32_t from, uint32_t to)
{
    Utf16Decoder out = {.text = g_string_new(NULL)};
    bool whole = v8_text_visit(heap, string, from, to, append_utf8, &out);
    utf16_flush(&out);
    return g_string_free(out.text, !whole);
}

char *v8_text_read_optional(V8Heap *heap, uint64_t field, uint32_t limit)
{
    V8Object object;
    char *text = v8_text_read(heap, field, 0, limit);
    if (!text && (!v8_is_object(field) || v8_object_read(heap, field, &object) >= FIRST_NON_STRING))
        return g_strdup("");
    return text;
}
