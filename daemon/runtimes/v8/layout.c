#include "daemon/runtimes/v8/layout.h"

#include "proto/error.h"

#include <stddef.h>

#define OPERANDS_12_4 "5333213432103311111111111111111101111121"
#define OPERANDS_13_6 "643321343331003311101111111111111111101111121"

/* clang-format off */
static const V8Layout rows[] = {
    {.major = 10, .minor = 2, .node = 18,
     .initializer_kinds = 1, .kind_builtin = 2,
     .script_source_url = 104, .script_map_url = 112,
     .scope_flags = 12, .scope_variables = 32, .scope_module = -1,
     .bytecode_positions = 32, .bytecode_count = 198,
     .code_deopt_data = 16, .code_positions = 24,
     .deopt_literals = 2, .deopt_id = 5, .deopt_shared = 6, .deopt_inlinings = 7,
     .metadata_heap = 16, .heap_local = 0x210, .heap_state = 0x240, .heap_full_count = 0x268},
    {.major = 11, .minor = 3, .node = 20,
     .initializer_kinds = 1, .kind_builtin = 2,
     .script_source_url = 112, .script_map_url = 120,
     .scope_flags = 12, .scope_variables = 32, .scope_module = -1,
     .bytecode_positions = 32, .bytecode_count = 198,
     .code_deopt_data = 16, .code_positions = 24, .code_start = 40, .code_flags = 48, .code_size = 56,
     .metadata_heap = 16, .heap_local = 0x210, .heap_state = 0x228, .heap_full_count = 0x240},
    {.major = 12, .minor = 4, .node = 22,
     .initializer_kinds = 1, .kind_builtin = 2,
     .script_source_url = 112, .script_map_url = 120,
     .scope_flags = 12, .scope_variables = 32, .scope_module = 3,
     .bytecode_positions = 24, .bytecode_count = 203,
     .code_deopt_data = 8, .code_positions = 16,
     .translation_operands = OPERANDS_12_4,
     .page_metadata = 8, .metadata_heap = 24, .heap_local = 0x190, .heap_state = 0x198, .heap_full_count = 0x1b0},
    {.major = 13, .minor = 6, .node = 24,
     .initializer_kinds = 1, .kind_builtin = 2,
     .script_source_url = 112, .script_map_url = 120,
     .scope_flags = 8, .scope_position = 32, .scope_variables = 48, .scope_module = 5,
     .bytecode_positions = 24, .bytecode_count = 208,
     .code_deopt_data = 8, .code_positions = 16,
     .deopt_shared = 7, .deopt_shared_wrapped = true, .safepoint_length = 4,
     .translation_operands = OPERANDS_13_6,
     .page_metadata = 8, .metadata_heap = 64, .heap_local = 0x218, .heap_state = 0x220, .heap_full_count = 0x238},
    {.major = 14, .minor = 6, .node = 26,
     .initializer_kinds = 2, .kind_builtin = 3,
     .script_source_url = 112, .script_map_url = 120,
     .scope_flags = 8, .scope_position = 32, .scope_variables = 48, .scope_module = 5,
     .bytecode_positions = 24, .bytecode_count = 212,
     .code_deopt_data = 8, .code_positions = 16,
     .deopt_shared = 7, .deopt_shared_wrapped = true, .safepoint_length = 4, .positions_have_flags = true,
     .translation_operands = OPERANDS_13_6,
     .page_metadata = 8, .metadata_heap = 64, .heap_local = 0x220, .heap_state = 0x228, .heap_full_count = 0x240},
};
/* clang-format on */

/* A field, and the names that its constant has had. Without any of them, the row must have the value. */
typedef struct {
    size_t field;
    const char *names[3];
} Constant;

#define FIELD(name) offsetof(V8Layout, name)

static const Constant constants[] = {
    {FIELD(type_bytecode), {"type_BytecodeArray__BYTECODE_ARRAY_TYPE"}},
    {FIELD(type_code), {"type_Code__CODE_TYPE"}},
    {FIELD(type_debug_info), {"type_DebugInfo__DEBUG_INFO_TYPE"}},
    {FIELD(type_interpreter_data), {"type_InterpreterData__INTERPRETER_DATA_TYPE"}},
    {FIELD(type_scope_info), {"type_ScopeInfo__SCOPE_INFO_TYPE"}},
    {FIELD(type_script), {"type_Script__SCRIPT_TYPE"}},
    {FIELD(type_shared), {"type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"}},
    {FIELD(type_stream), {"type_InstructionStream__INSTRUCTION_STREAM_TYPE", "type_Code__CODE_TYPE"}},
    {FIELD(type_table),
     {"type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE", "type_ByteArray__BYTE_ARRAY_TYPE"}},
    {FIELD(type_first_uncompiled),
     {"type_UncompiledDataWithPreparseData__UNCOMPILED_DATA_WITH_PREPARSE_DATA_TYPE"}},
    {FIELD(type_last_uncompiled),
     {"type_UncompiledDataWithoutPreparseDataWithJob__UNCOMPILED_DATA_WITHOUT_PREPARSE_DATA_WITH_JOB_TYPE"}},
    {FIELD(closure_shared), {"class_JSFunction__shared__SharedFunctionInfo"}},
    {FIELD(shared_name),
     {"class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_",
      "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_",
      "class_SharedFunctionInfo__name_or_scope_info__Object"}},
    {FIELD(shared_script),
     {"class_SharedFunctionInfo__script__Tagged_HeapObject_",
      "class_SharedFunctionInfo__script_or_debug_info__HeapObject"}},
    {FIELD(bytecode_data), {"class_BytecodeArray__data__uintptr_t"}},
    {FIELD(stream_instructions),
     {"class_InstructionStream__instruction_start__uintptr_t", "class_Code__instruction_start__uintptr_t"}},
    {FIELD(code_flags), {"class_Code__flags__uint32_t"}},
    {FIELD(code_size), {"class_Code__instruction_size__int"}},
    {FIELD(kind_baseline), {"CodeKindBaseline"}},
    {FIELD(deopt_literals), {"DeoptimizationDataLiteralArrayIndex"}},
    {FIELD(deopt_id), {"DeoptimizationDataOptimizationIdIndex"}},
    {FIELD(deopt_shared),
     {"DeoptimizationDataWrappedSharedFunctionInfoIndex", "DeoptimizationDataSharedFunctionInfoIndex"}},
    {FIELD(deopt_inlinings), {"DeoptimizationDataInliningPositionsIndex"}},
};

