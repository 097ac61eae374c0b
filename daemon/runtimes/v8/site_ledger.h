/* What has become of one allocation site while it was watched.
 *
 * V8 counts the mementos that a site creates, and those that a collection finds behind objects that
 * survived. After a collection that brings the second count to 100 it digests them: it decides, and starts
 * both from zero. The probe sees a site just before that; what was decided shows only the next time. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define V8_MAX_DECISIONS 16

typedef struct {
    uint8_t from, to;
    uint64_t times; /* in a row */
    uint64_t created, found;
} V8Decision;

/* Starts as zeros. Feedback is the site's word at V8_SITE_FEEDBACK. */
typedef struct {
    V8Decision decisions[V8_MAX_DECISIONS]; /* the latest */
    unsigned decision_count;
    uint64_t created, found; /* in all that have been digested */
    uint64_t digested;       /* the feedback of the last digest, if that is not among the decisions yet */
    uint8_t outcome;         /* of that digest, as far as is known */
    uint64_t feedback;       /* what has been read since */
} V8SiteLedger;

/* Has the site ever counted or decided anything? */
bool v8_feedback_is_used(uint64_t feedback);

void v8_ledger_note_digest(V8SiteLedger *ledger, uint64_t feedback);
/* For a reading that is later than every digest that has been noted. */
void v8_ledger_note_reading(V8SiteLedger *ledger, uint64_t feedback);
/* Puts before it what happened to the same site at its former address. */
void v8_ledger_prepend(V8SiteLedger *ledger, const V8SiteLedger *earlier);

/* {"created", "found", "state", "decisions"} */
json_t *v8_ledger_json(const V8SiteLedger *ledger);
