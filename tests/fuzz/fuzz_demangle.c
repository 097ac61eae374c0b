#include "daemon/symbols/demangle.h"
#include "daemon/symbols/roles.h"
#include "daemon/symbols/symtab.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *symbol = g_strndup((const char *)data, MIN(size, SYMBOL_NAME_SIZE));
    g_autofree char *name = demangle(symbol ? symbol : "");
    role_of_function(name);
    return 0;
}
