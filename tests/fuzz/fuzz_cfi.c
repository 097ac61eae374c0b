/* The input is a file's memory from address 0: .eh_frame_hdr if it passes for one, else .eh_frame. */
#include "daemon/unwind/cfi.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/fake_memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FakeMemory file = fake_memory(0, data, size);
    g_autoptr(Cfi) cfi = cfi_new(&file.memory, (Extent){0, size}, (Extent){0, size});
    for (uint64_t address = 0; address < 512; address += 7) {
        CfiRow row;
        uint64_t function = 0;
        cfi_find(cfi, &file.memory, address, &row, &function);
        g_assert(row.start <= address && address < row.end);
    }
    return 0;
}
