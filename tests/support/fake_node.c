#include "tests/support/fake_node.h"

#include "daemon/runtimes/v8/probe_sites.h"

#include <libelf.h>

enum {
    BUILTINS = 1500,
    MAX_SYMBOLS = 64,
    BUCKETS = 61,
    REASONS = 2,
    EXIT_OFFSET = 96,
    TYPE_MAP = 255,
    TYPE_SITE = 140,
    TYPE_VECTOR = 250,
    VECTOR_SHARED = 24,
    VECTOR_SLOTS = 56,
    CODE_RELOC = 8,
    STREAM_RELOC = 16,
};

static const struct {
    int major, minor;
    uint8_t first_reloc_mode;
} versions[FAKE_NODE_VERSIONS] = {{10, 2, 15}, {11, 3, 14}, {12, 4, 15}, {13, 6, 17}, {14, 6, 17}};

typedef struct {
    Elf64_Ehdr header;
    Elf64_Phdr segments[2];
    Elf64_Shdr sections[6];
    Elf64_Dyn dynamic[5];
    Elf64_Sym symbols[MAX_SYMBOLS];
    struct {
        uint32_t bucket_count, symbol_count, buckets[BUCKETS], next[MAX_SYMBOLS];
    } hash;
    char names[6144];
    /* .rodata */
    _Alignas(V8_WORD) int32_t constants[MAX_SYMBOLS];
    uint8_t bytecode_sizes[1024];
    char texts[4][32];
    uint64_t reasons[REASONS];
    /* .data.rel.ro, or more of .rodata */
    struct {
        uint64_t name, kind, data;
    } metadata[BUILTINS];
    /* .text, which goes on past the end of the file */
    _Alignas(V8_CODE_ALIGNMENT) uint8_t text[V8_CODE_ALIGNMENT];
} Program;

G_STATIC_ASSERT(sizeof(Program) <= FAKE_NODE_PROGRAM_BYTES);

#define OFFSET(field) offsetof(Program, field)
#define ADDRESS(field) (FAKE_NODE_BASE + OFFSET(field))

typedef struct {
    Program program;
    uint64_t base; /* of the file's own addresses */
    size_t names_size;
} Linker;

static uint32_t add_name(Linker *linker, const char *name)
{
    size_t offset = linker->names_size;
    linker->names_size +=
        g_strlcpy(linker->program.names + offset, name, sizeof linker->program.names - offset) + 1;
    return offset;
}

static void add_export(Linker *linker, const char *name, size_t offset)
{
    Program *program = &linker->program;
    uint32_t index = program->hash.symbol_count++, *bucket = &program->hash.buckets[elf_hash(name) % BUCKETS];
    g_assert_cmpuint(index, <, MAX_SYMBOLS);
    program->symbols[index] =
        (Elf64_Sym){.st_name = add_name(linker, name), .st_shndx = 1, .st_value = linker->base + offset};
    program->hash.next[index] = *bucket;
    *bucket = index;
}

static void export_number(Linker *linker, const char *name, int32_t value)
{
    uint32_t index = linker->program.hash.symbol_count;
    add_export(linker, name, OFFSET(constants) + index * sizeof value);
    linker->program.constants[index] = value;
}

