/* The same bytes as a command line, a cgroup file and a list of attributes. */
#include "daemon/process/cgroup.h"
#include "daemon/process/cmdline.h"
#include "daemon/process/labels.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) text = g_string_new_len((const char *)data, (gssize)size);
    g_autofree char *bytes = g_memdup2(text->str, size + 1);
    const char *script = cmdline_find_script(bytes, size);
    g_assert(!script || (script > bytes && script < bytes + size));

    g_autofree char *unit = NULL;
    g_autofree char *container = NULL;
    cgroup_parse(bytes, &unit, &container);
    g_assert(!unit || g_utf8_validate(unit, -1, NULL));

    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
    labels_add_attributes(labels, bytes);
    for (guint i = 0; i < labels->len; i++)
        g_assert(g_utf8_validate(labels->pdata[i], -1, NULL));
    return 0;
}
