#include "proto/shrink.h"

#include "proto/reducer.h"
#include "proto/sample_type.h"
#include "proto/size_class.h"

#include <stdlib.h>
#include <string.h>

static const char *module_of(const FrameInfo *frame)
{
    if (frame->kind == FRAME_MARKER)
        return frame->name;
    if (frame->module || frame->file)
        return frame->module ? frame->module : frame->file;
    return frame->kind == FRAME_KERNEL ? "[kernel]" : FRAME_NAME_UNKNOWN;
}

static StackId row_of(Profile *rows, const FrameInfo *frame, Grouping group)
{
    FrameInfo row = *frame;
    row.flags &= ~FRAME_INLINED;
    if (group == GROUP_MODULE)
        row = (FrameInfo){.name = module_of(frame), .kind = FRAME_NATIVE};
    return profile_push(rows, STACK_ROOT, profile_intern_frame(rows, &row));
}

/* Walks the tree depth first. A row counts where it first appears on a path, so recursion counts once. */
static void add_totals(const Profile *stacks, const StackId *row_by_frame, Profile *rows)
{
    g_autofree Amount *sums = profile_sum_stacks(stacks, true);
    g_autofree StackId *child = g_new0(StackId, stacks->stacks.count);
    g_autofree StackId *sibling = g_new0(StackId, stacks->stacks.count);
    g_autofree uint32_t *on_path = g_new0(uint32_t, rows->stacks.count);
    g_autofree Amount *totals = g_new0(Amount, rows->stacks.count);
    for (StackId node = stacks->stacks.count - 1; node > STACK_ROOT; node--) {
        StackId parent = profile_stack(stacks, node)->parent;
        sibling[node] = child[parent];
        child[parent] = node;
    }
    for (StackId node = STACK_ROOT; node != STACK_ROOT || child[node];) {
        StackId next = child[node];
        if (next) {
            StackId row = row_by_frame[profile_stack(stacks, next)->frame];
            if (on_path[row]++ == 0)
                amount_add(&totals[row], sums[next]);
            child[node] = sibling[next];
            node = next;
        } else {
            on_path[row_by_frame[profile_stack(stacks, node)->frame]]--;
            node = profile_stack(stacks, node)->parent;
        }
    }
    for (StackId row = 0; row < rows->stacks.count; row++)
        if (amount_size(totals[row]))
            profile_add(rows, &(Entry){.stack = row, .total = totals[row]});
}

StackId *shrink_to_rows(const Profile *stacks, const Query *query, Profile *rows)
{
    StackId *row_by_frame = g_new0(StackId, stacks->frames.count + 1);
    for (FrameId frame = 0; frame < stacks->frames.count; frame++)
        row_by_frame[frame] = row_of(rows, profile_frame(stacks, frame), query->group);
    for (uint32_t i = 0; i < stacks->entries.count; i++) {
        Entry entry = *profile_entry(stacks, i);
        if (entry.stack == STACK_ROOT)
            continue;
        entry.stack = row_by_frame[profile_stack(stacks, entry.stack)->frame];
        if (query->step_ns || entry.type != SAMPLE_CPU)
            entry.total = entry.self;
        profile_add(rows, &entry);
    }
    if (!query->step_ns)
        add_totals(stacks, row_by_frame, rows);
    return row_by_frame;
}

typedef struct {
    const Profile *rows;
    const InternTable *sums; /* Entry, without times */
    bool by_total;
} Ranking;

/* Ties go by name, so that equal data gives equal answers from any source. */
static int compare_rows(const void *left, const void *right, void *context)
{
    const Ranking *ranking = context;
    const Entry *a = intern_at(ranking->sums, *(const uint32_t *)left);
    const Entry *b = intern_at(ranking->sums, *(const uint32_t *)right);
    int self = COMPARE(amount_size(b->self), amount_size(a->self));
    int total = COMPARE(amount_size(b->total), amount_size(a->total));
    if (self || total)
        return ranking->by_total ? (total ?: self) : (self ?: total);
    const FrameInfo *f = profile_leaf(ranking->rows, a->stack), *g = profile_leaf(ranking->rows, b->stack);
    if (f && g)
        return frame_compare(f, g);
    const Tags *s = profile_tags(ranking->rows, a->tags), *t = profile_tags(ranking->rows, b->tags);
    return COMPARE(s->pid, t->pid) ?: COMPARE(s->tid, t->tid) ?: g_strcmp0(s->service, t->service)
                                   ?: g_strcmp0(s->unit, t->unit) ?: g_strcmp0(s->container, t->container)
                                   ?: g_strcmp0(s->host, t->host);
}

