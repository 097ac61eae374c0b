/* The text of /proc/PID/maps, whose paths are the process's to choose. */
#include "daemon/process/maps.h"
#include "tests/fuzz/fuzz.h"

static void add(void *maps, const MappedFile *file)
{
    maps_add(maps, file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(Maps) maps = {0};
    maps_init(&maps);
    maps_parse(text, add, &maps);
    for (guint i = 1; i < maps.mappings->len; i++)
        g_assert(maps_at(&maps, i - 1)->file.end <= maps_at(&maps, i)->file.start);
    return 0;
}
