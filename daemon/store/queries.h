/* Runs queries on threads of their own, a few at a time, and answers on the event loop. */
#pragma once

#include "daemon/store/writer.h"

typedef struct Queries Queries;

Queries *queries_new(sd_event *loop, Writer *writer, GError **error);
/* Stops those under way, and answers none. */
void queries_free(Queries *queries);

StoreQuery *queries_add(Queries *queries, const Query *query, int64_t now_ns, StoreAnswer *answer,
                        void *context);
