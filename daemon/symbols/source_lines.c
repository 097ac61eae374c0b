/* Reading DWARF costs as much as thousands of samples. A binary earns its turn with the samples in its unread
 * functions, so hot code is read first and a long-running program settles at little cost. What the children
 * really use is then charged to a fund, which caps it for the whole daemon. */
#include "daemon/symbols/source_lines.h"

#include "daemon/model/clock.h"
#include "daemon/symbols/binary_private.h"
#include "daemon/symbols/debug_file.h"
#include "daemon/symbols/dwarf/job.h"
#include "daemon/symbols/dwarf/table.h"

#define CREDIT_NS 20000           /* for a sample */
#define RECORDED_CREDIT_NS 200000 /* somebody is waiting for these, about a program of their own */
#define CALLER_DIVISOR 8
#define HISTORY_FUND_NS (300 * CLOCK_MILLISECOND)
#define HISTORY_REFILL_DIVISOR 3333
#define RECORDING_FUND_NS CLOCK_SECOND
#define RECORDING_REFILL_DIVISOR 100
#define START_NS (5 * CLOCK_MILLISECOND)
#define INFLATE_NS_PER_BYTE 25

#define SMALL_DWARF_BYTES (512 << 10) /* is read whole */
#define MAX_OPEN_QUESTIONS 2048
#define MAX_BYTES_PER_BINARY (2 << 20)
#define MAX_BYTES (6 << 20)
#define POLL_NS CLOCK_MILLISECOND

/* What is known of one binary, for as long as it is open. */
typedef struct {
    GPtrArray *siblings; /* the list that it is on, referenced: binaries may outlive the SourceLines */
    ElfFile *separate;   /* a debug file that the binary has not opened for itself */
    const ElfFile *file; /* NULL if there is nothing more to be read */
    ElfFile *shared;
    DwarfTable *table;
    GHashTable *questions; /* addresses */
    bool is_packaged;      /* its DWARF is a distribution's: compressed, and inflated whole for each run */
    int64_t price_ns;      /* of the next run */
    int64_t credit_ns;
} Source;

typedef struct {
    int64_t full_ns;
    int64_t refill_divisor; /* it gains one part in this many of the time that passes */
    int64_t balance_ns;     /* a run may overdraw it */
} Fund;

struct SourceLines {
    FrameTable *frames;
    GPtrArray *sources; /* those that have DWARF */
    Binary *chosen;     /* referenced: the one that the job is, or will be, about */
    DwarfJob *job;
    Fund *payer;
    Fund for_history, for_recordings;
    int64_t polled_ns, refilled_ns;
};

SourceLines *source_lines_new(FrameTable *frames)
{
    SourceLines *lines = g_new0(SourceLines, 1);
    lines->frames = frames;
    lines->sources = g_ptr_array_new();
    lines->for_history = (Fund){HISTORY_FUND_NS, HISTORY_REFILL_DIVISOR, HISTORY_FUND_NS};
    lines->for_recordings = (Fund){RECORDING_FUND_NS, RECORDING_REFILL_DIVISOR, RECORDING_FUND_NS};
    return lines;
}

void source_lines_free(SourceLines *lines)
{
    if (!lines)
        return;
    dwarf_job_free(lines->job);
    binary_unref(lines->chosen);
    g_ptr_array_unref(lines->sources);
    g_free(lines);
}

static void source_free(gpointer data)
{
    Source *source = data;
    g_ptr_array_remove_fast(source->siblings, source);
    g_ptr_array_unref(source->siblings);
    elf_file_free(source->separate);
    elf_file_free(source->shared);
    dwarf_table_free(source->table);
    g_hash_table_unref(source->questions);
    g_free(source);
}

static const Elf64_Shdr *dwarf_of(const ElfFile *file)
{
    const Elf64_Shdr *section = file ? elf_file_section(file, ".debug_info") : NULL;
    return section && section->sh_type != SHT_NOBITS ? section : NULL;
}

static bool is_small(const Source *source)
{
    return dwarf_of(source->file)->sh_size <= SMALL_DWARF_BYTES;
}