/* For each entry, the rank of its row over the whole period. */
static uint32_t *rank_entries(const Profile *rows, bool by_total)
{
    InternTable sums;
    intern_init(&sums, sizeof(Entry), offsetof(Entry, self));
    uint32_t *ranks = g_new0(uint32_t, rows->entries.count + 1);
    for (uint32_t i = 0; i < rows->entries.count; i++) {
        Entry key = *profile_entry(rows, i);
        key.time_ns = 0;
        ranks[i] = intern(&sums, &key);
        Entry *sum = intern_at(&sums, ranks[i]);
        amount_add(&sum->self, key.self);
        amount_add(&sum->total, key.total);
    }
    g_autofree uint32_t *order = g_new0(uint32_t, sums.count + 1);
    g_autofree uint32_t *places = g_new0(uint32_t, sums.count + 1);
    for (uint32_t i = 0; i < sums.count; i++)
        order[i] = i;
    qsort_r(order, sums.count, sizeof *order, compare_rows, &(Ranking){rows, &sums, by_total});
    for (uint32_t i = 0; i < sums.count; i++)
        places[order[i]] = i;
    for (uint32_t i = 0; i < rows->entries.count; i++)
        ranks[i] = places[ranks[i]];
    intern_clear(&sums);
    return ranks;
}

static int compare_by_key(const void *left, const void *right, void *context)
{
    const uint32_t *keys = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return COMPARE(keys[a], keys[b]) ?: COMPARE(a, b);
}

static void copy_row(const Profile *rows, Entry row, Profile *table)
{
    const FrameInfo *frame = profile_leaf(rows, row.stack);
    row.stack = frame ? profile_push(table, STACK_ROOT, profile_intern_frame(table, frame)) : STACK_ROOT;
    row.tags = profile_intern_tags(table, profile_tags(rows, row.tags));
    profile_add(table, &row);
}

/* The totals of functions overlap, so [other] has its own samples alone. */
static void add_to_other(Entry row, Profile *table)
{
    StackId other = profile_push(table, STACK_ROOT, profile_intern_marker(table, FRAME_NAME_OTHER));
    profile_add(table, &(Entry){other, TAGS_NONE, row.time_ns, NULL, row.type, row.self, row.self});
}

Profile *shrink_rank(const Profile *rows, const Query *query)
{
    g_autofree uint32_t *ranks = rank_entries(rows, query->by_total);
    g_autofree uint32_t *order = g_new0(uint32_t, rows->entries.count + 1);
    for (uint32_t i = 0; i < rows->entries.count; i++)
        order[i] = i;
    qsort_r(order, rows->entries.count, sizeof *order, compare_by_key, ranks);

    Profile *table = profile_new();
    table->grouped = true;
    for (uint32_t i = 0; i < rows->entries.count; i++) {
        Entry entry = *profile_entry(rows, order[i]);
        if (!query->limit || ranks[order[i]] < query->limit)
            copy_row(rows, entry, table);
        else if (query->step_ns)
            add_to_other(entry, table);
        else
            break;
    }
    return table;
}

typedef struct {
    int64_t league; /* rows compete within their step; events within their kind */
    uint64_t heat;
    uint32_t entry;
    uint32_t place; /* in its league */
} Placing;

static int compare_placings(const void *left, const void *right)
{
    const Placing *a = left, *b = right;
    return COMPARE(a->league, b->league) ?: COMPARE(b->heat, a->heat) ?: COMPARE(a->entry, b->entry);
}

static Placing *place_rows(const Profile *rows, bool exact_times)
{
    Placing *placings = g_new0(Placing, rows->entries.count + 1);
    for (uint32_t i = 0; i < rows->entries.count; i++) {
        const Entry *row = profile_entry(rows, i);
        placings[i] = (Placing){
            .league = exact_times ? g_str_hash(row->detail ? row->detail : "") : row->time_ns,
            .heat = exact_times ? row->self.weight_ns / MAX(row->self.count, 1) : amount_size(row->total),
            .entry = i};
    }
    qsort(placings, rows->entries.count, sizeof *placings, compare_placings);
    for (uint32_t i = 1; i < rows->entries.count; i++)
        placings[i].place = placings[i].league == placings[i - 1].league ? placings[i - 1].place + 1 : 0;
    return placings;
}

