/* One query, run on a thread of its own, so that a slow or hung daemon never freezes the keyboard. */
#pragma once

#include "cli/source.h"

typedef struct Fetch Fetch;

/* The strings of `query` must outlive the fetch. */
Fetch *fetch_start(Source *source, const Query *query);
/* Whether it has ended, after waiting for at most this long. */
bool fetch_wait(Fetch *fetch, int64_t timeout_us);
/* The time since it started. */
int64_t fetch_age_us(const Fetch *fetch);
/* Waits for the answer, and frees `fetch`. */
Profile *fetch_finish(Fetch *fetch, GError **error);
