/* What the uprobes' program and the daemon tell each other. */
#pragma once

#include <linux/types.h>

#define PROBE_METERS 1024
#define PROBES_PER_PROCESS 4
/* A hit tries its CPU's workspace, then those after it. */
#define PROBE_WORKSPACE_TRIES 4

/* A probe reports every event for as long as its credit lasts. Credit is time: an event costs
 * PROBE_EVENT_NS of it, so it never runs out below 300 events a second. */
#define PROBE_EVENT_NS (1000000000ull / 300)
#define PROBE_FULL_CREDIT (600 * PROBE_EVENT_NS)
/* The last events before it runs out are specimens: they will stand for those that go unseen. */
#define PROBE_SPECIMENS 32
#define PROBE_LOW_CREDIT (PROBE_SPECIMENS * PROBE_EVENT_NS)

enum probe_take {
    PROBE_TAKE_STACK,
    PROBE_TAKE_STACK_FROM, /* of the frame at fp, whose return address is in the register `where` */
    PROBE_TAKE_LIST,       /* no stack, and no credit needed: a note for each node of a linked list */
};

#define PROBE_IGNORE_NONE 0xffffffff

/* What to do at one function's entry. */
struct probe_order {
    __u32 take;
    /* For a list: where the first argument points to its first node. A node is a pointer to the next and
     * one to an item; its note has that address, and the word at `field` from it.
     * For a stack: if `field` is not 0, the hit's object is the one that this field of the first leads to. */
    __u32 where, field;
    __u32 ignore; /* a call with this second argument is no event */
    __u32 urgent;
};

/* One attached probe, in memory that both share. Its cookie is the index modulo PROBE_METERS. */
struct probe_meter {
    __u64 cookie;     /* a probe that is still being detached no longer finds its own here */
    __u64 full_at_ns; /* when the credit will be full again */
    __u64 missed;     /* events that were only counted */
    __u32 tripped;    /* the credit ran out; stays set until the daemon clears it */
    struct probe_order order;
};

#define PROBE_OBJECT_SIZE 64

/* In a record with RECORD_EVENT, this takes the place of the kernel stack. */
struct __attribute__((may_alias)) probe_hit {
    __u64 cookie;
    __u64 is_specimen;
    __u8 object[PROBE_OBJECT_SIZE]; /* what the first argument points to; zeros if nothing */
};
