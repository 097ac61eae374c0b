#include "daemon/runtimes/published/published.h"

#include <string.h>

#define MAX_EXPORTED_NAMES_BYTES (256 << 10)

static bool exports(Binary *binary, const char *name)
{
    Extent symbol;
    return binary_find_export(binary, name, &symbol);
}

/* Bun and Deno export Node's interface for add-ons, under Node's names. Bun gives them a version of its own.
 */
static bool is_bun(Binary *binary)
{
    static const char version[] = "\0BUN_";
    Extent names;
    if (!exports(binary, "napi_module_register") || !binary_section(binary, ".dynstr", &names) ||
        names.size > MAX_EXPORTED_NAMES_BYTES)
        return false;
    g_autofree char *text = g_malloc(names.size);
    return memory_read(binary_memory(binary), names.address, text, names.size) &&
           memmem(text, names.size, version, sizeof version - 1);
}

static bool is_deno(Binary *binary)
{
    return exports(binary, "napi_module_register") && !exports(binary, "node_module_register");
}

static bool is_dotnet(Binary *binary)
{
    /* The second is in programs that were published as a single file. */
    return exports(binary, "coreclr_initialize") || exports(binary, "DotNetRuntimeInfo");
}

static bool is_erlang(Binary *binary)
{
    return exports(binary, "enif_alloc");
}

static bool is_php(Binary *binary)
{
    return exports(binary, "zend_execute");
}

static bool is_ruby(Binary *binary)
{
    return exports(binary, "ruby_init");
}

const RuntimeClass bun_class = {
    .name = "bun",
    .remedy = "start it with BUN_JSC_useJITDump=1 in its environment",
    .recognise = is_bun,
};

const RuntimeClass deno_class = {
    .name = "deno",
    .remedy = "start it with --v8-flags=--perf-basic-prof,--interpreted-frames-native-stack",
    .recognise = is_deno,
};

const RuntimeClass dotnet_class = {
    .name = "dotnet",
    .remedy = "start it with DOTNET_PerfMapEnabled=1 and DOTNET_ReadyToRun=0 in its environment",
    .recognise = is_dotnet,
};

const RuntimeClass erlang_class = {
    .name = "erlang",
    .remedy = "start it with +JPperf true, which ERL_FLAGS can hold",
    .recognise = is_erlang,
};

const RuntimeClass php_class = {
    .name = "php",
    .remedy = "turn its JIT on, and add opcache.jit_debug=0x10",
    .recognise = is_php,
};

const RuntimeClass ruby_class = {
    .name = "ruby",
    .remedy = "start it with --yjit --yjit-perf, which RUBYOPT can hold",
    .recognise = is_ruby,
};
