#include "cli/deopts.h"

#include "cli/answer.h"
#include "proto/deopt.h"
#include "proto/sample_type.h"

#include <inttypes.h>
#include <string.h>

/* A site's deopts in one thread, at one node; or, with no tags, in all threads. */
typedef struct {
    FrameId place, optimized;
    StackId node;
    TagsId tags;
    const char *detail;
    uint64_t count, most_in_a_thread;
} Sum;

Query deopts_query(const Query *selected)
{
    Query query = *selected;
    query.types = 1 << SAMPLE_DEOPT;
    query.group = GROUP_STACK;
    query.keep |= KEEP_LINES | KEEP_ORIGIN | KEEP_THREAD;
    query.limit = 0;
    query.step_ns = 0;
    return query;
}

static StackId machine_frame_of(const Profile *deopts, StackId stack)
{
    while (profile_leaf(deopts, stack)->flags & FRAME_INLINED &&
           profile_stack(deopts, stack)->parent != STACK_ROOT)
        stack = profile_stack(deopts, stack)->parent;
    return stack;
}

static Sum *sum_of(InternTable *sums, const Sum *key)
{
    uint32_t index = intern(sums, key);
    return intern_at(sums, index);
}

static int compare_sites(gconstpointer left, gconstpointer right)
{
    const DeoptSite *a = left, *b = right;
    return COMPARE(b->count, a->count) ?: frame_compare(a->place, b->place)
                                       ?: frame_compare(a->optimized, b->optimized)
                                       ?: strcmp(a->detail, b->detail);
}

static void add_site(GHashTable *by_node, const Profile *deopts, const Sum *sum)
{
    GArray *sites = g_hash_table_lookup(by_node, GUINT_TO_POINTER(sum->node));
    if (!sites)
        g_hash_table_insert(by_node, GUINT_TO_POINTER(sum->node),
                            sites = g_array_new(FALSE, FALSE, sizeof(DeoptSite)));
    DeoptSite site = {profile_frame(deopts, sum->place), profile_frame(deopts, sum->optimized),
                      sum->detail ?: FRAME_NAME_UNKNOWN, sum->count, sum->most_in_a_thread};
    g_array_append_val(sites, site);
}

static void sort_sites(void *node G_GNUC_UNUSED, void *sites, void *context G_GNUC_UNUSED)
{
    g_array_sort(sites, compare_sites);
}

/* `nodes` has one for each entry; without it, all go to STACK_ROOT. */
static GHashTable *sum_sites(const Profile *deopts, const StackId *nodes)
{
    InternTable threads, sites;
    intern_init(&threads, sizeof(Sum), offsetof(Sum, count));
    intern_init(&sites, sizeof(Sum), offsetof(Sum, count));
    for (uint32_t i = 0; i < deopts->entries.count; i++) {
        const Entry *entry = profile_entry(deopts, i);
        if (entry->stack == STACK_ROOT)
            continue;
        Sum key = {.place = profile_stack(deopts, entry->stack)->frame,
                   .optimized = profile_stack(deopts, machine_frame_of(deopts, entry->stack))->frame,
                   .node = nodes ? nodes[i] : STACK_ROOT,
                   .tags = entry->tags,
                   .detail = entry->detail};
        uint64_t in_thread = sum_of(&threads, &key)->count += entry->self.count;
        key.tags = TAGS_NONE;
        Sum *site = sum_of(&sites, &key);
        site->count += entry->self.count;
        site->most_in_a_thread = MAX(site->most_in_a_thread, in_thread);
    }
    GHashTable *by_node = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    for (uint32_t i = 0; i < sites.count; i++)
        add_site(by_node, deopts, intern_at(&sites, i));
    g_hash_table_foreach(by_node, sort_sites, NULL);
    intern_clear(&threads);
    intern_clear(&sites);
    return by_node;
}

GArray *deopts_rank(const Profile *deopts)
{
    g_autoptr(GHashTable) by_node = sum_sites(deopts, NULL);
    GArray *sites = g_hash_table_lookup(by_node, GUINT_TO_POINTER(STACK_ROOT));
    return sites ? g_array_ref(sites) : g_array_new(FALSE, FALSE, sizeof(DeoptSite));
}

