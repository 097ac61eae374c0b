/* Machine code as text. Capstone is loaded only when one of these is made. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct Disassembler Disassembler;

typedef struct {
    uint32_t size;
    const char *mnemonic, *operands; /* until the next call */
    uint64_t target;                 /* of a direct jump or call, whose one operand it is; else 0 */
} Decoded;

Disassembler *disassembler_new(GError **error);
void disassembler_free(Disassembler *disassembler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Disassembler, disassembler_free)

/* What starts no instruction is one byte long, and reads "(bad)". */
Decoded disassembler_decode(Disassembler *disassembler, const uint8_t *bytes, size_t size, uint64_t address);
