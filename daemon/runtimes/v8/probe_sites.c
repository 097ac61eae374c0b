#include "daemon/runtimes/v8/probe_sites.h"

#define DEOPTIMIZER_NEW "_ZN2v88internal11Deoptimizer3NewEmNS0_14DeoptimizeKindEmiPNS0_7IsolateE"
#define REASON_TO_STRING "_ZN2v88internal24DeoptimizeReasonToStringENS0_16DeoptimizeReasonE"
#define UPDATE_STATISTICS "_ZN2v88internal8GCTracer16UpdateStatisticsENS0_16GarbageCollectorE"
#define STOP_PAUSE "_ZN2v88internal8GCTracer19StopObservablePauseENS0_16GarbageCollectorENS_4base9TimeTicksE"
/* Both of those call this one for a full collection, once its end is stored. */
#define RECORD_SUMS "_ZN2v88internal8GCTracer19RecordGCSumCountersEv"
#define HEAP_FEEDBACK "_ZN2v88internal4Heap26ProcessPretenuringFeedbackEv"
#define FEEDBACK "_ZN2v88internal18PretenuringHandler26ProcessPretenuringFeedbackEv"
#define SIZED_FEEDBACK "_ZN2v88internal18PretenuringHandler26ProcessPretenuringFeedbackEm"

/* clang-format off */
static const V8ProbeRow rows[] = {
    {UPDATE_STATISTICS, HEAP_FEEDBACK,  10, 0xa38, {15, 21, 0}, 8, 0,  4, 48, 0x20, false},
    {UPDATE_STATISTICS, FEEDBACK,       11, 0x18,  {14, 20, 0}, 8, 0,  4, 0,  0x20, false},
    {STOP_PAUSE,        SIZED_FEEDBACK, 12, 0x18,  {15, 20, 9}, 0, 16, 4, 0,  0x20, true},
    {STOP_PAUSE,        SIZED_FEEDBACK, 13, 0x18,  {17, 22, 0}, 0, 16, 4, 0,  0x28, true},
    {STOP_PAUSE,        SIZED_FEEDBACK, 14, 0x18,  {17, 22, 0}, 0, 16, 0, 0,  0x28, true},
};
/* clang-format on */

enum {
    SYMBOL_REASONS = PROBE_KINDS,
    SYMBOL_COUNT,
};

typedef struct {
    const char *names[SYMBOL_COUNT + 1];
    uint64_t addresses[SYMBOL_COUNT];
} Symbols;

static G_DEFINE_QUARK(v8_probe_sites, sites);

static void note_symbol(void *context, const char *name, Extent symbol)
{
    Symbols *symbols = context;
    for (size_t i = 0; i < SYMBOL_COUNT; i++)
        if (g_str_equal(name, symbols->names[i]))
            symbols->addresses[i] = symbol.address;
}

/* They are exported up to Node 22; after that it takes a pass over the whole table. */
static void find_symbols(Symbols *symbols, const RuntimeHome *home)
{
    Extent symbol;
    size_t exported = 0;
    while (exported < SYMBOL_COUNT && binary_find_export(home->binary, symbols->names[exported], &symbol))
        symbols->addresses[exported++] = symbol.address;
    if (exported < SYMBOL_COUNT)
        binary_visit_symbols(home->binary, home->target, symbols->names, note_symbol, symbols);
}

static void place_sites(V8ProbeSites *found, const RuntimeHome *home)
{
    const V8ProbeRow *row = found->row;
    Symbols symbols = {.names = {[PROBE_DEOPT] = DEOPTIMIZER_NEW,
                                 [PROBE_MINOR_GC] = row->minor_gc,
                                 [PROBE_MAJOR_GC] = RECORD_SUMS,
                                 [PROBE_SURVEY] = row->pretenuring,
                                 [SYMBOL_REASONS] = REASON_TO_STRING}};
    find_symbols(&symbols, home);
    const struct probe_order orders[PROBE_KINDS] = {
        /* The builtin that calls it has no frame, and passes its own return address. The code that has the
         * reason is garbage from now on, so the daemon must look at once. */
        [PROBE_DEOPT] = {PROBE_TAKE_STACK_FROM, WALK_ARGUMENT_3,
                         row->closure_code ? row->closure_code - V8_TAG : 0, PROBE_IGNORE_NONE, true},
        [PROBE_MINOR_GC] = {PROBE_TAKE_STACK, .ignore = V8_MARK_COMPACTOR},
        [PROBE_MAJOR_GC] = {PROBE_TAKE_STACK, .ignore = PROBE_IGNORE_NONE},
        [PROBE_SURVEY] = {PROBE_TAKE_LIST, row->first_feedback, V8_SITE_FEEDBACK - V8_TAG, PROBE_IGNORE_NONE,
                          false},
    };
    for (ProbeKind kind = 0; kind < PROBE_KINDS; kind++)
        found->sites[kind] = (ProbeSite){symbols.addresses[kind], orders[kind]};
    if (symbols.addresses[SYMBOL_REASONS])
        found->reasons = v8_table_indexed_by(binary_memory(home->binary), symbols.addresses[SYMBOL_REASONS]);
    if (!found->reasons)
        found->sites[PROBE_DEOPT].address = 0;
}

const V8ProbeSites *v8_probe_sites(const RuntimeHome *home)
{
    V8ProbeSites *found = binary_get_data(home->binary, sites_quark());
    if (found)
        return found;
    found = g_new0(V8ProbeSites, 1);
    binary_set_data(home->binary, sites_quark(), found, g_free);
    bool is_known = v8_layout_read(&found->layout, home->binary, NULL);
    for (size_t i = 0; is_known && i < G_N_ELEMENTS(rows); i++)
        if (rows[i].major == found->layout.major)
            found->row = &rows[i];
    if (found->row)
        place_sites(found, home);
    return found;
}
