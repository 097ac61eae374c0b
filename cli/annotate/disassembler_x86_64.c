#include "cli/annotate/disassembler.h"

#include "cli/library.h"
#include "proto/error.h"

#include <capstone/capstone.h>

struct Disassembler {
    LIBRARY_POINTER(cs_open);
    LIBRARY_POINTER(cs_close);
    LIBRARY_POINTER(cs_malloc);
    LIBRARY_POINTER(cs_free);
    LIBRARY_POINTER(cs_disasm_iter);
    csh handle;
    cs_insn *instruction;
};

Disassembler *disassembler_new(GError **error)
{
    const LibraryFunction functions[] = {
        LIBRARY_FUNCTION(Disassembler, cs_open),        LIBRARY_FUNCTION(Disassembler, cs_close),
        LIBRARY_FUNCTION(Disassembler, cs_malloc),      LIBRARY_FUNCTION(Disassembler, cs_free),
        LIBRARY_FUNCTION(Disassembler, cs_disasm_iter), {0},
    };
    g_autofree Disassembler *disassembler = g_new0(Disassembler, 1);
    if (!library_load("libcapstone.so." G_STRINGIFY(CS_API_MAJOR), functions, disassembler, error))
        return NULL;
    if (disassembler->cs_open(CS_ARCH_X86, CS_MODE_64, &disassembler->handle) != CS_ERR_OK) {
        error_set(error, "this build of Capstone cannot disassemble x86-64; install the distribution's");
        return NULL;
    }
    disassembler->instruction = disassembler->cs_malloc(disassembler->handle);
    return g_steal_pointer(&disassembler);
}

void disassembler_free(Disassembler *disassembler)
{
    if (!disassembler)
        return;
    disassembler->cs_free(disassembler->instruction, 1);
    disassembler->cs_close(&disassembler->handle);
    g_free(disassembler);
}

Decoded disassembler_decode(Disassembler *disassembler, const uint8_t *bytes, size_t size, uint64_t address)
{
    cs_insn *instruction = disassembler->instruction;
    if (!disassembler->cs_disasm_iter(disassembler->handle, &bytes, &size, &address, instruction))
        return (Decoded){1, "(bad)", "", 0};
    bool branches =
        instruction->mnemonic[0] == 'j' || instruction->id == X86_INS_CALL || instruction->id == X86_INS_JMP;
    guint64 target = 0;
    if (branches && g_str_has_prefix(instruction->op_str, "0x"))
        g_ascii_string_to_unsigned(instruction->op_str + 2, 16, 0, G_MAXUINT64, &target, NULL);
    return (Decoded){instruction->size, instruction->mnemonic, instruction->op_str, target};
}
