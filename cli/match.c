/* Functions with one name in one file are a family: mostly a single function, but "(anonymous)" may be
 * hundreds. Each version of a family (a side and a path) is laid against the hottest new one, by position. */
#include "cli/match.h"

#include "cli/match_files.h"

#include <stdlib.h>
#include <string.h>

static const char suffix_pattern[] =
    "(?<=\\$\\$Lambda)[$/.](?:\\d+[/.])?(?:0x[0-9a-f]+|\\d+)" /* Java's lambda classes */
    "|(?<=\\$)\\d+(?=$|[.(]|_\\[)"                            /* its lambdas and inner classes */
    "|(?<=\\$Proxy|Accessor)\\d+|[/.]0x[0-9a-f]{8,}|(?<=\\$\\$)[0-9a-f]{6,}"    /* its generated classes */
    "|(?: \\[clone )?\\.(?:isra|constprop|part|lto_priv|llvm)\\.\\d+\\]?"       /* the C compilers' clones */
    "|(?<=\\)#)\\d+(?=\\})|(?<=\\{closure#)\\d+|(?<=\\$_)\\d+|::h[0-9a-f]{16}$" /* C++ and Rust */
    "|(?<=\\.func)\\d+$";                                                       /* Go */

/* A version whose members all have this many samples is unlikely to lack one by chance. */
#define WELL_SAMPLED 5
/* Shifts are tried between this many of the hottest members of each version, for so many rounds. */
#define SHIFT_CANDIDATES 6
#define SHIFT_ROUNDS 32
/* One part in so many of a version's samples may have no line. */
#define UNPLACED_PART 10

typedef struct Function Function;
struct Function {
    const FrameInfo *frame;
    char *family;
    int64_t position; /* its line, or a lambda's number */
    uint64_t samples;
    bool is_new;
    bool taken; /* by a member of the version that is being laid against its own */
    Function *match;
};

typedef struct {
    Function **members; /* by position */
    size_t count;
} Version;

static int64_t position_of(const FrameInfo *frame)
{
    if (frame->kind == FRAME_SCRIPT)
        return frame->start_line;
    return strstr(frame->name, "lambda$") ? (uint32_t)strtoul(strrchr(frame->name, '$') + 1, NULL, 10) : 0;
}

static const char *path_of(const Function *function)
{
    return function->frame->kind == FRAME_SCRIPT ? function->frame->file : NULL;
}

static int compare_versions(const Function *a, const Function *b)
{
    return strcmp(a->family, b->family) ?: COMPARE(a->is_new, b->is_new) ?: g_strcmp0(path_of(a), path_of(b));
}

static int compare_functions(const void *left, const void *right)
{
    const Function *a = *(Function *const *)left, *b = *(Function *const *)right;
    return compare_versions(a, b) ?: COMPARE(a->position, b->position) ?: COMPARE(b->samples, a->samples) ?: frame_compare(a->frame, b->frame);
}

static int compare_position(const void *position, const void *member)
{
    return COMPARE(*(const int64_t *)position, (*(Function *const *)member)->position);
}

static Function *find_free(Version version, int64_t position)
{
    Function **found = bsearch(&position, version.members, version.count, sizeof *found, compare_position);
    return found && !(*found)->taken ? *found : NULL;
}

/* How many unmatched members the shift would pair; with `apply`, it does. */
static size_t try_shift(Version version, Version model, int64_t shift, bool apply)
{
    size_t pairs = 0;
    for (size_t i = 0; i < version.count; i++) {
        Function *member = version.members[i];
        Function *found = member->match ? NULL : find_free(model, member->position + shift);
        pairs += found != NULL;
        if (found && apply) {
            member->match = found;
            found->taken = true;
        }
    }
    return pairs;
}