/* How many places each league can have, if all together have `limit`. */
static uint32_t count_places(const Placing *placings, uint32_t count, uint32_t limit)
{
    g_autofree uint32_t *at_place = g_new0(uint32_t, count + 1);
    for (uint32_t i = 0; i < count; i++)
        at_place[placings[i].place]++;
    uint32_t places = 0;
    while (places < count && at_place[places] <= limit)
        limit -= at_place[places++];
    return places;
}

Profile *shrink_fold(Profile *rows, const Query *query, uint32_t limit)
{
    bool exact_times = query->step_ns == QUERY_EXACT_TIMES;
    g_autofree Placing *placings = place_rows(rows, exact_times);
    uint32_t places = count_places(placings, rows->entries.count, limit);
    int64_t first_ns = TIME_MAX_NS;
    for (uint32_t i = 0; i < rows->entries.count; i++)
        first_ns = MIN(first_ns, profile_entry(rows, i)->time_ns);

    Profile *table = profile_new();
    table->grouped = true;
    for (const Placing *placing = placings; placing < placings + rows->entries.count; placing++) {
        Entry row = *profile_entry(rows, placing->entry);
        if (placing->place < places)
            copy_row(rows, row, table);
        else if (exact_times) /* a time of its own keeps each class apart */
            profile_add(table, &(Entry){STACK_ROOT, TAGS_NONE, first_ns + size_class(placing->heat),
                                        row.detail, row.type, row.self, row.total});
        else
            add_to_other(row, table);
    }
    profile_free(rows);
    return table;
}

/* The size that at most `limit` nodes exceed. */
static uint64_t find_threshold(const uint64_t *sizes, uint32_t count, uint32_t limit)
{
    uint64_t low = 0, high = limit ? sizes[STACK_ROOT] : 0;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        uint32_t above = 0;
        for (StackId node = STACK_ROOT + 1; node < count && above <= limit; node++)
            above += sizes[node] > middle;
        if (above <= limit)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Which nodes stay: the hottest, and those that events hang on. */
static bool *choose_nodes(const Profile *stacks, uint32_t limit)
{
    uint32_t count = stacks->stacks.count;
    g_autofree uint64_t *sizes = g_new0(uint64_t, count);
    bool *kept = g_new0(bool, count);
    for (uint32_t i = 0; i < stacks->entries.count; i++) {
        const Entry *entry = profile_entry(stacks, i);
        if (entry->type == SAMPLE_CPU)
            sizes[entry->stack] += amount_size(entry->self);
        else
            kept[entry->stack] = true;
    }
    for (StackId node = count - 1; node > STACK_ROOT; node--) {
        sizes[profile_stack(stacks, node)->parent] += sizes[node];
        kept[profile_stack(stacks, node)->parent] |= kept[node];
    }
    uint64_t threshold = find_threshold(sizes, count, count > limit ? limit : 0);
    for (StackId node = STACK_ROOT; node < count; node++)
        kept[node] |= node == STACK_ROOT || sizes[node] > threshold;
    return kept;
}

Profile *shrink_prune(Profile *stacks, uint32_t limit)
{
    g_autofree bool *kept = choose_nodes(stacks, limit);
    if (!memchr(kept, false, stacks->stacks.count))
        return stacks;
    g_autofree StackId *nearest_kept = g_new0(StackId, stacks->stacks.count);
    for (StackId node = STACK_ROOT + 1; node < stacks->stacks.count; node++)
        nearest_kept[node] = kept[node] ? node : nearest_kept[profile_stack(stacks, node)->parent];

    Profile *pruned = profile_new();
    FrameId marker = INTERN_ABSENT;
    g_auto(StackCopier) copier = stack_copier_between(stacks, pruned);
    g_autofree TagsId *tags = g_new0(TagsId, stacks->tags.count);
    for (uint32_t i = 0; i < stacks->entries.count; i++) {
        Entry entry = *profile_entry(stacks, i);
        bool cut = !kept[entry.stack];
        entry.stack = stack_copier_copy(&copier, nearest_kept[entry.stack]);
        if (cut && marker == INTERN_ABSENT)
            marker = profile_intern_marker(pruned, FRAME_NAME_PRUNED);
        if (cut)
            entry.stack = profile_push(pruned, entry.stack, marker);
        if (!tags[entry.tags])
            tags[entry.tags] = profile_intern_tags(pruned, profile_tags(stacks, entry.tags));
        entry.tags = tags[entry.tags];
        profile_add(pruned, &entry);
    }
    profile_free(stacks);
    return pruned;
}
