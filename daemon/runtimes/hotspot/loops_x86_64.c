#include "daemon/runtimes/hotspot/loops.h"

#include <Zydis/Zydis.h>
#include <glib.h>

size_t loop_tail_length(const Memory *memory, uint64_t start, size_t size)
{
    uint8_t code[LOOP_MAX_TAIL];
    size = memory->read(memory, start, code, MIN(size, sizeof code));
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction instruction;
    for (size_t length = 0; ZYAN_SUCCESS(
             ZydisDecoderDecodeInstruction(&decoder, NULL, code + length, size - length, &instruction));) {
        length += instruction.length;
        ZydisInstructionCategory category = instruction.meta.category;
        bool jumps = category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR;
        if (jumps && instruction.raw.imm[0].is_relative && instruction.raw.imm[0].value.s <= -(int64_t)length)
            return length;
        if (category == ZYDIS_CATEGORY_UNCOND_BR || category == ZYDIS_CATEGORY_RET)
            break;
    }
    return 0;
}
