#include "daemon/profiler/instruction.h"

#include <Zydis/Zydis.h>

Instruction instruction_decode(const uint8_t *bytes, size_t size, uint64_t address)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &decoded)))
        return (Instruction){.size = 1};
    uint64_t next = address + decoded.length;
    return (Instruction){decoded.length,
                         decoded.raw.imm[0].is_relative ? next + decoded.raw.imm[0].value.u : 0};
}