/* What the reader takes for granted. Pointer compression, for one, breaks the first. */
static const struct {
    const char *name;
    int32_t value;
} premises[] = {
    {"TaggedSize", V8_WORD},
    {"off_fp_context", -V8_FP_CONTEXT},
    {"off_fp_function", -V8_FP_CLOSURE},
    {"off_fp_bytecode_array", -V8_FP_BYTECODE},
    {"off_fp_bytecode_offset", -V8_FP_OFFSET},
    {"class_Map__instance_type__uint16_t", V8_MAP_TYPE},
    {"class_FixedArray__data__uintptr_t", V8_ARRAY_DATA},
    {"class_Script__source__Object", V8_SCRIPT_SOURCE},
    {"class_Script__name__Object", V8_SCRIPT_NAME},
};

static const char *const wasm_frames[] = {"frametype_WasmFrame", "frametype_WasmToJsFrame",
                                          "frametype_WasmExitFrame", "frametype_WasmSegmentStartFrame"};

static bool read_export(Binary *binary, const char *name, int32_t *value)
{
    Extent symbol;
    if (!binary_find_export(binary, name, &symbol))
        return false;
    /* Zeros are in .bss, which the file does not hold. */
    if (!memory_read(binary_memory(binary), symbol.address, value, sizeof *value))
        *value = 0;
    return true;
}

static bool read_constant(Binary *binary, const char *name, int32_t *value)
{
    g_autofree char *symbol = g_strconcat("v8dbg_", name, NULL);
    return read_export(binary, symbol, value);
}

const V8Layout *v8_layout_row(int major, int minor)
{
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        if (rows[i].major == major && rows[i].minor == minor)
            return &rows[i];
    return NULL;
}

static bool read_constants(V8Layout *layout, Binary *binary, GError **error)
{
    for (const Constant *constant = constants; constant < constants + G_N_ELEMENTS(constants); constant++) {
        int32_t *field = G_STRUCT_MEMBER_P(layout, constant->field);
        for (size_t i = 0; i < G_N_ELEMENTS(constant->names) && constant->names[i]; i++)
            if (read_constant(binary, constant->names[i], field))
                break;
        if (*field <= 0 || *field > UINT16_MAX)
            return error_set(error, "its V8 does not export v8dbg_%s", constant->names[0]);
    }
    read_constant(binary, "class_Code__instruction_start__Address", &layout->code_start);

    int32_t type;
    for (size_t i = 0; i < G_N_ELEMENTS(wasm_frames); i++)
        if (read_constant(binary, wasm_frames[i], &type) && type > 0 && type < 64)
            layout->wasm_frame_types |= UINT64_C(1) << type;
    return true;
}

bool v8_layout_read(V8Layout *layout, Binary *binary, GError **error)
{
    *layout = (V8Layout){0};
    if (!read_export(binary, "_ZN2v88internal7Version6major_E", &layout->major) ||
        !read_export(binary, "_ZN2v88internal7Version6minor_E", &layout->minor))
        return error_set(error, "its V8 does not export its version");
    const V8Layout *row = v8_layout_row(layout->major, layout->minor);
    if (!row)
        return error_set(error, "V8 %d.%d is not one that profd can read", layout->major, layout->minor);
    *layout = *row;

    for (size_t i = 0; i < G_N_ELEMENTS(premises); i++) {
        int32_t value;
        if (!read_constant(binary, premises[i].name, &value) || value != premises[i].value)
            return error_set(error, "its V8 was built with an unusual layout (v8dbg_%s)", premises[i].name);
    }
    return read_constants(layout, binary, error);
}

void v8_layout_describe(const V8Layout *layout, struct v8_description *description)
{
    *description = (struct v8_description){
        .wasm_frame_types = layout->wasm_frame_types,
        .closure_shared = layout->closure_shared,
        .shared_script = layout->shared_script,
        .page_metadata = layout->page_metadata,
        .metadata_heap = layout->metadata_heap,
        .heap_state = layout->heap_state,
        .heap_state_to_count = layout->heap_full_count - layout->heap_state,
    };
}
