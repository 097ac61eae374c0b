/* Finds the allocation sites in a process's heaps, and the function that each belongs to. A site does not
 * point to its function; only that function's feedback vector points to the site, and V8 keeps no list of
 * vectors. So this reads every page of the heaps, a few at a time. */
#pragma once

#include "daemon/runtimes/v8/catalog.h"

typedef struct V8SiteScan V8SiteScan;

typedef struct {
    uint64_t site;     /* tagged */
    uint64_t feedback; /* its word at V8_SITE_FEEDBACK */
    Frame *function;   /* borrowed until the next sweep */
    /* These three tell a site from others, wherever it has moved to. */
    uint64_t heap, identity;
    uint32_t number; /* among its function's sites, from 1, as V8 numbers its literals */
} V8FoundSite;

/* Says which sites are worth finding the function of. */
typedef bool (*V8SiteFilter)(void *context, uint64_t site, uint64_t feedback);
typedef void (*V8SiteVisitor)(void *context, const V8FoundSite *found);

V8SiteScan *v8_site_scan_new(const RuntimeHome *home, V8SiteFilter filter, V8SiteVisitor visit,
                             void *context);
void v8_site_scan_free(V8SiteScan *scan);

/* Goes on for a few milliseconds. Returns true when it has been through; the next call starts over. */
bool v8_site_scan_step(V8SiteScan *scan);
/* A site's feedback as it is now; false if there is no site at that address. */
bool v8_site_scan_reread(V8SiteScan *scan, uint64_t site, uint64_t *feedback);
