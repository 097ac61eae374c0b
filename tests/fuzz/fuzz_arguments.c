/* A command line of profctl's, a word on each line. Each value is read as every kind of value. */
#include "cli/options.h"
#include "cli/when.h"
#include "tests/fuzz/fuzz.h"

#define NOW_NS (1709953920 * NS_PER_SECOND)
#define MAX_NUMBER 1000

static void read_time(const char *text)
{
    g_autoptr(GTimeZone) zone = g_time_zone_new_offset(3600);
    g_autoptr(GError) error = NULL;
    int64_t time_ns = 0;
    bool is_read = when_parse(text, NOW_NS, zone, &time_ns, &error);
    g_assert_true(is_read == !error);
    if (!is_read)
        return;
    g_assert_true(time_ns > 0 && time_ns <= TIME_MAX_NS);
    g_free(when_format_period((Period){MIN(time_ns, NOW_NS), MAX(time_ns, NOW_NS)}, true));
}

static void read_value(const Arguments *arguments, OptionId id)
{
    uint32_t number = 0;
    if (argument_number(arguments, id, 1, MAX_NUMBER, &number, NULL))
        g_assert_true(number >= 1 && number <= MAX_NUMBER);
    int64_t length_ns = 0;
    if (argument_duration(arguments, id, &length_ns, NULL))
        g_free(when_format_length(length_ns));
    unsigned choice;
    if (options[id].choices)
        argument_choice(arguments, id, &choice, NULL);
    read_time(argument(arguments, id));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) words = g_strsplit(text, "\n", 0);
    g_auto(Arguments) arguments = {0};
    g_autoptr(GError) error = NULL;
    if (!*words)
        return 0;
    bool is_read = arguments_parse(&arguments, g_strv_length(words), words, UINT64_MAX,
                                   g_str_equal(*words, "record"), &error);
    g_assert_true(is_read == !error);
    for (OptionId id = 0; is_read && id < OPT_COUNT; id++)
        if (argument(&arguments, id))
            read_value(&arguments, id);
    return 0;
}
