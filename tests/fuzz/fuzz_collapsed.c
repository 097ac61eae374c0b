#include "tests/fuzz/fuzz.h"

#include "cli/input.h"
#include "tests/support/exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bool comm_is_frame;
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(Profile) profile = input_parse(bytes, &comm_is_frame, &error);
    g_assert(!profile != !error);
    if (profile)
        exercise_profile(profile);
    return 0;
}
