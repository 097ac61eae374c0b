/* Runs a fuzz target on each file of a corpus folder. An empty corpus is a failure. */
#include "tests/fuzz/fuzz.h"

#include <glib.h>

int main(int argc, char **argv)
{
    g_autoptr(GDir) corpus = argc == 2 ? g_dir_open(argv[1], 0, NULL) : NULL;
    unsigned replayed = 0;
    for (const char *name; corpus && (name = g_dir_read_name(corpus)); replayed++) {
        g_autofree char *path = g_build_filename(argv[1], name, NULL);
        g_autofree char *data = NULL;
        gsize size = 0;
        if (!g_file_get_contents(path, &data, &size, NULL))
            return 1;
        LLVMFuzzerTestOneInput((const uint8_t *)data, size);
    }
    g_print("replayed %u inputs\n", replayed);
    return replayed == 0;
}