static void find_dwarf(Source *source, Binary *binary, Target *target)
{
    if (!dwarf_of(binary->file) && !binary->companion)
        source->separate = debug_file_find(binary->file, binary->path, target);
    const ElfFile *candidates[] = {binary->file, binary->companion, source->separate};
    for (size_t i = 0; !source->file && i < G_N_ELEMENTS(candidates); i++)
        source->file = dwarf_of(candidates[i]) ? candidates[i] : NULL;
    if (!source->file)
        return;
    source->shared = debug_file_find_shared(source->file, target);
    source->is_packaged = source->file != binary->file && dwarf_of(source->file)->sh_flags & SHF_COMPRESSED;
    source->price_ns =
        START_NS + (source->is_packaged ? MIN(source->file->size, UINT32_MAX) * INFLATE_NS_PER_BYTE : 0);
}

static Source *source_of(SourceLines *lines, Binary *binary, Target *target)
{
    if (binary->source)
        return binary->source;
    Source *source = binary->source = g_new0(Source, 1);
    binary->source_free = source_free;
    source->siblings = g_ptr_array_ref(lines->sources);
    source->table = dwarf_table_new();
    source->questions = g_hash_table_new(NULL, NULL);
    find_dwarf(source, binary, target);
    if (source->file)
        g_ptr_array_add(lines->sources, source);
    return source;
}

static void take_answer(SourceLines *lines)
{
    g_autoptr(GBytes) answer = NULL;
    int64_t cost_ns;
    if (!dwarf_job_finish(lines->job, &answer, &cost_ns))
        return;
    Source *source = lines->chosen->source;
    if (!answer || !binary_is_intact(lines->chosen) || !dwarf_table_add(source->table, answer)) {
        g_debug("cannot read the DWARF of %s", lines->chosen->path);
        source->file = NULL;
    }
    source->price_ns = MAX(cost_ns, START_NS);
    source->credit_ns = 0;
    lines->payer->balance_ns -= cost_ns;
    g_clear_pointer(&lines->job, dwarf_job_free);
    g_clear_pointer(&lines->chosen, binary_unref);
}

static void poll_job(SourceLines *lines)
{
    int64_t now = clock_now_ns(CLOCK_MONOTONIC);
    if (now - lines->polled_ns >= POLL_NS) {
        lines->polled_ns = now;
        take_answer(lines);
    }
}

/* The C library is among the callers of every sample, so a packaged binary earns by its own time alone. */
static int64_t credit_for(const Source *source, const SourceQuestion *question)
{
    if (source->is_packaged)
        return question->is_leaf ? CREDIT_NS : 0;
    if (!question->is_recorded)
        return question->is_leaf ? CREDIT_NS : CREDIT_NS / CALLER_DIVISOR;
    bool is_first = dwarf_table_bytes(source->table) == 0;
    return is_first ? source->price_ns : question->is_leaf ? RECORDED_CREDIT_NS : CREDIT_NS;
}

static bool has_room(const SourceLines *lines, const Source *source)
{
    size_t total = 0;
    for (guint i = 0; i < lines->sources->len; i++)
        total += dwarf_table_bytes(((const Source *)lines->sources->pdata[i])->table);
    return total < MAX_BYTES && dwarf_table_bytes(source->table) < MAX_BYTES_PER_BINARY;
}

static void ask(SourceLines *lines, Source *source, const SourceQuestion *question)
{
    if (g_hash_table_size(source->questions) < MAX_OPEN_QUESTIONS)
        g_hash_table_add(source->questions, GSIZE_TO_POINTER(question->address));
    source->credit_ns = MIN(source->credit_ns + credit_for(source, question), source->price_ns);
    Fund *fund = question->is_recorded ? &lines->for_recordings : &lines->for_history;
    if (!lines->chosen && source->credit_ns == source->price_ns && fund->balance_ns > 0 &&
        has_room(lines, source)) {
        lines->chosen = binary_ref(question->binary);
        lines->payer = fund;
    }
}

