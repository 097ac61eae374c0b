#include "cli/pauses.h"

#include "proto/sample_type.h"

#define PERCENT 100

Query pauses_query(const Query *selected)
{
    Query query = *selected;
    query.types = 1 << SAMPLE_GC;
    query.group = GROUP_PROCESS;
    query.step_ns = QUERY_EXACT_TIMES;
    return query;
}

static int compare_lengths(gconstpointer left, gconstpointer right)
{
    return COMPARE(pause_length_ns(*(const Entry *const *)right),
                   pause_length_ns(*(const Entry *const *)left));
}

static int compare_times(gconstpointer left, gconstpointer right)
{
    return COMPARE((*(const Entry *const *)left)->time_ns, (*(const Entry *const *)right)->time_ns);
}

static GPtrArray *longest_first(const Profile *pauses, uint64_t min_ns)
{
    GPtrArray *list = g_ptr_array_new();
    for (uint32_t i = 0; i < pauses->entries.count; i++)
        if (pause_length_ns(profile_entry(pauses, i)) >= min_ns)
            g_ptr_array_add(list, (void *)profile_entry(pauses, i));
    g_ptr_array_sort(list, compare_lengths);
    return list;
}

static int compare_kinds(gconstpointer left, gconstpointer right)
{
    const PauseKind *a = left, *b = right;
    return COMPARE(b->amount.weight_ns, a->amount.weight_ns) ?: g_strcmp0(a->kind, b->kind);
}

typedef struct {
    PauseKind sum;
    uint64_t passed; /* on the way down from the longest */
} Tally;

static Tally *tally_of(InternTable *tallies, const Entry *pause)
{
    uint32_t index = intern(tallies, &(Tally){.sum.kind = pause->detail ?: FRAME_NAME_UNKNOWN});
    return intern_at(tallies, index);
}

GArray *pauses_by_kind(const Profile *pauses)
{
    InternTable tallies;
    intern_init(&tallies, sizeof(Tally), offsetof(Tally, sum.amount));
    g_autoptr(GPtrArray) list = longest_first(pauses, 0);
    for (guint i = 0; i < list->len; i++)
        amount_add(&tally_of(&tallies, list->pdata[i])->sum.amount, ((Entry *)list->pdata[i])->self);
    for (guint i = 0; i < list->len; i++) {
        const Entry *pause = list->pdata[i];
        Tally *tally = tally_of(&tallies, pause);
        tally->sum.max_ns = MAX(tally->sum.max_ns, pause_length_ns(pause));
        if (tally->passed <= tally->sum.amount.count / PERCENT)
            tally->sum.p99_ns = pause_length_ns(pause);
        tally->passed += pause->self.count;
    }
    GArray *kinds = g_array_new(FALSE, FALSE, sizeof(PauseKind));
    for (uint32_t i = 0; i < tallies.count; i++)
        g_array_append_val(kinds, ((Tally *)intern_at(&tallies, i))->sum);
    intern_clear(&tallies);
    g_array_sort(kinds, compare_kinds);
    return kinds;
}

GPtrArray *pauses_select(const Profile *pauses, uint64_t min_ns, uint32_t limit, guint *all)
{
    GPtrArray *list = longest_first(pauses, min_ns);
    *all = list->len;
    g_ptr_array_set_size(list, (gint)MIN(list->len, limit ?: list->len));
    g_ptr_array_sort(list, compare_times);
    return list;
}
