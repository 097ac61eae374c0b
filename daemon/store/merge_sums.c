/* Merges the payloads of the functions and totals parts. */
#include "daemon/store/merge_parts.h"
#include "proto/size_class.h"

/* A series keeps its longest pauses apart: always the first number, and up to the second if they are long. */
#define SINGLE_PAUSES 32
#define SINGLE_LONG_PAUSES 1024
#define LONG_PAUSE_NS (NS_PER_SECOND / 100)

static void add_function(InternTable *sums, const FunctionSum *more)
{
    FunctionSum *sum = intern_at(sums, intern(sums, &more->function));
    amount_add(&sum->self, more->self);
    amount_add(&sum->total, more->total);
}

bool merge_functions(const Group *group, uint64_t min_total, NameId pruned, BlobWriter *writer)
{
    InternTable table;
    intern_init(&table, sizeof(FunctionSum), sizeof(uint64_t));
    for (size_t i = 0; i < group->count; i++) {
        Series series = *group->sources[i].series;
        for (FunctionSum sum = {0}; series_next_function(&series, &sum);)
            add_function(&table, &sum);
    }
    FunctionSum *sums = (FunctionSum *)table.records, folded = {.function = pruned};
    size_t kept = 0;
    for (uint32_t i = 0; i < table.count; i++) {
        if (min_total && (sums[i].total.count < min_total || sums[i].function == pruned))
            amount_add(&folded.self, sums[i].self);
        else
            sums[kept++] = sums[i];
    }
    bool lossy = kept < table.count;
    folded.total = folded.self;
    if (folded.self.count)
        sums[kept++] = folded;
    blob_write_functions(writer, group->series, sums, kept);
    intern_clear(&table);
    return lossy;
}

static uint64_t pause_length(const Pause *pause)
{
    return pause->amount.weight_ns / pause->amount.count;
}

static int longest_first(const void *left, const void *right)
{
    return COMPARE(pause_length(right), pause_length(left));
}

static int earliest_first(const void *left, const void *right)
{
    return COMPARE(((const Pause *)left)->time_us, ((const Pause *)right)->time_us);
}

bool merge_pauses(const Group *group, BlobWriter *writer)
{
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(Pause));
    for (size_t i = 0; i < group->count; i++) {
        Series series = *group->sources[i].series;
        for (Pause pause = {0}; series_next_pause(&series, &pause);)
            g_array_append_val(all, pause);
    }
    g_array_sort(all, longest_first);
    Pause *pauses = (Pause *)all->data;
    guint kept = 0;
    for (guint i = 0, singles = 0; i < all->len; i++) {
        uint64_t length = pause_length(&pauses[i]);
        bool single = i < SINGLE_PAUSES || (i < SINGLE_LONG_PAUSES && length >= LONG_PAUSE_NS);
        if (kept > singles && size_class(length) == size_class(pause_length(&pauses[kept - 1])) &&
            pauses[kept - 1].amount.count <= UINT32_MAX && pauses[i].amount.count <= UINT32_MAX)
            amount_add(&pauses[kept - 1].amount, pauses[i].amount);
        else
            pauses[kept++] = pauses[i];
        singles += single;
    }
    bool lossy = kept < all->len;
    g_array_set_size(all, kept);
    g_array_sort(all, earliest_first);
    blob_write_pauses(writer, (Pause *)all->data, kept);
    return lossy;
}