size_t source_lines_at(SourceLines *lines, const SourceQuestion *question, Frame *chain[DWARF_MAX_DEPTH])
{
    if (lines->job)
        poll_job(lines);
    if (!binary_settle_symbols(question->binary, question->target))
        return 0;
    Source *source = source_of(lines, question->binary, question->target);
    size_t count = dwarf_table_at(source->table, question->address, lines->frames, question->function, chain);
    if (count > 0)
        return count;
    if (source->file) {
        ask(lines, source, question);
        return 0;
    }
    chain[0] = question->function;
    return 1;
}

void source_lines_keep(Binary *binary, uint64_t address)
{
    Source *source = binary->source;
    if (source)
        dwarf_table_use(source->table, address);
}

void source_lines_age(SourceLines *lines)
{
    for (guint i = 0; i < lines->sources->len; i++) {
        Source *source = lines->sources->pdata[i];
        /* The others do not grow, and what they forgot would be slow or impossible to get back. */
        if (source->file && !is_small(source))
            dwarf_table_age(source->table);
    }
}

static int by_address(gconstpointer left, gconstpointer right)
{
    uint64_t a = ((const Extent *)left)->address, b = ((const Extent *)right)->address;
    return (a > b) - (a < b);
}

/* The whole function, so that its other addresses need no question; failing that, the address alone. */
static Extent extent_around(Binary *binary, uint64_t address)
{
    Extent function;
    bool is_fit = binary_function_extent(binary, address, &function) && extent_holds(function, address) &&
                  function.size <= DWARF_MAX_QUESTION_CODE / 2;
    return is_fit ? function : (Extent){address, 1};
}

static void collect_functions(SourceLines *lines, Source *source, GArray *functions)
{
    const Elf64_Shdr *text = elf_file_section(lines->chosen->file, ".text");
    if (dwarf_table_bytes(source->table) == 0 && is_small(source) && text && text->sh_size > 0 &&
        text->sh_size <= DWARF_MAX_QUESTION_CODE)
        g_array_append_vals(functions, &(Extent){text->sh_addr, text->sh_size}, 1);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, source->questions);
    for (gpointer key; g_hash_table_iter_next(&iterator, &key, NULL); g_hash_table_iter_remove(&iterator)) {
        uint64_t address = GPOINTER_TO_SIZE(key);
        if (dwarf_table_use(source->table, address))
            continue;
        Extent function = extent_around(lines->chosen, address);
        g_array_append_val(functions, function);
    }
}

/* What does not fit is asked again by later samples. */
static GArray *make_question(SourceLines *lines, Source *source)
{
    g_autoptr(GArray) functions = g_array_new(false, false, sizeof(Extent));
    collect_functions(lines, source, functions);
    g_array_sort(functions, by_address);
    GArray *extents = g_array_new(false, false, sizeof(Extent));
    uint64_t covered = 0, room = DWARF_MAX_QUESTION_CODE;
    for (guint i = 0; i < functions->len; i++) {
        Extent function = g_array_index(functions, Extent, i);
        uint64_t start = MAX(function.address, covered), end = function.address + function.size;
        if (end <= start || end - start > room)
            continue;
        g_array_append_vals(extents, &(Extent){start, end - start}, 1);
        room -= end - start;
        covered = end;
    }
    return extents;
}

static void start_job(SourceLines *lines)
{
    Source *source = lines->chosen->source;
    g_autoptr(GArray) extents = make_question(lines, source);
    lines->job = dwarf_job_start(source->file->fd, source->shared ? source->shared->fd : -1, extents);
    if (lines->job)
        return;
    source->credit_ns = 0;
    lines->payer->balance_ns -= START_NS;
    g_clear_pointer(&lines->chosen, binary_unref);
}

static void refill(Fund *fund, int64_t passed_ns)
{
    fund->balance_ns = MIN(fund->balance_ns + passed_ns / fund->refill_divisor, fund->full_ns);
}

void source_lines_work(SourceLines *lines)
{
    int64_t now = clock_now_ns(CLOCK_MONOTONIC);
    refill(&lines->for_history, now - lines->refilled_ns);
    refill(&lines->for_recordings, now - lines->refilled_ns);
    lines->refilled_ns = now;
    if (lines->job)
        poll_job(lines);
    else if (lines->chosen)
        start_job(lines);
}
