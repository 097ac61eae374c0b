/* The machine code of one isolate that has been read, by address and by the epochs in which it was there. */
#pragma once

#include "daemon/runtimes/v8/compiled.h"

/* When a sample was taken. */
typedef struct {
    uint32_t epoch;
    bool ending; /* during the collection that ends the epoch: code may be at its old address or its new */
    bool late;   /* only the daemon read the epoch, afterwards */
} V8Moment;

typedef struct {
    GArray *places;      /* sorted and disjoint */
    GPtrArray *replaced; /* kept until the epoch ends, since copies of their sites are about */
} V8CodeIndex;

void v8_code_index_init(V8CodeIndex *index);
void v8_code_index_clear(V8CodeIndex *index);

/* Takes over the code, in place of any that it overlaps. */
void v8_code_index_add(V8CodeIndex *index, V8Compiled *compiled);

/* The code that was at `address` at that moment; NULL, with the reason in `search`, if that is not certain.
 * `function` is the one that the sample found in the frame, or NULL. */
V8Compiled *v8_code_index_at(V8CodeIndex *index, V8Catalog *catalog, uint64_t address, V8Moment moment,
                             V8Function *function, V8CodeSearch *search);
/* The same, but only from what has been read already. */
V8Compiled *v8_code_index_known(const V8CodeIndex *index, uint64_t address, V8Moment moment);

/* Each of these three invalidates the sites that have been handed out. */
void v8_code_index_free_replaced(V8CodeIndex *index);
void v8_code_index_forget_frames(V8CodeIndex *index);
/* Frees what has lain unused through `idle_sweeps` earlier sweeps. */
void v8_code_index_sweep(V8CodeIndex *index, unsigned idle_sweeps);

size_t v8_code_index_size(const V8CodeIndex *index);
