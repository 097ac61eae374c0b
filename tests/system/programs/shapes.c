/* One call through each shape of stack frame, between two SIGUSR2s, for single-stepping. Every caller uses
 * its callee's result, so that no call becomes a jump. */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define SHAPE __attribute__((noinline)) int

static volatile int sink;

SHAPE shape_leaf(int x);
SHAPE shape_saves_registers(int x);
SHAPE shape_big_frame(int x);
SHAPE shape_alloca(int x);
SHAPE shape_realigned(int x);
SHAPE shape_early_exit(int x);
SHAPE shape_switch(int x);
SHAPE shape_recursive(int x);
SHAPE shape_compare(const void *left, const void *right);
SHAPE shape_library(int x);

SHAPE shape_leaf(int x)
{
    return x * 3 + sink;
}

SHAPE shape_saves_registers(int x)
{
    int a = shape_leaf(x), b = shape_leaf(a), c = shape_leaf(b), d = shape_leaf(c), e = shape_leaf(d);
    return a ^ b ^ c ^ d ^ e ^ shape_leaf(e) ^ x;
}

SHAPE shape_big_frame(int x)
{
    volatile char buffer[9000];
    buffer[x % 7] = (char)x;
    return shape_leaf(x) + buffer[x % 7];
}

SHAPE shape_alloca(int x)
{
    volatile char *buffer = alloca(x % 64 + 16);
    buffer[0] = (char)x;
    return shape_saves_registers(x) + buffer[0];
}

SHAPE shape_realigned(int x)
{
    _Alignas(64) volatile int aligned = x;
    volatile char *buffer = alloca(x % 64 + 16);
    buffer[0] = (char)x;
    return shape_alloca(x) + aligned + buffer[0];
}

SHAPE shape_early_exit(int x)
{
    return x == 0 ? 1 : shape_leaf(x) + shape_leaf(x + 1);
}

SHAPE shape_switch(int x)
{
    switch (x) {
    case 0:
        return shape_early_exit(x) + 1;
    case 1:
        return shape_early_exit(x) + 2;
    case 2:
        return shape_big_frame(x) + 3;
    case 3:
        return shape_realigned(x) + 4;
    case 4:
        return shape_leaf(x) + 5;
    default:
        return 0;
    }
}

SHAPE shape_recursive(int x)
{
    if (x > 0)
        sink = shape_recursive(x - 1);
    return shape_switch(x) + 1;
}

SHAPE shape_compare(const void *left, const void *right)
{
    return shape_leaf(*(const int *)left) - *(const int *)right;
}

/* The first call goes through the PLT and the dynamic linker, and the library calls back. */
SHAPE shape_library(int x)
{
    int numbers[] = {x, 3, 1};
    qsort(numbers, 3, sizeof *numbers, shape_compare);
    return numbers[0];
}

int main(void)
{
    raise(SIGUSR2);
    sink = shape_recursive(5) + shape_library(2);
    raise(SIGUSR2);
    return 0;
}
