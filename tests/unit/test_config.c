#include "daemon/config.h"
#include "tests/support/unit.h"

#include <string.h>

/* The settings that a file gives, or the error. */
static char *outcome(const char *text)
{
    g_autoptr(Config) config = config_new();
    g_autoptr(GError) error = NULL;
    return config_apply_text(config, "f", text, strlen(text), &error) ? config_to_text(config)
                                                                      : g_strdup(error->message);
}

TEST(every_key_sets_its_setting)
{
    static const char text[] = "socket=/s\nstate-dir=/d\nhz=19\nregister=none\nintrospect=no\nno-probes\n"
                               "retention=2h\nmax-store-size=3M\nlabel=b=1\nlabel=a=x y\nlabel=b=2\n";
    g_autoptr(Config) config = config_new();
    assert_true(config_apply_text(config, "f", text, strlen(text), NULL));
    assert_string_equal(config->socket, "/s");
    assert_string_equal(config->state_dir, "/d");
    assert_int_equal(config->hz, 19);
    assert_int_equal(config->policy, REGISTER_NONE);
    assert_false(config->introspect);
    assert_false(config->probes);
    assert_int_equal(config->retention_ns, 7200000000000);
    assert_int_equal(config->max_store_bytes, 3145728);
    assert_int_equal(config->labels->len, 2);
    assert_string_equal(config->labels->pdata[0], "a=x y");
    assert_string_equal(config->labels->pdata[1], "b=2");
}

TEST(a_file_means_the_same_however_it_was_typed_or_saved)
{
    static const char *const spellings[] = {
        "\xef\xbb\xbfhz = 19\r\nno-probes = yes\r\nlabel = a=b#c\r\n",
        "hz =\u00a019\rprobes=off\rlabel=a=b#c",
        "[profd]\n\n  HZ\t=\t19  # fewer\n; caf\xe9\nNo_Probes = TRUE\nlabel = a = \"b#c\"\n\n",
        "hz = 7\nhz = \"19\"\nno-probes\nlabel = 'a=b#c' ; why\n",
    };
    g_autofree char *plain = outcome("hz=19\nprobes=no\nlabel=a=b#c\n");
    assert_non_null(strstr(plain, "hz = 19\n"));
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        g_autofree char *other = outcome(spellings[i]);
        assert_string_equal(other, plain);
    }
}

TEST(the_printed_settings_give_themselves)
{
    g_autofree char *once =
        outcome("retention=100m\nmax-store-size=1500000\nlabel=\"a=b #c\"\nsocket=/a b\n");
    g_autofree char *twice = outcome(once);
    assert_non_null(strstr(once, "label = \"a=b #c\"\n"));
    assert_string_equal(once, twice);
}

TEST(a_mistake_is_refused_with_its_line_and_cause)
{
    static const char *const cases[][2] = {
        {"\r\n\r\nhz = fast", "f:3: hz: \"fast\" is not a whole number from 1 to 20000"},
        {"hz = 0", "f:1: hz: \"0\" is not a whole number"},
        {"hz =", "f:1: hz: the value is missing"},
        {"#\nhertz = 9", "f:2: hertz: no such key"},
        {"hz: 9", "f:1: hz: 9: no such key; write KEY = VALUE"},
        {"register = some", "f:1: register: \"some\" is not all, interpreters or none"},
        {"probes = maybe", "f:1: probes: \"maybe\" is not yes or no"},
        {"retention = 7", "f:1: retention: \"7\" is not a length of time"},
        {"retention = 7s", "f:1: retention: 7s is less than 1m"},
        {"max-store-size = 500", "f:1: max-store-size: 500 is less than 1M"},
        {"label = eu", "f:1: label: \"eu\" is not KEY=VALUE"},
        {"label = a=1, b=2", "f:1: label: \"a=1, b=2\" looks like several labels"},
        {"label = a=caf\xe9", "f:1: label: the text is not UTF-8"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *message = outcome(cases[i][0]);
        g_autofree char *start = g_strndup(message, strlen(cases[i][1]));
        assert_string_equal(start, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_sets_its_setting),
        cmocka_unit_test(a_file_means_the_same_however_it_was_typed_or_saved),
        cmocka_unit_test(the_printed_settings_give_themselves),
        cmocka_unit_test(a_mistake_is_refused_with_its_line_and_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
