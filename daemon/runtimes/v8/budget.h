/* What one process may make the daemon read and keep in a second. Past it, reads fail until the next. */
#pragma once

#include "daemon/process/memory.h"

typedef struct {
    Memory memory; /* reads through this are charged */
    const Memory *target;
    int64_t left;
} V8Budget;

/* Also refills. */
void v8_budget_init(V8Budget *budget, const Memory *target);
/* Charges for bytes that will stay in memory. `budget` may be NULL, for none. */
void v8_budget_keep(V8Budget *budget, size_t bytes);
