/* Where one build of V8 keeps things: from its v8dbg_* constants, and from a table for what they lack.
 * Offsets count from an object's untagged start. */
#pragma once

#include "bpf/walk/v8_types.h"
#include "daemon/symbols/binary.h"

/* The same in every supported version. */
enum {
    V8_WORD = 8,
    V8_MAP_TYPE = 12,
    V8_ARRAY_LENGTH = 8, /* of fixed, weak and byte arrays, trusted or not, and of a BytecodeArray */
    V8_ARRAY_DATA = 16,
    V8_SHARED_DATA = 8,
    V8_WRAPPED = 8, /* the content of a SharedFunctionInfoWrapper; the bytecode of an InterpreterData */
    V8_STREAM_CODE = 8,
    V8_SCRIPT_SOURCE = 8,
    V8_SCRIPT_NAME = 16,
    V8_SCRIPT_LINE_OFFSET = 24,
};

typedef struct {
    int32_t major, minor;
    int32_t node; /* the Node.js that it came with */

    int32_t type_bytecode, type_code, type_debug_info, type_interpreter_data, type_scope_info, type_script;
    int32_t type_shared;
    int32_t type_table;  /* the byte array that holds a table of positions */
    int32_t type_stream; /* what holds instructions: an InstructionStream, or the Code itself */
    int32_t type_first_uncompiled, type_last_uncompiled;

    int32_t closure_shared;
    int32_t shared_name, shared_script;
    int32_t initializer_kinds; /* function kinds for a class's fields; as many for its static part follow */
    int32_t script_source_url, script_map_url;

    int32_t scope_flags;     /* where their 32 bits are */
    int32_t scope_position;  /* 0 if it follows the names */
    int32_t scope_variables; /* where the part of varying size begins */
    int32_t scope_module;    /* the scope type that has a count before its variables; -1 if none has */

    int32_t bytecode_positions, bytecode_data;
    int32_t bytecode_count; /* how many bytecodes there are */

    int32_t stream_instructions;
    int32_t code_deopt_data, code_positions, code_flags, code_size;
    int32_t code_start; /* 0 if the instructions are inside the Code */
    int32_t kind_builtin, kind_baseline;

    int32_t deopt_literals, deopt_id, deopt_shared, deopt_inlinings; /* indices into DeoptimizationData */
    int32_t safepoint_length; /* where a safepoint table has its length */

    int32_t page_metadata, metadata_heap;
    int32_t heap_local, heap_state, heap_full_count; /* main_thread_local_heap_, gc_state_, ms_count_ */

    bool deopt_shared_wrapped;
    bool positions_have_flags;        /* an entry's code offset is unsigned, above two flag bits */
    const char *translation_operands; /* a digit for each opcode; NULL if there is no Maglev */
    uint64_t wasm_frame_types;
} V8Layout;

/* The table's row for a version, without what a binary's constants add; NULL if there is none. */
const V8Layout *v8_layout_row(int major, int minor);

/* Fills in the version even if it fails. */
bool v8_layout_read(V8Layout *layout, Binary *binary, GError **error);

void v8_layout_describe(const V8Layout *layout, struct v8_description *description);
