#include "cli/format/format.h"

#include "proto/pprof.h"

static bool write_pprof(FILE *out, const Report *report, GError **error G_GNUC_UNUSED)
{
    g_autoptr(GBytes) bytes =
        pprof_encode(report->profile, report->vm_frames ? PPROF_FILE_WITH_VM_FRAMES : PPROF_FILE);
    fwrite(g_bytes_get_data(bytes, NULL), 1, g_bytes_get_size(bytes), out);
    return true;
}

const Format format_pprof = {
    .name = "pprof",
    .extensions = {".pprof", ".pb.gz", ".prof", ".pprof.gz"},
    .binary = true,
    .types = QUERY_ALL_TYPES,
    .keep = KEEP_ALL,
    .steps = 60,
    .write = write_pprof,
};
