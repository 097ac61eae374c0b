/* `export --json`: a table of frames, and stacks as lists of their places in it. */
#include "cli/format/format.h"

#include "cli/answer.h"
#include "proto/message.h"

#include <inttypes.h>

static void write_stack(FILE *out, const Profile *profile, const Entry *entry, GArray *frames)
{
    g_autoptr(json_t) comm = json_pack("s?", profile_tags(profile, entry->tags)->comm);
    fputs("{\"comm\":", out);
    json_dumpf(comm, out, JSON_ENCODE_ANY);
    fprintf(out, ",\"samples\":%" PRIu64 ",\"frames\":[", entry->self.count);
    profile_unwind(profile, entry->stack, frames);
    for (guint i = frames->len; i-- > 0;)
        fprintf(out, i ? "%u," : "%u", g_array_index(frames, FrameId, i));
    fputs("]}", out);
}

/* The stacks are printed as they come: as JSON values they would take many times the profile's memory. */
static bool write_json(FILE *out, const Report *report, GError **error G_GNUC_UNUSED)
{
    const Profile *profile = report->profile;
    g_autoptr(json_t) head = answer_json(profile, &(Query){0});
    json_t *table = json_array();
    for (FrameId frame = 0; frame < profile->frames.count; frame++)
        json_array_append_new(table, answer_frame_json(profile_frame(profile, frame)));
    json_object_set_new(head, "frames", table);
    fputc('{', out);
    json_dumpf(head, out, ANSWER_JSON_FLAGS | JSON_EMBED);
    fputs(",\"stacks\":[", out);
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(FrameId));
    for (uint32_t i = 0; i < profile->entries.count; i++) {
        fputs(i ? ",\n" : "\n", out);
        write_stack(out, profile, profile_entry(profile, i), frames);
    }
    fputs("]}\n", out);
    return true;
}

const Format format_json = {.name = "json", .extensions = {".json"}, .keep = KEEP_COMM, .write = write_json};
