/* What the forwarder needs of a kind of server. */
#pragma once

#include "cli/fleet/http.h"
#include "cli/fleet/parcel.h"

/* Whose history is sent. */
typedef struct {
    const char *host;
    uint64_t store;      /* tells apart the histories of hosts that have one name */
    uint32_t max_stacks; /* of one parcel: see parcel_thin() */
} Sender;

typedef enum {
    DELIVERY_DONE,
    DELIVERY_FAILED,  /* for now: the same parcel must come again */
    DELIVERY_REFUSED, /* for good */
} Delivery;

typedef struct Backend Backend;

/* The first member of each kind's own struct. */
struct Backend {
    /* Raises `*sent_ns` to the end of what the server has from this sender. NULL if it cannot tell. */
    bool (*resume)(Backend *backend, int64_t *sent_ns, GError **error);
    Delivery (*send)(Backend *backend, const Profile *parcel, GError **error);
    void (*free)(Backend *backend);
    int64_t max_age_ns; /* older parcels would be refused; 0 if none would */
};

/* Both borrow their arguments. */
Backend *backend_new_clickhouse(Http *http, const Sender *sender);
Backend *backend_new_pyroscope(Http *http, const Sender *sender);

static inline void backend_free(Backend *backend)
{
    if (backend)
        backend->free(backend);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Backend, backend_free)
