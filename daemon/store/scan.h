/* Feeds the windows of one part to the reducer. */
#pragma once

#include "daemon/store/names.h"
#include "proto/query.h"

typedef struct Scan Scan;

/* The smallest part that can answer the query. */
Part scan_part(const Query *query);
/* Does the query tell apart the processes of one program, so that pools are of no use to it? */
bool scan_needs_pids(const Query *query);

Scan *scan_new(const Query *query, NameReader *names);
void scan_free(Scan *scan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scan, scan_free)

/* Returns whether the query selects any of it. */
bool scan_blob(Scan *scan, const Blob *blob, int64_t time_ns);
Profile *scan_finish(Scan *scan);
