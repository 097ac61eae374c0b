#include "daemon/profiler/allowance.h"

#include "daemon/model/clock.h"

#include <glib.h>

/* A quarter of a core, with two seconds in hand for the first sight of a large program. */
#define SHARE_OF_TIME 4
#define MAX_DEBT_NS (2 * CLOCK_SECOND)
/* Quicker samples are free. */
#define SLOW_NS (CLOCK_MILLISECOND / 2)

static int64_t now_ns(const Allowance *allowance)
{
    return clock_now_ns(allowance->is_suspect ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC);
}

bool allowance_begin(Allowance *allowance, uint64_t time_ns)
{
    if (time_ns > allowance->paid_ns) {
        allowance->debt_ns =
            MAX(0, allowance->debt_ns - (int64_t)(time_ns - allowance->paid_ns) / SHARE_OF_TIME);
        allowance->paid_ns = time_ns;
    }
    allowance->began_ns = now_ns(allowance);
    return allowance->debt_ns < MAX_DEBT_NS;
}

/* Elapsed time only raises suspicion, since the daemon may have been off the CPU for it. */
void allowance_end(Allowance *allowance)
{
    int64_t spent_ns = now_ns(allowance) - allowance->began_ns;
    if (allowance->is_suspect && spent_ns > SLOW_NS)
        allowance->debt_ns += spent_ns;
    allowance->is_suspect = spent_ns > SLOW_NS || allowance->debt_ns > 0;
}
