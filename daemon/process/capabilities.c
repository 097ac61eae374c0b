#include "daemon/process/capabilities.h"

#include <glib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WORD_BITS 32

bool capabilities_keep(uint64_t mask, uint64_t *left)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct words[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, words) < 0)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        words[i].permitted &= (uint32_t)(mask >> (i * WORD_BITS));
        words[i].effective = words[i].permitted;
        words[i].inheritable = 0;
    }
    if (left)
        *left = (uint64_t)words[1].permitted << WORD_BITS | words[0].permitted;
    return syscall(SYS_capset, &header, words) == 0;
}
