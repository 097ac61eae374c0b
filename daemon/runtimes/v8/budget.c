#include "daemon/runtimes/v8/budget.h"

/* In bytes read. A second's worth is about a fifth of a core, or 16 MiB of new tables. */
#define BUDGET (256 << 20)
#define COST_OF_READ 2048
#define COST_OF_KEEPING 16

static size_t read_charged(const Memory *memory, uint64_t address, void *out, size_t size)
{
    V8Budget *budget = (V8Budget *)memory;
    if (budget->left <= 0)
        return 0;
    budget->left -= COST_OF_READ + (int64_t)size;
    return budget->target->read(budget->target, address, out, size);
}

void v8_budget_init(V8Budget *budget, const Memory *target)
{
    *budget = (V8Budget){.memory = {read_charged}, .target = target, .left = BUDGET};
}

void v8_budget_keep(V8Budget *budget, size_t bytes)
{
    if (budget)
        budget->left -= (int64_t)bytes * COST_OF_KEEPING;
}
