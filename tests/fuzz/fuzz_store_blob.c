/* The store's decoders, behind the checksum: the input is an uncompressed blob, and its last bytes are also
 * the bodies of names. It is scanned as each part, and merged with itself in each way; a merged blob must be
 * readable. */
#include "daemon/store/merge.h"
#include "daemon/store/scan.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/history.h"

#define NAME_COUNT 4
#define NAME_BYTES 24

static const Query queries[] = {
    {.group = GROUP_STACK, .keep = KEEP_ALL, .types = QUERY_ALL_TYPES},
    {.group = GROUP_LINE, .select[SELECT_PID] = VALUES("1")},
    {.group = GROUP_FUNCTION, .limit = 2},
    {.group = GROUP_FUNCTION, .select[SELECT_PID] = VALUES("1"), .step_ns = 1000},
    {.group = GROUP_THREAD, .types = QUERY_ALL_TYPES, .step_ns = QUERY_EXACT_TIMES},
    {.group = GROUP_LABEL, .group_label = "a"},
};

static const Merging mergings[] = {
    {PART_TOTALS, .forget_small = true},
    {PART_FUNCTIONS, .pool_all = true, .rare_one_in = 10},
    {PART_STACKS, .pool_small = false},
    {PART_STACKS, .pool_small = true, .max_bytes = 40},
};

static struct {
    History *history;
    Db *db;
    Names *names;
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
} fixture;

static void tear_down(void)
{
    names_free(fixture.names);
    db_close(fixture.db);
    history_free(fixture.history);
}

static void set_up(void)
{
    fixture.history = history_new();
    fixture.db = db_open(fixture.history->directory, NULL);
    fixture.names = names_new(fixture.db);
    fixture.compressor = blob_compressor_new();
    fixture.decompressor = ZSTD_createDCtx();
    db_begin(fixture.db);
    atexit(tear_down);
}

static void scan_all(const Blob *blob)
{
    g_autoptr(NameReader) names = name_reader_new(fixture.names, fixture.db);
    for (size_t i = 0; i < G_N_ELEMENTS(queries); i++) {
        g_autoptr(Scan) scan = scan_new(&queries[i], names);
        scan_blob(scan, blob, AT(0));
        profile_free(scan_finish(scan));
    }
}

static void merge_all(Blob *blob)
{
    g_autoptr(GPtrArray) blobs = g_ptr_array_new();
    g_ptr_array_add(blobs, blob);
    g_ptr_array_add(blobs, blob);
    for (size_t i = 0; i < G_N_ELEMENTS(mergings); i++) {
        g_autoptr(GBytes) bytes = merge_blobs(blobs, &mergings[i], fixture.compressor, &(uint32_t){0});
        g_autoptr(Blob) merged = blob_open_bytes(fixture.decompressor, bytes);
        if (!merged)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!fixture.db)
        set_up();
    for (size_t id = 1; id <= NAME_COUNT && size; id++) {
        size_t length = MIN(id * NAME_BYTES + sizeof(uint32_t), size);
        db_run(fixture.db, "INSERT OR REPLACE INTO name VALUES (?, 0, ?)",
               BIND_BLOB(data + size - length, MIN(length, NAME_BYTES), id));
    }
    g_autoptr(Blob) blob = blob_parse(g_memdup2(data, size), size);
    if (blob) {
        scan_all(blob);
        merge_all(blob);
    }
    return 0;
}
