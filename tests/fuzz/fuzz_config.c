#include "daemon/config.h"
#include "proto/message.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(Config) config = config_new();
    g_autoptr(GError) error = NULL;
    bool applied = config_apply_text(config, "fuzz", (const char *)data, size, &error);
    g_assert(applied == !error);
    g_assert(!applied || (config->hz >= 1 && config->hz <= SAMPLING_MAX_HZ && config->retention_ns > 0));
    g_free(config_to_text(config));
    return 0;
}
