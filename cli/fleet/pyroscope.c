/* Grafana Pyroscope's push.v1.PusherService/Push, in the JSON form of the Connect protocol. */
#include "cli/fleet/backend.h"

#include "proto/gzip.h"
#include "proto/message.h"
#include "proto/pprof.h"
#include "proto/reducer.h"

#include <inttypes.h>
#include <string.h>

#define PUSH_PATH "/push.v1.PusherService/Push"

/* A server's defaults: 16,000 samples and 4 MiB in a profile, bursts of 2 MiB (both uncompressed), 30 labels,
 * and nothing older than an hour. Its label limits of 1,024 and 2,048 bytes are above profd's own. */
#define MAX_SAMPLES 16000
#define MAX_REQUEST_BYTES (1u << 20)
#define MAX_LABELS 30
#define MAX_AGE_NS (3480 * NS_PER_SECOND)
/* Profiles of one series with one time would be taken for copies, so the pieces of one are this far apart. */
#define PIECE_STEP_NS 1000000

typedef struct {
    Backend backend;
    Http *http;
    const Sender *sender;
    int64_t since_ns; /* of the parcel under way */
    GQueue requests;  /* GBytes: what is left of it, so that a retry repeats none that was taken */
    GError *refusal;
} Pyroscope;

typedef struct {
    const Profile *stacks;
    const Sender *sender;
    Period period;
    GQueue *requests;
    json_t *series; /* of the open request */
    size_t bytes;
    unsigned pieces; /* of the series being written */
} Packer;

/* Older servers turn the dots of a name into "_", and refuse a series that then has it twice. */
static void add_label(json_t *labels, GHashTable *names, const char *name, const char *value)
{
    if (value && *value && json_array_size(labels) < MAX_LABELS &&
        g_hash_table_add(names, g_strdelimit(g_strdup(name), ".", '_')))
        json_array_append_new(labels, json_pack("{ss ss}", "name", name, "value", value));
}

static json_t *make_labels(const Tags *tags, const char *host)
{
    const char *const own[][2] = {{"__name__", "process_cpu"},
                                  {"service_name", tags->service ?: "unknown_service"},
                                  {"host", host},
                                  {"unit", tags->unit},
                                  {"container", tags->container}};
    json_t *labels = json_array();
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(own); i++)
        add_label(labels, names, own[i][0], own[i][1]);
    for (const char *const *label = tags->labels; label && *label; label++) {
        size_t length = strcspn(*label, "=");
        g_autofree char *key =
            g_strcanon(g_strndup(*label, length), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".", '_');
        g_autofree char *plain = g_strdelimit(g_strdup(key), ".", '_');
        bool reserved = !g_ascii_isalpha(*key);
        for (size_t i = 0; i < G_N_ELEMENTS(own); i++)
            reserved |= g_str_equal(plain, own[i][0]);
        g_autofree char *name = g_strconcat(reserved ? "label_" : "", key, NULL);
        add_label(labels, names, name, *label + length + ((*label)[length] == '='));
    }
    return labels;
}

static void close_request(Packer *packer)
{
    g_autoptr(json_t) request = json_pack("{so}", "series", g_steal_pointer(&packer->series));
    char *text = packer->bytes ? json_dumps(request, JSON_COMPACT) : NULL;
    if (text)
        g_queue_push_tail(packer->requests, g_bytes_new_with_free_func(text, strlen(text), free, text));
    packer->bytes = 0;
}

static GBytes *encode_piece(const Packer *packer, const Entry *entries, size_t count)
{
    g_autoptr(Profile) piece = profile_new();
    g_auto(StackCopier) copier = stack_copier_between(packer->stacks, piece);
    for (size_t i = 0; i < count; i++) {
        profile_add(piece,
                    &(Entry){.stack = stack_copier_copy(&copier, entries[i].stack), .self = entries[i].self});
        amount_add(&piece->coverage.selected, entries[i].self);
    }
    piece->coverage.since_ns = packer->period.since_ns + (int64_t)packer->pieces * PIECE_STEP_NS;
    piece->coverage.until_ns = MAX(packer->period.until_ns, piece->coverage.since_ns);
    piece->coverage.hz = packer->stacks->coverage.hz;
    return pprof_encode(piece, PPROF_FILE);
}

/* A UUID that is the same at each retry. */
static char *make_id(const Packer *packer, json_t *labels)
{
    g_autofree char *series = json_dumps(labels, JSON_COMPACT);
    g_autofree char *text = g_strdup_printf("%" PRIu64 " %" PRId64 " %u %s", packer->sender->store,
                                            packer->period.since_ns, packer->pieces, series);
    g_autofree char *hex = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    return g_strdup_printf("%.8s-%.4s-8%.3s-8%.3s-%.12s", hex, hex + 8, hex + 12, hex + 15, hex + 18);
}

