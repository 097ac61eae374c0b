#include "daemon/profiler/code_site.h"

#include "daemon/unwind/cfi.h"

#include <string.h>

#define MAX_CFI_ROWS 1024

static void collect(Namer *collector, Frame *frame)
{
    CodeChain *chain = (CodeChain *)collector;
    if (chain->count < CODE_MAX_INLINED)
        chain->frames[chain->count++] = frame;
}

static bool name_in_runtime(const CodeSite *site, const struct walk_frame *at, CodeChain *chain)
{
    Runtime *reader = site->reader;
    chain->collector = (Namer){.push = collect};
    chain->count = 0;
    return reader && reader->class->name_instruction &&
           reader->class->name_instruction(reader, site->trace, site->frame, at, &chain->collector);
}

static const Mapping *mapped_binary(const CodeSite *site, uint64_t address)
{
    const Mapping *mapping = maps_find(&site->subject->process->maps, address);
    return mapping && mapping->kind == MAPPING_BINARY ? mapping : NULL;
}

void code_site_name(const CodeSite *site, const struct walk_frame *at, CodeChain *chain)
{
    if (name_in_runtime(site, at, chain))
        return;
    const Mapping *mapping = mapped_binary(site, trace_address(at));
    JitCode published;
    if (mapping) {
        NativeName name =
            machine_names_native(site->names, mapping, site->subject->process->target, at, false);
        for (Frame *const *inlined = name.inlined; inlined && *inlined; inlined++)
            collect(&chain->collector, *inlined);
        collect(&chain->collector, name.function);
    } else if (subject_jit_code(site->subject, trace_address(at), site->moment, &published)) {
        collect(&chain->collector, published.frame);
    }
}

const char *code_site_name_target(const CodeSite *site, uint64_t address)
{
    const Mapping *mapping = mapped_binary(site, address);
    JitCode published = {0};
    if (mapping)
        published.frame =
            binary_function_at(mapping->binary, site->subject->process->target, address - mapping->bias);
    else if (!subject_jit_code(site->subject, address, site->moment, &published))
        return NULL;
    return published.frame ? published.frame->info.name : NULL;
}

/* A function without a symbol still has the bounds of its unwind rules. */
static bool locate_by_cfi(Binary *binary, uint64_t address, Extent *function)
{
    CfiRow row;
    uint64_t start, end = address;
    if (!cfi_find(cfi_of(binary), binary_memory(binary), address, &row, &function->address))
        return false;
    for (unsigned rows = 0; rows < MAX_CFI_ROWS; rows++) {
        end = row.end;
        if (!cfi_find(cfi_of(binary), binary_memory(binary), end, &row, &start) || start != function->address)
            break;
    }
    function->size = end - function->address;
    return true;
}

static bool locate(const CodeSite *site, uint64_t address, CodeLocation *location)
{
    CodeChain chain;
    if (name_in_runtime(site, site->frame, &chain))
        return site->reader->class->locate_code(site->reader, site->trace, site->frame, &location->code);
    const Mapping *mapping = mapped_binary(site, address);
    if (mapping) {
        Extent function;
        if (!binary_function_extent(mapping->binary, address - mapping->bias, &function) &&
            !locate_by_cfi(mapping->binary, address - mapping->bias, &function))
            return false;
        function.address += mapping->bias;
        *location = (CodeLocation){{function, binary_id(mapping->binary)}, mapping->binary, mapping->bias};
        return true;
    }
    JitCode published;
    if (!subject_jit_code(site->subject, address, site->moment, &published))
        return false;
    location->code = (RuntimeCode){{published.start, published.size}, g_str_hash(published.frame->info.name)};
    return true;
}

bool code_site_locate(const CodeSite *site, CodeLocation *location)
{
    uint64_t address = trace_address(site->frame);
    *location = (CodeLocation){0};
    return locate(site, address, location) && extent_holds(location->code.extent, address);
}

/* The bounds are the process's own claim, and must not lead to its data. */
static bool is_executable(Maps *maps, Extent extent)
{
    for (uint64_t address = extent.address; extent_holds(extent, address);) {
        const Mapping *mapping = maps_find(maps, address);
        if (!mapping)
            return false;
        address = mapping->file.end;
    }
    return true;
}

static void add_mapping(void *maps, const MappedFile *file)
{
    maps_add(maps, file);
}

GBytes *code_site_copy(const CodeSite *site, const CodeLocation *location)
{
    Process *process = site->subject->process;
    Extent extent = location->code.extent;
    /* Mappings are never reported gone, so what is executable now takes a fresh look. */
    g_auto(Maps) now;
    maps_init(&now);
    g_autofree char *text =
        location->binary ? NULL : target_read_proc(process->target, "maps", MAPS_MAX_TEXT, NULL);
    if (text)
        maps_parse(text, add_mapping, &now);
    if (!is_executable(location->binary ? &process->maps : &now, extent))
        return NULL;

    const Memory *memory =
        location->binary ? binary_memory(location->binary) : target_memory(process->target);
    g_autofree void *bytes = g_malloc(extent.size);
    CodeLocation after;
    if (!memory_read(memory, extent.address - location->bias, bytes, extent.size) ||
        !code_site_locate(site, &after) || memcmp(&after.code, &location->code, sizeof after.code) != 0)
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&bytes), extent.size);
}