static void export_constants(Linker *linker, const V8Layout *layout)
{
    const struct {
        const char *name;
        int32_t value;
    } constants[] = {
        {"TaggedSize", V8_WORD},
        {"off_fp_context", -V8_FP_CONTEXT},
        {"off_fp_function", -V8_FP_CLOSURE},
        {"off_fp_bytecode_array", -V8_FP_BYTECODE},
        {"off_fp_bytecode_offset", -V8_FP_OFFSET},
        {"frametype_WasmFrame", 4},
        {"class_Map__instance_type__uint16_t", V8_MAP_TYPE},
        {"class_FixedArray__data__uintptr_t", V8_ARRAY_DATA},
        {"class_Script__source__Object", V8_SCRIPT_SOURCE},
        {"class_Script__name__Object", V8_SCRIPT_NAME},
        {"class_JSFunction__shared__SharedFunctionInfo", layout->closure_shared},
        {"class_SharedFunctionInfo__name_or_scope_info__Object", layout->shared_name},
        {"class_SharedFunctionInfo__script__Tagged_HeapObject_", layout->shared_script},
        {"class_BytecodeArray__data__uintptr_t", layout->bytecode_data},
        {"class_InstructionStream__instruction_start__uintptr_t", layout->stream_instructions},
        {"class_Code__instruction_start__Address", layout->code_start},
        {"class_Code__flags__uint32_t", layout->code_flags},
        {"class_Code__instruction_size__int", layout->code_size},
        {"CodeKindBaseline", layout->kind_baseline},
        {"DeoptimizationDataLiteralArrayIndex", layout->deopt_literals},
        {"DeoptimizationDataOptimizationIdIndex", layout->deopt_id},
        {"DeoptimizationDataSharedFunctionInfoIndex", layout->deopt_shared},
        {"DeoptimizationDataInliningPositionsIndex", layout->deopt_inlinings},
        {"type_AllocationSite__ALLOCATION_SITE_TYPE", TYPE_SITE},
        {"type_FeedbackVector__FEEDBACK_VECTOR_TYPE", TYPE_VECTOR},
        {"type_BytecodeArray__BYTECODE_ARRAY_TYPE", layout->type_bytecode},
        {"type_ByteArray__BYTE_ARRAY_TYPE", layout->type_table},
        {"type_Code__CODE_TYPE", layout->type_code},
        {"type_DebugInfo__DEBUG_INFO_TYPE", layout->type_debug_info},
        {"type_InstructionStream__INSTRUCTION_STREAM_TYPE", layout->type_stream},
        {"type_InterpreterData__INTERPRETER_DATA_TYPE", layout->type_interpreter_data},
        {"type_ScopeInfo__SCOPE_INFO_TYPE", layout->type_scope_info},
        {"type_Script__SCRIPT_TYPE", layout->type_script},
        {"type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE", layout->type_shared},
        {"type_UncompiledDataWithPreparseData__UNCOMPILED_DATA_WITH_PREPARSE_DATA_TYPE",
         layout->type_first_uncompiled},
        {"type_UncompiledDataWithoutPreparseDataWithJob__UNCOMPILED_DATA_WITHOUT_PREPARSE_DATA_WITH_JOB_TYPE",
         layout->type_last_uncompiled},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(constants); i++) {
        g_autofree char *name = g_strconcat("v8dbg_", constants[i].name, NULL);
        export_number(linker, name, constants[i].value);
    }
    export_number(linker, "_ZN2v88internal7Version6major_E", layout->major);
    export_number(linker, "_ZN2v88internal7Version6minor_E", layout->minor);
}

static void add_section(Linker *linker, const char *name, uint32_t type, size_t start, size_t end)
{
    linker->program.sections[linker->program.header.e_shnum++] =
        (Elf64_Shdr){.sh_name = add_name(linker, name),
                     .sh_type = type,
                     .sh_addr = linker->base + start,
                     .sh_offset = start,
                     .sh_size = end - start};
}

static void write_headers(Linker *linker, bool is_relocated)
{
    Program *program = &linker->program;
    program->header =
        (Elf64_Ehdr){.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                     .e_type = is_relocated ? ET_DYN : ET_EXEC,
                     .e_machine = EM_X86_64,
                     .e_phoff = OFFSET(segments),
                     .e_phentsize = sizeof(Elf64_Phdr),
                     .e_phnum = G_N_ELEMENTS(program->segments),
                     .e_shoff = OFFSET(sections),
                     .e_shentsize = sizeof(Elf64_Shdr),
                     .e_shnum = 1,
                     .e_shstrndx = 1};
    program->segments[0] =
        (Elf64_Phdr){.p_type = PT_LOAD, .p_vaddr = linker->base, .p_filesz = sizeof *program};
    program->segments[1] = (Elf64_Phdr){.p_type = PT_DYNAMIC,
                                        .p_offset = OFFSET(dynamic),
                                        .p_vaddr = linker->base + OFFSET(dynamic),
                                        .p_filesz = sizeof program->dynamic};
    program->dynamic[0] = (Elf64_Dyn){DT_SYMTAB, {linker->base + OFFSET(symbols)}};
    program->dynamic[1] = (Elf64_Dyn){DT_HASH, {linker->base + OFFSET(hash)}};
    program->dynamic[2] = (Elf64_Dyn){DT_STRTAB, {linker->base + OFFSET(names)}};
    program->dynamic[3] = (Elf64_Dyn){DT_STRSZ, {sizeof program->names}};
    add_section(linker, ".shstrtab", SHT_STRTAB, OFFSET(names), OFFSET(constants));
    /* With a table of its own, no debug file is looked for. */
    add_section(linker, ".symtab", SHT_SYMTAB, OFFSET(symbols), OFFSET(symbols));
    add_section(linker, ".text", SHT_PROGBITS, OFFSET(text), OFFSET(text) + BUILTINS * V8_CODE_ALIGNMENT);
    add_section(linker, ".rodata", SHT_PROGBITS, OFFSET(constants),
                is_relocated ? OFFSET(metadata) : OFFSET(text));
    if (is_relocated)
        add_section(linker, ".data.rel.ro", SHT_PROGBITS, OFFSET(metadata), OFFSET(text));
}

