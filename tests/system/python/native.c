/* The native side of shapes.py, which loads it with ctypes: so it runs without the GIL. */
#include <time.h>

void native_even(double seconds);
void native_odd(double seconds);
int native_relay(int (*callback)(void));

static inline __attribute__((always_inline)) void spin(double seconds, unsigned step)
{
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (volatile unsigned i = 0; i < 100000; i += step) {
        }
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((double)(now.tv_sec - start.tv_sec) + (double)(now.tv_nsec - start.tv_nsec) / 1e9 < seconds);
}

void native_even(double seconds)
{
    spin(seconds, 2);
}

void native_odd(double seconds)
{
    spin(seconds, 1);
}

int native_relay(int (*callback)(void))
{
    return callback() + 1;
}
