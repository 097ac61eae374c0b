#include "daemon/runtimes/v8/site_ledger.h"

#include <string.h>

enum {
    FOUND_BITS = 26,
    STATE_MASK = 7,
    CREATED_SHIFT = 32,
    MIN_CREATED = 100, /* with fewer, nothing is decided */
};

typedef enum {
    UNDECIDED,
    DONT_TENURE,
    MAYBE_TENURE,
    TENURE,
    ZOMBIE,
    UNKNOWN,
} State;

static const char *const state_names[] = {"undecided", "don't tenure", "maybe tenure",
                                          "tenure",    "zombie",       "[unknown]"};

static uint32_t found_in(uint64_t feedback)
{
    return feedback & ((1U << FOUND_BITS) - 1);
}

static uint32_t created_in(uint64_t feedback)
{
    return feedback >> CREATED_SHIFT;
}

static State state_in(uint64_t feedback)
{
    unsigned state = feedback >> FOUND_BITS & STATE_MASK;
    return state < UNKNOWN ? state : UNKNOWN;
}

bool v8_feedback_is_used(uint64_t feedback)
{
    return state_in(feedback) < ZOMBIE && (created_in(feedback) || state_in(feedback) != UNDECIDED);
}

static bool may_change(uint64_t feedback)
{
    return (state_in(feedback) == UNDECIDED || state_in(feedback) == MAYBE_TENURE) &&
           created_in(feedback) >= MIN_CREATED;
}

/* No digest leads to the other states: they mean that V8 has reset the site since, or that it is dead. */
static void note_outcome(V8SiteLedger *ledger, uint64_t feedback)
{
    State state = state_in(feedback);
    if (may_change(ledger->digested) && state != UNDECIDED && state < ZOMBIE)
        ledger->outcome = state;
}

static void append(V8SiteLedger *ledger, V8Decision decision)
{
    V8Decision *last = &ledger->decisions[ledger->decision_count ? ledger->decision_count - 1 : 0];
    if (ledger->decision_count && last->from == decision.from && last->to == decision.to) {
        last->times += decision.times;
        last->created += decision.created;
        last->found += decision.found;
        return;
    }
    if (ledger->decision_count == V8_MAX_DECISIONS)
        memmove(ledger->decisions, ledger->decisions + 1, --ledger->decision_count * sizeof decision);
    ledger->decisions[ledger->decision_count++] = decision;
}

static void close_digest(V8SiteLedger *ledger)
{
    uint64_t feedback = ledger->digested;
    if (feedback)
        append(ledger, (V8Decision){state_in(feedback), ledger->outcome, 1, created_in(feedback),
                                    found_in(feedback)});
    ledger->digested = 0;
}

void v8_ledger_note_digest(V8SiteLedger *ledger, uint64_t feedback)
{
    if (!found_in(feedback))
        return;
    note_outcome(ledger, feedback);
    close_digest(ledger);
    ledger->digested = feedback;
    ledger->outcome = may_change(feedback) ? UNKNOWN : state_in(feedback);
    ledger->created += created_in(feedback);
    ledger->found += found_in(feedback);
    ledger->feedback = (uint64_t)ledger->outcome << FOUND_BITS;
}

void v8_ledger_note_reading(V8SiteLedger *ledger, uint64_t feedback)
{
    /* V8 is still between the probe and the end of the digest. */
    if (ledger->digested && created_in(feedback) == created_in(ledger->digested) &&
        found_in(feedback) == found_in(ledger->digested))
        return;
    if (ledger->outcome == UNKNOWN)
        note_outcome(ledger, feedback);
    ledger->feedback = feedback;
}

void v8_ledger_prepend(V8SiteLedger *ledger, const V8SiteLedger *earlier)
{
    V8SiteLedger later = *ledger;
    *ledger = *earlier;
    if (later.decision_count)
        note_outcome(ledger, (uint64_t)later.decisions[0].from << FOUND_BITS);
    else if (later.digested || ledger->outcome == UNKNOWN)
        note_outcome(ledger, later.digested ?: later.feedback);
    close_digest(ledger);
    for (unsigned i = 0; i < later.decision_count; i++)
        append(ledger, later.decisions[i]);
    ledger->created += later.created;
    ledger->found += later.found;
    ledger->digested = later.digested;
    ledger->outcome = later.outcome;
    ledger->feedback = later.feedback;
}

json_t *v8_ledger_json(const V8SiteLedger *ledger)
{
    V8SiteLedger closed = *ledger;
    close_digest(&closed);
    json_t *decisions = json_array();
    for (const V8Decision *each = closed.decisions; each < closed.decisions + closed.decision_count; each++)
        json_array_append_new(decisions,
                              json_pack("{ss ss sI sI sI}", "from", state_names[each->from], "to",
                                        state_names[each->to], "times", (json_int_t)each->times, "created",
                                        (json_int_t)each->created, "found", (json_int_t)each->found));
    return json_pack("{sI sI ss so}", "created", (json_int_t)ledger->created + created_in(ledger->feedback),
                     "found", (json_int_t)ledger->found + found_in(ledger->feedback), "state",
                     state_names[state_in(ledger->feedback)], "decisions", decisions);
}
