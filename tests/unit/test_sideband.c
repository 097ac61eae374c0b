/* Records laid out as in <linux/perf_event.h>, with the time as their only sample id. */
#include "daemon/capture/sideband.h"
#include "tests/support/unit.h"

#define ADDRESS UINT64_C(0xffffffffc0001000)
#define LENGTH 0x200
#define TIME_NS UINT64_C(123456789012)
#define WORD 8

static ProcessEvent parse(uint32_t type, const void *body, size_t size)
{
    struct perf_event_header header = {.type = type, .size = sizeof header + size};
    ProcessEvent event;
    assert_true(sideband_parse_event(&header, cursor_over(body, size), &event));
    return event;
}

static ProcessEvent parse_kernel_code(const char *name, uint16_t flags, size_t earlier_listeners)
{
    struct {
        uint64_t address;
        uint32_t length;
        uint16_t type, flags;
        char rest[16 * WORD];
    } body = {ADDRESS, LENGTH, PERF_RECORD_KSYMBOL_TYPE_BPF, flags, ""};
    size_t padded = (strlen(name) / WORD + 1) * WORD, written = padded + WORD;
    g_strlcpy(body.rest, name, sizeof body.rest);
    memcpy(body.rest + padded, &(uint64_t){TIME_NS}, WORD);
    memset(body.rest + written, 'x', sizeof body.rest - written);
    size_t size = offsetof(typeof(body), rest) + written + earlier_listeners * WORD;
    return parse(PERF_RECORD_KSYMBOL, &body, size);
}

TEST(kernel_code_has_its_time_however_many_others_listen)
{
    static const char *const names[] = {"a", "seven__", "eight___", "bpf_prog_0123456789abcdef_on_tick"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        for (size_t listeners = 0; listeners < 4; listeners++) {
            ProcessEvent come = parse_kernel_code(names[i], 0, listeners);
            ProcessEvent gone = parse_kernel_code(names[i], PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER, listeners);
            g_autofree char *name = (char *)come.file.path;
            assert_string_equal(name, names[i]);
            assert_int_equal(come.file.end, ADDRESS + LENGTH);
            assert_int_equal(come.time_ns, TIME_NS);
            assert_null(gone.file.path);
            assert_int_equal(gone.time_ns, TIME_NS);
        }
    }
}

TEST(a_fork_has_its_time_in_its_last_word)
{
    struct {
        uint32_t pid, parent, tid, parent_tid;
        uint64_t own_time_ns, time_ns;
    } body = {7, 5, 7, 6, 1, TIME_NS};
    ProcessEvent event = parse(PERF_RECORD_FORK, &body, sizeof body);
    assert_int_equal(event.kind, PROCESS_FORKED);
    assert_int_equal(event.pid, 7);
    assert_int_equal(event.parent, 5);
    assert_int_equal(event.time_ns, TIME_NS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernel_code_has_its_time_however_many_others_listen),
        cmocka_unit_test(a_fork_has_its_time_in_its_last_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
