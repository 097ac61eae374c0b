#include "cli/diff.h"

#include "cli/describe.h"
#include "cli/match.h"

#include <math.h>

/* A change is noise up to the sum of two allowances. One is for sampling, and wide because thousands of
 * functions are tested at once. The other is for what more samples do not cure: no two runs get the same
 * compiled code, caches and neighbours. Below a share of the whole, nothing is worth a row. */
#define SAMPLING_SIGMAS 4.0
#define RUN_TO_RUN 0.15
#define LEAST_SHARE 0.005
/* What one function gains in share, the others lose: of two such changes, the gain is more often the cause.
 */
#define LOSS_RANK 0.8

typedef struct {
    Profile *current;
    const Profile *base;
    const Matches *matches;
} Aligner;

static FrameId align_frame(void *context, const FrameInfo *frame)
{
    const Aligner *aligner = context;
    FrameId function = aligner->matches->old[frame - profile_frame(aligner->base, 0)];
    return profile_intern_frame(aligner->current, profile_frame(aligner->matches->functions, function));
}

static StackId align_node(void *context, StackId parent, FrameId frame)
{
    return profile_push(((Aligner *)context)->current, parent, frame);
}

GArray *diff_align(Profile *current, const Profile *base)
{
    g_autoptr(Matches) matches = matches_new(base, current);
    Aligner aligner = {current, base, matches};
    g_auto(StackCopier) copier = {
        .from = base, .map_frame = align_frame, .push = align_node, .context = &aligner};
    GArray *entries = g_array_sized_new(FALSE, FALSE, sizeof(Entry), base->entries.count);
    for (uint32_t i = 0; i < base->entries.count; i++) {
        Entry entry = *profile_entry(base, i);
        entry.stack = stack_copier_copy(&copier, entry.stack);
        entry.tags = entry.tags == TAGS_NONE ? TAGS_NONE
                                             : profile_intern_tags(current, profile_tags(base, entry.tags));
        entry.detail = profile_intern_string(current, entry.detail);
        g_array_append_val(entries, entry);
    }
    return entries;
}

static bool share_is_noise(double old_share, uint64_t old_all, double new_share, uint64_t new_all)
{
    if (!old_all || !new_all)
        return true;
    double old_n = (double)old_all, new_n = (double)new_all;
    double pooled = MIN((old_share * old_n + new_share * new_n) / (old_n + new_n), 1);
    double sigma = sqrt(pooled * (1 - pooled) * (1 / old_n + 1 / new_n));
    double middle = MIN((old_share + new_share) / 2, 1);
    return fabs(new_share - old_share) <=
           MAX(SAMPLING_SIGMAS * sigma + RUN_TO_RUN * middle * (1 - middle), LEAST_SHARE);
}

bool diff_is_noise(uint64_t old_count, uint64_t old_all, uint64_t new_count, uint64_t new_all)
{
    return share_is_noise((double)old_count / (double)MAX(old_all, 1), old_all,
                          (double)new_count / (double)MAX(new_all, 1), new_all);
}

double diff_measure(const Coverage *coverage, Amount amount, DiffMeasure measure)
{
    if (measure == DIFF_SHARE)
        return coverage_share(coverage, amount);
    return measure == DIFF_CORES ? coverage_cores(coverage, amount) : amount_seconds(amount);
}

bool diff_is_significant(const Coverage *old, Amount old_amount, const Coverage *new, Amount new_amount,
                         DiffMeasure measure)
{
    double before = diff_measure(old, old_amount, measure), after = diff_measure(new, new_amount, measure);
    if (measure == DIFF_SHARE)
        return !share_is_noise(before, old->selected.count, after, new->selected.count);
    double old_all = diff_measure(old, old->selected, measure),
           new_all = diff_measure(new, new->selected, measure);
    double one_sample_each =
        old_all / (double)MAX(old->selected.count, 1) + new_all / (double)MAX(new->selected.count, 1);
    double middle = (before + after) / 2;
    return fabs(after - before) > MAX(SAMPLING_SIGMAS * sqrt(middle * one_sample_each) + RUN_TO_RUN * middle,
                                      LEAST_SHARE * MAX(old_all, new_all));
}

/* Where a row joins several functions, a stack may hold more than one: the row's total lies between the
 * largest of theirs, which goes to `least_totals`, and their sum. */
static void add_side(DiffRow *rows, Amount *least_totals, const Profile *table, const FrameId *functions,
                     bool is_new)
{
    for (uint32_t i = 0; i < table->entries.count; i++) {
        const Entry *entry = profile_entry(table, i);
        if (entry->stack == STACK_ROOT)
            continue;
        FrameId function = functions[profile_stack(table, entry->stack)->frame];
        DiffRow *row = &rows[function];
        if (amount_size(entry->total) > amount_size(least_totals[function]))
            least_totals[function] = entry->total;
        amount_add(is_new ? &row->new_self : &row->old_self, entry->self);
        amount_add(is_new ? &row->new_total : &row->old_total, entry->total);
    }
}

static double rank_of(const DiffRow *row)
{
    return row->change < 0 ? -LOSS_RANK * row->change : row->change;
}

static int compare_rows(gconstpointer left, gconstpointer right, gpointer profile)
{
    const DiffRow *a = left, *b = right;
    return COMPARE(b->significant, a->significant) ?: COMPARE(rank_of(b), rank_of(a)) ?: frame_compare(profile_frame(profile, a->frame), profile_frame(profile, b->frame));
}

GArray *diff_functions(Profile *current, const Profile *base, DiffMeasure measure, bool by_total)
{
    g_autoptr(Matches) matches = matches_new(base, current);
    GArray *rows =
        g_array_set_size(g_array_new(FALSE, TRUE, sizeof(DiffRow)), matches->functions->frames.count);
    g_autofree Amount *old_least = g_new0(Amount, rows->len + 1);
    g_autofree Amount *new_least = g_new0(Amount, rows->len + 1);
    add_side((void *)rows->data, old_least, base, matches->old, false);
    add_side((void *)rows->data, new_least, current, matches->new, true);
    for (FrameId function = 0; function < rows->len; function++) {
        DiffRow *row = &g_array_index(rows, DiffRow, function);
        Amount old = by_total ? row->old_total : row->old_self,
               new = by_total ? row->new_total : row->new_self;
        row->frame = profile_intern_frame(current, profile_frame(matches->functions, function));
        row->change =
            diff_measure(&current->coverage, new, measure) - diff_measure(&base->coverage, old, measure);
        if (by_total && row->change > 0)
            new = new_least[function];
        else if (by_total)
            old = old_least[function];
        double certain =
            diff_measure(&current->coverage, new, measure) - diff_measure(&base->coverage, old, measure);
        row->significant = certain * row->change > 0 &&
                           diff_is_significant(&base->coverage, old, &current->coverage, new, measure);
    }
    g_array_sort_with_data(rows, compare_rows, current);
    return rows;
}