#define NO_NODE (UINT32_MAX - 1)

static FrameId function_in_tree(void *tree, const FrameInfo *frame)
{
    FrameInfo function = frame_function(frame);
    function.tier = frame->tier;
    return profile_intern_frame(tree, &function);
}

static StackId node_in_tree(void *tree, StackId parent, FrameId frame)
{
    return parent != NO_NODE && profile_has_stack(tree, parent, frame) ? profile_push(tree, parent, frame)
                                                                       : NO_NODE;
}

GHashTable *deopts_by_node(const Profile *deopts, Profile *tree, const GArray *nodes)
{
    g_autoptr(GHashTable) shown = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) first_by_frame = g_hash_table_new(NULL, NULL);
    for (guint i = nodes->len; i--;) {
        StackId node = g_array_index(nodes, StackId, i);
        g_hash_table_add(shown, GUINT_TO_POINTER(node));
        g_hash_table_insert(first_by_frame, GUINT_TO_POINTER(profile_stack(tree, node)->frame),
                            GUINT_TO_POINTER(node));
    }
    g_auto(StackCopier) copier = {
        .from = deopts, .map_frame = function_in_tree, .push = node_in_tree, .context = tree};
    g_autofree StackId *homes = g_new0(StackId, deopts->entries.count + 1);
    for (uint32_t i = 0; i < deopts->entries.count; i++) {
        /* An inlined function that is not shown leaves its deopts to the one that it is part of. */
        for (StackId stack = profile_entry(deopts, i)->stack; stack != STACK_ROOT && !homes[i];) {
            const FrameInfo *frame = profile_leaf(deopts, stack);
            void *own = GUINT_TO_POINTER(stack_copier_copy(&copier, stack));
            void *function = GUINT_TO_POINTER(function_in_tree(tree, frame));
            homes[i] = GPOINTER_TO_UINT(
                g_hash_table_contains(shown, own) ? own : g_hash_table_lookup(first_by_frame, function));
            stack = frame->flags & FRAME_INLINED ? profile_stack(deopts, stack)->parent : STACK_ROOT;
        }
    }
    return sum_sites(deopts, homes);
}

bool deopt_is_lazy(const DeoptSite *site)
{
    return g_str_has_prefix(site->detail, DEOPT_LAZY_PREFIX);
}

/* Going into and out of on-stack replacement counts as a deopt, but the code stays. */
bool deopt_is_loop(const DeoptSite *site)
{
    return site->most_in_a_thread >= DEOPT_LOOP_COUNT && !strstr(site->detail, "OSR");
}

const char *deopt_reason(const DeoptSite *site)
{
    return site->detail + (deopt_is_lazy(site) ? strlen(DEOPT_LAZY_PREFIX) : 0);
}

char *deopt_describe(const DeoptSite *site)
{
    g_autofree char *file = g_path_get_basename(site->place->file ?: "?");
    return g_strdup_printf("deopted %" PRIu64 " time%s at %s:%s%u with reason '%s'%s", site->count,
                           site->count == 1 ? "" : "s", file,
                           site->place->flags & FRAME_APPROXIMATE ? "~" : "", site->place->line, site->detail,
                           deopt_is_loop(site) ? " (a deopt loop)" : "");
}

json_t *deopt_json(const DeoptSite *site)
{
    const FrameInfo *place = site->place;
    return json_pack("{ss ss? sI ss sI ss sb sI sb ss* so}", "name", place->name, "file", place->file, "line",
                     (json_int_t)place->line, "reason", deopt_reason(site), "count", (json_int_t)site->count,
                     "kind", deopt_is_lazy(site) ? "lazy" : "eager", "loop", deopt_is_loop(site),
                     "start_line", (json_int_t)place->start_line, "approximate",
                     (place->flags & FRAME_APPROXIMATE) != 0, "tier", place->tier, "inlined_in",
                     site->optimized == place ? json_null() : answer_frame_json(site->optimized));
}
