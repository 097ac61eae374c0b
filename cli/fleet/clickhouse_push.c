#include "cli/fleet/clickhouse_rows.h"

#include <inttypes.h>

/* Frames are sent again each day, so that `seen` tells which are still in use. */
#define FRAMES_GOOD_FOR_NS NS_PER_DAY
#define MAX_KNOWN_FRAMES (1u << 20)
#define STATUS_TOO_LARGE 413

typedef struct {
    Backend backend;
    Http *http;
    const Sender *sender;
    InternTable known_frames;
    int64_t day;
} Pusher;

static void forget_frames(Pusher *pusher)
{
    intern_clear(&pusher->known_frames);
    intern_init(&pusher->known_frames, sizeof(uint64_t), sizeof(uint64_t));
}

static bool resume(Backend *backend, int64_t *sent_ns, GError **error)
{
    Pusher *pusher = (Pusher *)backend;
    g_autoptr(GError) cause = NULL;
    g_autoptr(Rows) rows = clickhouse_select(
        pusher->http, &cause, "SELECT max(until) FROM sums WHERE kind = %d AND store = %" PRIu64, KIND_WINDOW,
        pusher->sender->store);
    if (clickhouse_lacks_tables(cause))
        return clickhouse_create_tables(pusher->http, error);
    if (!rows) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return false;
    }
    *sent_ns = rows_next(rows) ? rows_time(rows) : 0;
    return rows_check(rows, error);
}

static bool insert(Pusher *pusher, const Profile *parcel, GError **error)
{
    int64_t day = parcel->coverage.since_ns / FRAMES_GOOD_FOR_NS;
    if (day != pusher->day || pusher->known_frames.count > MAX_KNOWN_FRAMES)
        forget_frames(pusher);
    pusher->day = day;
    GString *tables[TABLE_COUNT];
    for (TableId table = 0; table < TABLE_COUNT; table++)
        tables[table] = g_string_new(NULL);
    clickhouse_write_rows(parcel, pusher->sender, &pusher->known_frames, tables);
    bool done = true;
    for (TableId table = 0; table < TABLE_COUNT; table++) {
        done = done && (!tables[table]->len || clickhouse_insert(pusher->http, table, tables[table], error));
        g_string_free(tables[table], TRUE);
    }
    if (!done)
        forget_frames(pusher);
    return done;
}

/* Only what the window's own data causes is final. ClickHouse's statuses do not tell: it answers 400 for a
 * table that somebody has altered, too. */
static bool is_final(const GError *error)
{
    enum {
        TOO_LARGE_ARRAY_SIZE = 128,
        TOO_LARGE_STRING_SIZE = 131,
        VIOLATED_CONSTRAINT = 469
    };
    unsigned code = clickhouse_code(error);
    return g_error_matches(error, HTTP_ERROR, STATUS_TOO_LARGE) || code == TOO_LARGE_ARRAY_SIZE ||
           code == TOO_LARGE_STRING_SIZE || code == VIOLATED_CONSTRAINT;
}

static Delivery send_parcel(Backend *backend, const Profile *parcel, GError **error)
{
    Pusher *pusher = (Pusher *)backend;
    g_autoptr(GError) cause = NULL;
    if (!insert(pusher, parcel, &cause) && clickhouse_lacks_tables(cause)) {
        g_clear_error(&cause);
        if (clickhouse_create_tables(pusher->http, &cause))
            insert(pusher, parcel, &cause);
    }
    if (!cause)
        return DELIVERY_DONE;
    Delivery delivery = is_final(cause) ? DELIVERY_REFUSED : DELIVERY_FAILED;
    g_propagate_error(error, g_steal_pointer(&cause));
    return delivery;
}

static void free_pusher(Backend *backend)
{
    intern_clear(&((Pusher *)backend)->known_frames);
    g_free(backend);
}

Backend *backend_new_clickhouse(Http *http, const Sender *sender)
{
    Pusher *pusher = g_new(Pusher, 1);
    *pusher = (Pusher){{resume, send_parcel, .free = free_pusher}, http, .sender = sender};
    intern_init(&pusher->known_frames, sizeof(uint64_t), sizeof(uint64_t));
    return &pusher->backend;
}