static size_t hottest_left(Version version, bool is_model, const Function *hottest[SHIFT_CANDIDATES + 1])
{
    size_t count = 0;
    for (size_t i = 0; i < version.count; i++) {
        const Function *member = version.members[i];
        if (is_model ? member->taken : member->match != NULL)
            continue;
        size_t place = count;
        for (; place > 0 && hottest[place - 1]->samples < member->samples; place--)
            hottest[place] = hottest[place - 1];
        hottest[place] = member;
        count = MIN(count + 1, SHIFT_CANDIDATES);
    }
    return count;
}

/* An edit moves everything below it by the same number of lines: pairs by the shift that fits the most. */
static bool pair_by_shift(Version version, Version model, bool first_round)
{
    const Function *from[SHIFT_CANDIDATES + 1], *to[SHIFT_CANDIDATES + 1];
    size_t from_count = hottest_left(version, false, from), to_count = hottest_left(model, true, to);
    int64_t best = 0;
    size_t most = try_shift(version, model, 0, false);
    for (size_t i = 0; i < from_count * to_count; i++) {
        int64_t shift = to[i % to_count]->position - from[i / to_count]->position;
        size_t pairs = try_shift(version, model, shift, false);
        if (pairs > MAX(most, 1)) {
            best = shift;
            most = pairs;
        }
    }
    /* If most stayed where they were, the others were merely not sampled on both sides. */
    bool unchanged = first_round && best == 0 && 2 * most > MIN(version.count, model.count);
    return try_shift(version, model, best, true) > 0 && !unchanged;
}

/* Between the same two paired neighbours, what is left is paired in order if it is as many on both sides;
 * else only the hottest of each. */
static void pair_gap(Version gap, Version model, int64_t after, int64_t before)
{
    g_autoptr(GPtrArray) free_members = g_ptr_array_new();
    size_t low = 0;
    for (size_t high = model.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (model.members[middle]->position <= after)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < model.count && model.members[low]->position < before && !model.members[low]->taken; low++)
        g_ptr_array_add(free_members, model.members[low]);
    Version others = {(Function **)free_members->pdata, free_members->len};
    const Function *from[SHIFT_CANDIDATES + 1], *to[SHIFT_CANDIDATES + 1];
    if (others.count == gap.count)
        for (size_t i = 0; i < gap.count; i++)
            gap.members[i]->match = others.members[i];
    else if (hottest_left(gap, false, from) && hottest_left(others, true, to))
        try_shift(gap, others, to[0]->position - from[0]->position, true);
}

static bool is_well_sampled(Version version)
{
    for (size_t i = 0; i < version.count; i++)
        if (version.members[i]->samples < WELL_SAMPLED)
            return false;
    return true;
}

static void lay_against(Version version, Version model)
{
    for (size_t i = 0; i < model.count; i++)
        model.members[i]->taken = false;
    if (version.count != model.count || !is_well_sampled(version) || !is_well_sampled(model))
        for (int round = 0; round < SHIFT_ROUNDS && pair_by_shift(version, model, round == 0); round++)
            ;
    for (size_t start = 0, end = 0; start < version.count; start = ++end) {
        while (end < version.count && !version.members[end]->match)
            end++;
        if (end > start)
            pair_gap((Version){version.members + start, end - start}, model,
                     start ? version.members[start - 1]->match->position : -1,
                     end < version.count ? version.members[end]->match->position : INT64_MAX);
    }
}

static uint64_t version_samples(Version version)
{
    uint64_t samples = 0;
    for (size_t i = 0; i < version.count; i++)
        samples += version.members[i]->samples;
    return samples;
}

static Version version_at(Function **members, Function **end)
{
    Version version = {members, 1};
    while (members + version.count < end && compare_versions(members[0], members[version.count]) == 0)
        version.count++;
    return version;
}

/* A script's lines may have been unreadable in one run. Its namesakes can then only be compared together. */
static bool lacks_lines(Version version)
{
    const Function *first = version.members[0];
    return first->frame->kind == FRAME_SCRIPT && first->position == 0 &&
           first->samples * UNPLACED_PART > version_samples(version);
}

