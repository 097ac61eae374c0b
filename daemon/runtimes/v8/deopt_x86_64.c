/* Follows x86-64 code to its next deoptimisation point. */
#include "daemon/runtimes/v8/deopt.h"

#include <Zydis/Zydis.h>

enum {
    EAGER_EXIT_SIZE = 4, /* call [r13 + offset] */
    MAX_STEPS = 200,
    WINDOW_SIZE = 512,
};

typedef struct {
    uint8_t bytes[WINDOW_SIZE];
    uint64_t start, size;
} Window;

static bool decode(V8Heap *heap, Window *window, uint64_t address, ZydisDecodedInstruction *instruction)
{
    if (address < window->start || address + ZYDIS_MAX_INSTRUCTION_LENGTH > window->start + window->size) {
        window->start = address;
        window->size = heap->memory->read(heap->memory, address, window->bytes, sizeof window->bytes);
    }
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    size_t offset = address - window->start;
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, window->bytes + offset,
                                                      window->size - offset, instruction));
}

int32_t v8_deopt_point_after(V8Heap *heap, const V8Code *code, V8Exits exits, const GArray *safepoints,
                             uint32_t pc)
{
    Window window = {.size = 0};
    ZydisDecodedInstruction instruction;
    for (unsigned step = 0; step < MAX_STEPS && pc < exits.start; step++) {
        if (!decode(heap, &window, code->start + pc, &instruction))
            return V8_NO_DEOPT;
        pc += instruction.length;
        ZydisInstructionCategory category = instruction.meta.category;
        bool relative = instruction.raw.imm[0].is_relative;
        uint32_t target = pc + (uint32_t)instruction.raw.imm[0].value.s;
        if (category == ZYDIS_CATEGORY_CALL) {
            const V8Safepoint *safepoint = v8_safepoints_find(safepoints, pc);
            if (safepoint && safepoint->deopt_index != V8_NO_DEOPT)
                return safepoint->deopt_index;
        } else if (category == ZYDIS_CATEGORY_UNCOND_BR && relative) {
            pc = target;
        } else if (category == ZYDIS_CATEGORY_COND_BR) {
            /* Take the way to an exit, and the way round a loop. */
            if (target >= exits.start || target < pc)
                pc = target;
        } else if (category == ZYDIS_CATEGORY_RET || category == ZYDIS_CATEGORY_UNCOND_BR ||
                   category == ZYDIS_CATEGORY_INTERRUPT) {
            return V8_NO_DEOPT;
        }
    }
    uint32_t index = (pc - exits.start) / EAGER_EXIT_SIZE;
    return pc >= exits.start && index < exits.eager_count ? (int32_t)index : V8_NO_DEOPT;
}
