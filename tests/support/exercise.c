#include "tests/support/exercise.h"

#include "cli/answer.h"
#include "cli/describe.h"
#include "cli/diff.h"
#include "cli/format/format.h"
#include "proto/message.h"
#include "proto/pprof.h"
#include "proto/reducer.h"

static void exercise_stacks(const Profile *profile)
{
    const Query query = {
        .keep = KEEP_COMM, .limit = 8, .since_ns = profile->coverage.since_ns, .step_ns = NS_PER_SECOND};
    g_autoptr(Profile) stacks = profile_reduce(profile, &query);
    g_autoptr(GBytes) bytes = pprof_encode(stacks, PPROF_SOCKET);
    g_autoptr(Profile) decoded = pprof_decode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL);
    g_assert(decoded);
    g_autofree Amount *sums = profile_sum_stacks(decoded, true);
    g_assert(sums[STACK_ROOT].count == stacks->coverage.selected.count);

    g_autofree char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    format_collapsed.write(out, &(Report){.profile = stacks}, NULL);
    fclose(out);
    g_assert(g_utf8_validate(text, (gssize)size, NULL));
    g_array_unref(diff_align(stacks, profile));
}

void exercise_profile(const Profile *profile)
{
    exercise_stacks(profile);
    for (Grouping group = GROUP_FUNCTION; group <= GROUP_PROCESS; group++) {
        const Query query = {.group = group};
        g_autoptr(Profile) table = profile_reduce(profile, &query);
        g_free(describe_coverage(&table->coverage));
        g_autoptr(json_t) json = answer_top_json(table, &query);
        g_assert(json_array_size(json_object_get(json, "rows")) == table->entries.count);
    }
}
