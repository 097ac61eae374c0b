#include "tests/fuzz/fuzz.h"

#include "proto/pprof.h"
#include "tests/support/exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Profile) profile = pprof_decode(data, size, &error);
    g_assert(!profile != !error);
    if (profile)
        exercise_profile(profile);
    return 0;
}
