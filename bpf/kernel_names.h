/* Has the kernel name one of its own addresses, for the daemon. */
#pragma once

#include "bpf/walk/env.h"

/* The longest symbol, its offset and size, and its module. */
char kernel_name[512 + 128];

SEC("raw_tp")
int name_kernel_address(__u64 *arguments)
{
    static const char format[] = "%pS";
    __u64 address = arguments[0];
    return bpf_snprintf(kernel_name, sizeof kernel_name, format, &address, sizeof address) < 0;
}
