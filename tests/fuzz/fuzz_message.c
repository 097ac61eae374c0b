/* The input is taken as a whole message, and again as the body of a well-framed query. */
#include "tests/fuzz/fuzz.h"

#include "proto/message.h"
#include "proto/reducer.h"

static void answer(const json_t *body)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Query) query = query_from_json(body, &error);
    if (!query) {
        g_bytes_unref(message_encode_error(error));
        return;
    }
    g_autoptr(Profile) profile = profile_new();
    profile->step_ns = profile->coverage.since_ns = NS_PER_SECOND;
    profile->coverage.until_ns = 9 * NS_PER_SECOND;
    FrameId frame =
        profile_intern_frame(profile, &(FrameInfo){.name = "f", .file = "a.js", .kind = FRAME_SCRIPT});
    TagsId tags = profile_intern_tags(
        profile,
        &(Tags){.pid = 1, .comm = "node", .unit = "api.service", .labels = (const char *[]){"k=v", NULL}});
    profile_add(profile, &(Entry){.stack = profile_push(profile, STACK_ROOT, frame),
                                  .tags = tags,
                                  .time_ns = NS_PER_SECOND,
                                  .self = {1, 1}});
    g_autoptr(Profile) reduced = profile_reduce(profile, query);
    g_bytes_unref(message_encode_profile(reduced));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    g_autoptr(Message) message = message_decode(bytes, NULL);
    if (message)
        answer(message->body);
    size_t skipped = MIN(size, MESSAGE_HEADER_SIZE);
    g_autoptr(json_t) body = json_loadb((const char *)data + skipped, size - skipped, 0, NULL);
    if (body)
        answer(body);
    return 0;
}
