/* make_history STATE-DIR < SAMPLES
 *
 * Writes a history that never happened, for a real daemon to serve. The input has one JSON object for each
 * sample, in the order of time: {"time_ns", "hz", "type", "count", "weight_ns", "detail"?, "pid", "tid",
 * "comm", "service", "container"?, "labels", "frames": [[name, file, start_line, line, tier, kind, flags]]},
 * leaf first. */
#include "daemon/store/store.h"
#include "proto/message.h"

#include <stdio.h>
#include <stdlib.h>

#define CPUS 4

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static json_int_t number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static Origin *read_origin(const json_t *json)
{
    const json_t *labels = json_object_get(json, "labels");
    Origin *origin = origin_new((int32_t)number(json, "pid"), 1);
    origin->comm = g_strdup(text(json, "comm"));
    origin->program = g_strconcat("/srv/", origin->comm, NULL);
    origin->service = g_strdup(text(json, "service"));
    origin->unit = g_strconcat(origin->comm, ".service", NULL);
    origin->container = g_strdup(text(json, "container"));
    origin->labels = g_new0(char *, json_array_size(labels) + 1);
    for (size_t i = 0; i < json_array_size(labels); i++)
        origin->labels[i] = g_strdup(json_string_value(json_array_get(labels, i)));
    return origin;
}

static void add_sample(Store *store, FrameTable *table, const json_t *json)
{
    const json_t *list = json_object_get(json, "frames");
    g_autofree Frame **frames = g_new(Frame *, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list); i++) {
        FrameInfo frame = {0};
        int kind = 0, flags = 0;
        json_unpack(json_array_get(list, i), "[ssiisii]", &frame.name, &frame.file, &frame.start_line,
                    &frame.line, &frame.tier, &kind, &flags);
        frame.file = *frame.file ? frame.file : NULL;
        frame.tier = *frame.tier ? frame.tier : NULL;
        frame.kind = kind;
        frame.flags = flags;
        frames[i] = frame_table_intern(table, &frame);
    }
    g_autoptr(Origin) origin = read_origin(json);
    SampleSink sink = store_sink(store);
    sink.add(sink.context,
             &(Sample){number(json, "type"), number(json, "time_ns"), number(json, "count"),
                       number(json, "weight_ns"), text(json, "detail"), origin, (int32_t)number(json, "tid"),
                       origin->comm, frames, json_array_size(list)});
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    sd_event *loop = NULL;
    if (argc != 2 || sd_event_new(&loop) < 0)
        return EXIT_FAILURE;
    FrameTable *table = frame_table_new();
    StoreSettings settings = {INT64_MAX / 2, UINT64_C(1) << 30, .cpus = CPUS};
    Store *store = NULL;
    for (json_t *json; (json = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(json)) {
        bool changed = settings.hz != number(json, "hz");
        settings.hz = number(json, "hz");
        if (!store && !(store = store_open(loop, argv[1], &settings, number(json, "time_ns"), &error)))
            g_error("%s", error->message);
        store_tick(store, number(json, "time_ns"));
        if (changed)
            store_configure(store, &settings);
        add_sample(store, table, json);
    }
    store_close(store);
    frame_table_free(table);
    sd_event_unref(loop);
    return EXIT_SUCCESS;
}