static void match_family(Function **first, Function **end)
{
    bool together = false;
    Version model = version_at(first, end), version;
    for (Function **at = first; at < end; at += version.count) {
        version = version_at(at, end);
        together |= lacks_lines(version);
        if (at[0]->is_new != model.members[0]->is_new || version_samples(version) > version_samples(model))
            model = version;
    }
    const Function *hottest[SHIFT_CANDIDATES + 1] = {model.members[0]};
    hottest_left(model, true, hottest);
    for (Function **at = first; together && at < end; at++)
        (*at)->match = *at == hottest[0] ? NULL : (Function *)hottest[0];
    for (Function **at = first; !together && at < end; at += version.count) {
        version = version_at(at, end);
        if (at != model.members)
            lay_against(version, model);
    }
}

/* Frames of one version at one position are one function: its lines, its clones, its overloads. */
static size_t merge_positions(Function **sorted, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        Function *last = kept ? sorted[kept - 1] : NULL;
        if (last && compare_versions(last, sorted[i]) == 0 && last->position == sorted[i]->position) {
            last->samples += sorted[i]->samples;
            sorted[i]->match = last;
        } else {
            sorted[kept++] = sorted[i];
        }
    }
    return kept;
}

static void match_all(Function *functions, size_t count)
{
    g_autofree Function **sorted = g_new0(Function *, count + 1);
    for (size_t i = 0; i < count; i++)
        sorted[i] = &functions[i];
    qsort(sorted, count, sizeof *sorted, compare_functions);
    count = merge_positions(sorted, count);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && g_str_equal(sorted[end]->family, sorted[start]->family))
            end++;
        match_family(sorted + start, sorted + end);
    }
}

static void list_functions(Function *functions, const Profile *profile, bool is_new, GHashTable *files)
{
    g_autoptr(GRegex) suffixes = g_regex_new(suffix_pattern, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
    for (FrameId id = 0; id < profile->frames.count; id++) {
        const FrameInfo *frame = profile_frame(profile, id);
        bool script = frame->kind == FRAME_SCRIPT;
        g_autofree char *name =
            script ? NULL : g_regex_replace_literal(suffixes, frame->name, -1, 0, "", 0, NULL);
        const char *place = script                        ? g_hash_table_lookup(files, frame->file)
                            : frame->kind == FRAME_KERNEL ? "[k]"
                                                          : NULL;
        functions[id] =
            (Function){.frame = frame,
                       .family = g_strjoin("\n", name ?: frame->name, place ?: "", frame->tier, NULL),
                       .position = position_of(frame),
                       .is_new = is_new};
    }
    g_autofree Amount *sums = profile_sum_stacks(profile, true);
    for (uint32_t i = 0; profile->grouped && i < profile->entries.count; i++)
        sums[profile_entry(profile, i)->stack] = profile_entry(profile, i)->total;
    for (StackId stack = STACK_ROOT + 1; stack < profile->stacks.count; stack++)
        functions[profile_stack(profile, stack)->frame].samples += sums[stack].count;
}

Matches *matches_new(const Profile *old, const Profile *new)
{
    size_t count = (size_t)old->frames.count + new->frames.count;
    g_autoptr(GHashTable) files = match_files(old, new);
    g_autofree Function *functions = g_new0(Function, count + 1);
    list_functions(functions, old, false, files);
    list_functions(functions + old->frames.count, new, true, files);
    match_all(functions, count);

    Matches *matches = g_new0(Matches, 1);
    matches->functions = profile_new();
    matches->old = g_new0(FrameId, count + 1);
    matches->new = matches->old + old->frames.count;
    for (size_t i = 0; i < count; i++) {
        const Function *function = &functions[i];
        while (function->match)
            function = function->match;
        matches->old[i] = profile_intern_frame(matches->functions, function->frame);
        g_free(functions[i].family);
    }
    return matches;
}

void matches_free(Matches *matches)
{
    if (!matches)
        return;
    profile_free(matches->functions);
    g_free(matches->old);
    g_free(matches);
}
