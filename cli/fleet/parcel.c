#include "cli/fleet/parcel.h"

#include "cli/calltree.h"
#include "cli/client.h"
#include "proto/sample_type.h"

static char *process_key(const Tags *tags)
{
    return g_strdup_printf("%d %s %s", tags->pid, tags->comm ?: "", tags->program ?: "");
}

/* A table of pauses names a process and no more; its service and labels are with its stacks. */
static void add_pauses(Profile *parcel, const Profile *pauses)
{
    g_autoptr(GHashTable) origins = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (TagsId id = 0; id < parcel->tags.count; id++)
        g_hash_table_insert(origins, process_key(profile_tags(parcel, id)), GUINT_TO_POINTER(id));
    for (uint32_t i = 0; i < pauses->entries.count; i++) {
        Entry pause = *profile_entry(pauses, i);
        Tags tags = *profile_tags(pauses, pause.tags);
        g_autofree char *key = process_key(&tags);
        TagsId known = GPOINTER_TO_UINT(g_hash_table_lookup(origins, key));
        tags = known ? *profile_tags(parcel, known) : tags;
        tags.tid = 0;
        tags.thread = NULL;
        pause.tags = profile_intern_tags(parcel, &tags);
        /* History that was coarsened unevenly gives pauses of a longer period. */
        if (pause.time_ns < parcel->coverage.until_ns &&
            (pause.time_ns > parcel->coverage.since_ns ||
             pauses->coverage.since_ns == parcel->coverage.since_ns))
            profile_add(parcel, &pause);
    }
}

static bool has_pauses(const Profile *parcel)
{
    for (uint32_t i = 0; i < parcel->entries.count; i++)
        if (profile_entry(parcel, i)->type == SAMPLE_GC)
            return true;
    return false;
}

Profile *parcel_read(const char *socket_path, Period period, GError **error)
{
    Query query = {period.since_ns, period.until_ns, .types = QUERY_ALL_TYPES, .keep = KEEP_ALL};
    g_autoptr(Client) client = client_connect(socket_path, NULL, error);
    g_autoptr(Profile) parcel =
        client ? client_call_for_profile(client, MESSAGE_QUERY, query_to_json(&query), error) : NULL;
    if (!parcel || !has_pauses(parcel))
        return g_steal_pointer(&parcel);
    query = (Query){parcel->coverage.since_ns, parcel->coverage.until_ns, .types = 1 << SAMPLE_GC,
                    .group = GROUP_PROCESS, .step_ns = QUERY_EXACT_TIMES};
    g_autoptr(Profile) pauses = client_call_for_profile(client, MESSAGE_QUERY, query_to_json(&query), error);
    if (!pauses)
        return NULL;
    parcel->step_ns = QUERY_EXACT_TIMES;
    add_pauses(parcel, pauses);
    return g_steal_pointer(&parcel);
}

GArray *parcel_runs(const Profile *parcel)
{
    const Coverage *coverage = &parcel->coverage;
    GArray *runs = g_array_new(FALSE, FALSE, sizeof(Period));
    int64_t reached_ns = coverage->since_ns;
    for (guint i = 0; i <= coverage->gaps->len; i++) {
        Period gap = i < coverage->gaps->len ? g_array_index(coverage->gaps, Period, i)
                                             : (Period){coverage->until_ns, coverage->until_ns};
        if (reached_ns < gap.since_ns)
            g_array_append_vals(runs, &(Period){reached_ns, gap.since_ns}, 1);
        reached_ns = gap.until_ns;
    }
    return runs;
}

static int compare_entries(gconstpointer left, gconstpointer right, gpointer context)
{
    const Entry *a = left, *b = right;
    const uint32_t *places = context;
    return COMPARE(a->type, b->type) ?: COMPARE(a->tags, b->tags) ?: COMPARE(places[a->stack], places[b->stack]);
}

GArray *parcel_thin(const Profile *stacks, uint32_t limit, bool *thinned)
{
    g_autofree uint32_t *places = call_tree_places(stacks);
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(Entry));
    uint64_t samples = 0, distinct = 0;
    for (uint32_t i = 0; i < stacks->entries.count; i++) {
        const Entry *entry = profile_entry(stacks, i);
        if (entry->stack != STACK_ROOT)
            g_array_append_vals(entries, entry, 1);
        samples += entry->type == SAMPLE_CPU ? entry->self.count : 0;
        distinct += entry->type == SAMPLE_CPU;
    }
    g_array_sort_with_data(entries, compare_entries, places);
    *thinned = distinct > limit;
    if (!*thinned)
        return entries;

    uint64_t enough = (samples + limit - 1) / MAX(limit, 1);
    g_autoptr(GRand) lots = g_rand_new_with_seed((guint32)samples);
    Entry *kept = (Entry *)entries->data, *open = NULL;
    for (guint i = 0; i < entries->len; i++) {
        Entry entry = g_array_index(entries, Entry, i);
        bool rare = entry.type == SAMPLE_CPU && entry.self.count < enough;
        if (rare && open && open->tags == entry.tags && open->self.count < enough) {
            amount_add(&open->self, entry.self);
            if (g_rand_double(lots) * (double)open->self.count < (double)entry.self.count)
                open->stack = entry.stack;
        } else {
            open = rare ? kept : open;
            *kept++ = entry;
        }
    }
    return g_array_set_size(entries, kept - (Entry *)entries->data);
}