static void write_tables(Linker *linker)
{
    static const char texts[][32] = {"DeoptimizationEntry_Eager", "InterpreterEntryTrampoline",
                                     "BaselineLeaveFrame", "wrong map"};
    static const uint8_t sizes[] = {1, 1, 1, 1, 1, 2, 3, 4, 5, 5, 6};
    Program *program = &linker->program;
    memcpy(program->texts, texts, sizeof texts);
    memcpy(program->bytecode_sizes, sizes, sizeof sizes);
    for (size_t id = 0; id < BUILTINS; id++) {
        program->metadata[id].name = ADDRESS(texts) + id % G_N_ELEMENTS(texts) * sizeof *texts;
        program->metadata[id].kind = id < G_N_ELEMENTS(texts) ? 1 : 2;
    }
    program->reasons[REASONS - 1] = ADDRESS(texts[3]);

    enum {
        LEA_SIZE = 7
    };
    int32_t distance = (int32_t)OFFSET(reasons) - (int32_t)OFFSET(text) - LEA_SIZE;
    static const uint8_t code[] = {0x48, 0x8d, 0x05, 0, 0, 0, 0, 0xc3}; /* lea rax, [rip + distance]; ret */
    memcpy(program->text, code, sizeof code);
    memcpy(program->text + LEA_SIZE - sizeof distance, &distance, sizeof distance);
    add_export(linker, "_ZN2v88internal24DeoptimizeReasonToStringENS0_16DeoptimizeReasonE", OFFSET(text));
}

/* Its records, last byte first, say: at character 34 of the inlined function, for the last reason. */
static void add_exit(FakeV8 *v8, uint64_t start, uint8_t mode)
{
    /* clang-format off */
    const uint8_t records[] = {REASONS - 1, 0, (mode + 2) << 2 | 3,
                               0, 0, 0, 0, 0, (mode + 1) << 2 | 3,
                               0, 0, 0, 34, EXIT_OFFSET, mode << 2 | 3};
    /* clang-format on */
    uint64_t stream = start - v8->layout.stream_instructions + V8_TAG;
    uint64_t array = fake_v8_bytes(v8, records, sizeof records);
    if (v8->layout.code_deopt_data == CODE_RELOC)
        fake_v8_set(v8, stream, STREAM_RELOC, array, V8_WORD);
    else
        fake_v8_set(v8, fake_v8_get(v8, stream, V8_STREAM_CODE), CODE_RELOC, array, V8_WORD);
}

/* An object with a map of its own, which is left in `root`. */
static uint64_t add_rooted(FakeV8 *v8, int type, size_t size, uint64_t *root)
{
    uint64_t meta = fake_v8_object(v8, TYPE_MAP, 2 * V8_WORD);
    *root = fake_v8_object(v8, TYPE_MAP, 2 * V8_WORD);
    uint64_t object = fake_v8_object(v8, type, size);
    fake_v8_set(v8, meta, 0, meta, V8_WORD);
    fake_v8_set(v8, *root, 0, meta, V8_WORD);
    fake_v8_set(v8, *root, V8_MAP_TYPE, type, sizeof(uint16_t));
    fake_v8_set(v8, object, 0, *root, V8_WORD);
    return object;
}

typedef struct {
    uint64_t roots[3], bytecode_sizes, gap;
    uint64_t entries[BUILTINS], codes[BUILTINS];
} Isolate;

