/* What a Node process chooses of its events: relocation records, the code of the function that indexes the
 * reasons, and the counters of an allocation site. */
#include "daemon/runtimes/v8/probe_sites.h"
#include "daemon/runtimes/v8/site_ledger.h"
#include "daemon/unwind/snapshot.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    V8DeoptExit found;
    for (uint32_t offset = 1; offset < 1 << 20; offset *= 8)
        v8_reloc_find_exit((V8RelocModes){15, 20, 9}, data, size, offset, &found);
    Snapshot code = snapshot_of(0, data, size, NULL);
    v8_table_indexed_by(&code.memory, 0);

    V8SiteLedger ledgers[2] = {0};
    for (Cursor cursor = cursor_over(data, size); cursor_left(&cursor);) {
        uint64_t choice = cursor_uint(&cursor, 1), feedback = cursor_uint(&cursor, sizeof feedback);
        (choice & 2 ? v8_ledger_note_digest : v8_ledger_note_reading)(&ledgers[choice & 1], feedback);
    }
    v8_ledger_prepend(&ledgers[0], &ledgers[1]);
    json_t *json = v8_ledger_json(&ledgers[0]);
    g_assert(json && json_array_size(json_object_get(json, "decisions")) <= V8_MAX_DECISIONS);
    json_decref(json);
    return 0;
}
