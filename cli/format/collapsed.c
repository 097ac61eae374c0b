/* "comm;root;...;leaf count", sorted. The format has no escapes, so whatever would break a line is replaced.
 */
#include "cli/format/format.h"

#include "cli/calltree.h"
#include "cli/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *comm;
    uint32_t place;
    StackId stack;
    uint64_t count;
} Line;

/* Readers would take such an ending for a second count. */
static bool ends_in_number(const char *text)
{
    const char *space = strrchr(text, ' ');
    return space && g_ascii_isdigit(space[1]) && !space[1 + strspn(space + 1, "0123456789.")];
}

static char *make_field(const char *text, bool may_be_last)
{
    g_autofree char *field = g_strdelimit(text_printable(text), ";", ':');
    return g_strconcat(field, may_be_last && ends_in_number(field) ? "_" : "", NULL);
}

static int compare_lines(const void *left, const void *right)
{
    const Line *a = left, *b = right;
    return a->comm == b->comm ? COMPARE(a->place, b->place) : g_strcmp0(a->comm, b->comm);
}

static Line *sort_lines(const Profile *profile)
{
    g_autofree uint32_t *places = call_tree_places(profile);
    Line *lines = g_new0(Line, profile->entries.count + 1);
    for (uint32_t i = 0; i < profile->entries.count; i++) {
        const Entry *entry = profile_entry(profile, i);
        lines[i] = (Line){profile_tags(profile, entry->tags)->comm, places[entry->stack], entry->stack,
                          entry->self.count};
    }
    qsort(lines, profile->entries.count, sizeof *lines, compare_lines);
    return lines;
}

static bool write_collapsed(FILE *out, const Report *report, GError **error G_GNUC_UNUSED)
{
    const Profile *profile = report->profile;
    g_auto(GStrv) fields = g_new0(char *, profile->frames.count + 1);
    for (FrameId frame = 0; frame < profile->frames.count; frame++) {
        g_autofree char *label = frame_label(profile_frame(profile, frame));
        fields[frame] = make_field(label, true);
    }
    g_autofree Line *lines = sort_lines(profile);
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(FrameId));
    for (const Line *line = lines; line < lines + profile->entries.count && !ferror(out); line++) {
        profile_unwind(profile, line->stack, frames);
        bool has_comm = line->comm || !frames->len;
        if (has_comm) {
            g_autofree char *comm = make_field(line->comm ?: FRAME_NAME_UNKNOWN, !frames->len);
            fputs_unlocked(comm, out);
        }
        for (guint i = frames->len; i-- > 0;) {
            if (has_comm || i + 1 < frames->len)
                putc_unlocked(';', out);
            fputs_unlocked(fields[g_array_index(frames, FrameId, i)], out);
        }
        fprintf(out, " %" PRIu64 "\n", line->count);
    }
    return true;
}

const Format format_collapsed = {
    .name = "collapsed",
    .extensions = {".folded", ".collapsed", ".txt"},
    .keep = KEEP_COMM,
    .write = write_collapsed,
};