/* Adds the first of the entries as one profile, halving them until it fits. Returns how many it took. */
static size_t add_piece(Packer *packer, json_t *labels, const Entry *entries, size_t count)
{
    for (count = MIN(count, MAX_SAMPLES);; count /= 2) {
        g_autoptr(GBytes) packed = encode_piece(packer, entries, count);
        gsize size = 0;
        const guchar *data = g_bytes_get_data(packed, &size);
        g_autoptr(GBytes) plain = gzip_expand(data, size, MAX_REQUEST_BYTES, NULL);
        if (!plain && count > 1)
            continue;
        size_t bytes = plain ? g_bytes_get_size(plain) : MAX_REQUEST_BYTES;
        if (packer->bytes + bytes > MAX_REQUEST_BYTES) {
            close_request(packer);
            packer->series = json_array();
        }
        g_autofree char *encoded = g_base64_encode(data, size), *id = make_id(packer, labels);
        json_array_append_new(packer->series, json_pack("{sO s[{ss ss}]}", "labels", labels, "samples",
                                                        "rawProfile", encoded, "ID", id));
        packer->bytes += bytes;
        packer->pieces++;
        return count;
    }
}

/* The entries of each set of labels, which is given as JSON text. */
static GHashTable *split_into_series(const Profile *stacks, const char *host)
{
    GHashTable *series = g_hash_table_new_full(g_str_hash, g_str_equal, free, (GDestroyNotify)g_array_unref);
    g_autofree GArray **by_tags = g_new0(GArray *, stacks->tags.count);
    for (TagsId id = 0; id < stacks->tags.count; id++) {
        g_autoptr(json_t) labels = make_labels(profile_tags(stacks, id), host);
        g_autofree char *text = json_dumps(labels, JSON_COMPACT);
        if ((by_tags[id] = g_hash_table_lookup(series, text)))
            continue;
        by_tags[id] = g_array_new(FALSE, FALSE, sizeof(Entry));
        g_hash_table_insert(series, g_steal_pointer(&text), by_tags[id]);
    }
    for (uint32_t i = 0; i < stacks->entries.count; i++)
        g_array_append_vals(by_tags[profile_entry(stacks, i)->tags], profile_entry(stacks, i), 1);
    return series;
}

static void pack(Pyroscope *pyroscope, const Profile *parcel)
{
    g_autoptr(Profile) stacks = profile_reduce(parcel, &(Query){.keep = KEEP_ORIGIN});
    Packer packer = {stacks,
                     pyroscope->sender,
                     {parcel->coverage.since_ns, parcel->coverage.until_ns},
                     &pyroscope->requests,
                     .series = json_array()};
    g_autoptr(GHashTable) series = split_into_series(stacks, pyroscope->sender->host);
    GHashTableIter each;
    g_hash_table_iter_init(&each, series);
    for (gpointer text, value; g_hash_table_iter_next(&each, &text, &value);) {
        g_autoptr(json_t) labels = json_loads(text, 0, NULL);
        const GArray *entries = value;
        packer.pieces = 0;
        for (size_t done = 0; done < entries->len;)
            done += add_piece(&packer, labels, &g_array_index(entries, Entry, done), entries->len - done);
    }
    close_request(&packer);
}

/* A wrong password or path is no fault of the window: it waits until somebody has put that right. */
static bool is_final(const GError *error)
{
    static const int passing[] = {401, 403, 404, 405, 407, 408, 429};
    for (size_t i = 0; i < G_N_ELEMENTS(passing); i++)
        if (error->code == passing[i])
            return false;
    return error->domain == HTTP_ERROR && error->code / 100 == 4;
}

static Delivery send_parcel(Backend *backend, const Profile *parcel, GError **error)
{
    Pyroscope *pyroscope = (Pyroscope *)backend;
    const Endpoint *endpoint = http_endpoint(pyroscope->http);
    g_autofree char *path = g_strconcat(endpoint->path, PUSH_PATH, NULL);
    if (pyroscope->since_ns != parcel->coverage.since_ns)
        pack(pyroscope, parcel);
    pyroscope->since_ns = parcel->coverage.since_ns;
    for (; pyroscope->requests.head; g_bytes_unref(g_queue_pop_head(&pyroscope->requests))) {
        g_autoptr(GError) cause = NULL;
        g_autoptr(GBytes) reply =
            http_post(pyroscope->http, endpoint->nodes[0], path, "Content-Type: application/json",
                      g_queue_peek_head(&pyroscope->requests), &cause);
        if (!reply && !is_final(cause)) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return DELIVERY_FAILED;
        }
        pyroscope->refusal = pyroscope->refusal ?: g_steal_pointer(&cause);
    }
    if (!pyroscope->refusal)
        return DELIVERY_DONE;
    g_propagate_error(error, g_steal_pointer(&pyroscope->refusal));
    return DELIVERY_REFUSED;
}

static void free_pyroscope(Backend *backend)
{
    Pyroscope *pyroscope = (Pyroscope *)backend;
    g_queue_clear_full(&pyroscope->requests, (GDestroyNotify)g_bytes_unref);
    g_clear_error(&pyroscope->refusal);
    g_free(pyroscope);
}

Backend *backend_new_pyroscope(Http *http, const Sender *sender)
{
    Pyroscope *pyroscope = g_new(Pyroscope, 1);
    *pyroscope = (Pyroscope){
        {.send = send_parcel, .free = free_pyroscope, .max_age_ns = MAX_AGE_NS}, http, .sender = sender};
    return &pyroscope->backend;
}