static void add_sites(FakeNode *node, FakeV8 *v8, uint64_t function, Isolate *isolate)
{
    for (size_t i = 0; i < G_N_ELEMENTS(node->sites); i++) {
        node->sites[i] = add_rooted(v8, TYPE_SITE, V8_SITE_FEEDBACK + V8_WORD, &isolate->roots[i]);
        fake_v8_set(v8, node->sites[i], V8_SITE_FEEDBACK, UINT64_C(200) << 32 | 190, V8_WORD);
    }
    fake_v8_set(v8, node->sites[0], V8_SITE_NESTED, node->sites[1], V8_WORD);
    uint64_t vector = add_rooted(v8, TYPE_VECTOR, VECTOR_SLOTS + V8_WORD, &isolate->roots[2]);
    fake_v8_set(v8, vector, V8_ARRAY_LENGTH, 1, sizeof(uint32_t));
    fake_v8_set(v8, vector, VECTOR_SHARED, function, V8_WORD);
    fake_v8_set(v8, vector, VECTOR_SLOTS, node->sites[0], V8_WORD);
}

static void write_heap(FakeNode *node, FakeV8 *v8, uint8_t reloc_mode)
{
    const uint64_t address = FAKE_NODE_BASE + FAKE_NODE_PROGRAM_BYTES, first = FAKE_V8_BASE + v8->used;
    uint64_t script = fake_v8_script(v8, "a.js", "function f() {\n g();\n}\n\nconst g = () => [[1]];");
    uint64_t f = fake_v8_function(v8, script, "f", 10), g = fake_v8_function(v8, script, "g", 34);
    node->heap = v8->heap;
    node->clues = fake_v8_clues(v8, f, 0);
    node->codes[0] = fake_v8_sparkplug(v8, f);
    node->codes[1] = fake_v8_turbofan(v8, f, g, 16);
    node->codes[2] = fake_v8_maglev(v8, f, g);
    node->codes[3] = ADDRESS(text);
    add_exit(v8, node->codes[1], reloc_mode);

    Isolate isolate = {.bytecode_sizes = ADDRESS(bytecode_sizes)};
    add_sites(node, v8, g, &isolate);
    uint64_t code = fake_v8_object(v8, v8->layout.type_code, v8->layout.code_start + V8_WORD);
    fake_v8_set(v8, code, v8->layout.code_start, ADDRESS(text), V8_WORD);
    for (size_t id = 0; id < BUILTINS; id++) {
        isolate.entries[id] = ADDRESS(text) + id * V8_CODE_ALIGNMENT;
        isolate.codes[id] = code;
    }
    fake_v8_set(v8, v8->heap, V8_WORD, address, V8_WORD);
    memcpy(node->bytes + FAKE_NODE_PROGRAM_BYTES, &isolate, sizeof isolate);
    memcpy(node->bytes + FAKE_NODE_PROGRAM_BYTES + FAKE_NODE_ISOLATE_BYTES, v8->bytes, sizeof v8->bytes);
    node->parts[FAKE_NODE_ISOLATE] = (Extent){address, sizeof isolate};
    node->parts[FAKE_NODE_HEAP_FIELDS] = (Extent){FAKE_V8_BASE, first - FAKE_V8_BASE};
    node->parts[FAKE_NODE_OBJECTS] = (Extent){first, FAKE_V8_BASE + v8->used - first};
}

void fake_node_build(FakeNode *node, unsigned version, bool is_relocated)
{
    g_autoptr(FakeV8) v8 = fake_v8_new_as(v8_layout_row(versions[version].major, versions[version].minor));
    *node = (FakeNode){
        .bias = is_relocated ? FAKE_NODE_BASE : 0,
        .parts = {
            [FAKE_NODE_HEADERS] = {FAKE_NODE_BASE, OFFSET(names)},
            [FAKE_NODE_CONSTANTS] = {ADDRESS(constants), OFFSET(bytecode_sizes) - OFFSET(constants)},
            [FAKE_NODE_METADATA] = {ADDRESS(bytecode_sizes), sizeof(Program) - OFFSET(bytecode_sizes)}}};
    Linker linker = {.program.hash = {.bucket_count = BUCKETS, .symbol_count = 1},
                     .base = FAKE_NODE_BASE - node->bias,
                     .names_size = 1};
    write_headers(&linker, is_relocated);
    export_constants(&linker, &v8->layout);
    write_tables(&linker);
    memcpy(node->bytes, &linker.program, sizeof linker.program);
    write_heap(node, v8, versions[version].first_reloc_mode);
}
