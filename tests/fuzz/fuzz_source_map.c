/* The input is a source map, and also the rest of a data: URL. */
#include "daemon/runtimes/v8/map_loader.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static void ask_around(const SourceMap *map)
{
    static const uint32_t places[] = {0, 1, 2, 7, 100, UINT32_MAX};
    SourceMapPlace place;
    for (size_t line = 0; map && line < G_N_ELEMENTS(places); line++)
        for (size_t column = 0; column < G_N_ELEMENTS(places); column++)
            if (source_map_find(map, places[line], places[column], &place))
                g_assert_true(place.line > 0 && strlen(place.file) > 0 &&
                              (!place.name || strlen(place.name) > 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;
    if (!file)
        return 0;
    g_autoptr(SourceMap) map = source_map_parse(file, "/app", NULL);
    g_assert_cmpint(fclose(file), ==, 0);
    ask_around(map);

    MapLoader *loader = map_loader_new();
    g_autofree char *text = g_strndup((const char *)data, size);
    MapLoad *load =
        map_loader_start(loader, &(MapRequest){.path = "a.js", .url = g_strconcat("data:", text, NULL)});
    if (map_load_done(load))
        ask_around(map_load_result(load));
    map_load_release(load);
    map_loader_free(loader);
    return 0;
}
