#include "tests/support/unit.h"

#include "cli/library.h"

#include <math.h>
#include <string.h>

typedef struct {
    LIBRARY_POINTER(cbrt);
} Maths;

TEST(a_library_is_loaded_or_named_as_missing)
{
    Maths maths = {0};
    const LibraryFunction functions[] = {LIBRARY_FUNCTION(Maths, cbrt), {0}};
    g_autoptr(GError) error = NULL;
    assert_false(library_load("libnone.so.0", functions, &maths, &error));
    assert_non_null(strstr(error->message, "libnone.so.0"));
    assert_false(library_load("libm.so.6", (LibraryFunction[]){{"no_such_function", 0}, {0}}, &maths, NULL));
    assert_true(library_load("libm.so.6", functions, &maths, NULL));
    assert_int_equal(lround(maths.cbrt(27)), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_library_is_loaded_or_named_as_missing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
