#include "daemon/runtimes/v8/probe_sites.h"

#include <Zydis/Zydis.h>

#define MAX_FUNCTION_SIZE 48
#define ADDRESS_BITS 32

uint64_t v8_table_indexed_by(const Memory *code, uint64_t function)
{
    uint8_t bytes[MAX_FUNCTION_SIZE];
    size_t size = code->read(code, function, bytes, sizeof bytes);
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction instruction;
    for (size_t at = 0;
         ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes + at, size - at, &instruction)) &&
         instruction.meta.category != ZYDIS_CATEGORY_RET;) {
        at += instruction.length;
        if (instruction.raw.disp.size == ADDRESS_BITS)
            return instruction.raw.disp.value +
                   (instruction.attributes & ZYDIS_ATTRIB_IS_RELATIVE ? function + at : 0);
    }
    return 0;
}
