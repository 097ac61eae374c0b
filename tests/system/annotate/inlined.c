/* Nearly all the time goes to one line of an inlined function. */
#include <stdio.h>

static volatile unsigned divisor = 1009, result;

static inline unsigned scramble(unsigned value)
{
    unsigned by = divisor;
    return (((value * 3 + 1) % by * 5 + 2) % by * 7 + 3) % by; /* HOT */
}

__attribute__((noinline)) static unsigned work(unsigned value)
{
    for (int i = 0; i < 100000; i++)
        value = scramble(value); /* CALL */
    return value;
}

int main(void)
{
    puts("ready");
    fflush(stdout);
    for (;;)
        result = work(result);
}
