#include "daemon/process/labels.h"

#include <string.h>

void labels_add(GPtrArray *labels, const char *label)
{
    size_t key_length = strcspn(label, "=") + 1;
    guint place = 0;
    while (place < labels->len && strncmp(labels->pdata[place], label, key_length) < 0)
        place++;
    if (place < labels->len && strncmp(labels->pdata[place], label, key_length) == 0)
        g_ptr_array_remove_index(labels, place);
    g_ptr_array_insert(labels, (gint)place, g_strdup(label));
}

void labels_add_attributes(GPtrArray *labels, const char *attributes)
{
    g_autofree char *copy = g_utf8_make_valid(attributes, -1);
    for (char *rest = copy, *value; labels->len < LABELS_MAX_COUNT && (value = strsep(&rest, ","));) {
        char *key = strsep(&value, "=");
        if (!value || !*g_strstrip(key) || !*g_strstrip(value) ||
            strlen(key) + strlen(value) >= LABELS_MAX_LENGTH)
            continue;
        /* Values are percent-encoded, but people also write a bare "100%". */
        g_autofree char *decoded = g_uri_unescape_string(value, NULL);
        g_autofree char *label =
            g_strconcat(key, "=", decoded && g_utf8_validate(decoded, -1, NULL) ? decoded : value, NULL);
        labels_add(labels, label);
    }
}
