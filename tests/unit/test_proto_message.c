#include "tests/support/unit.h"

#include "proto/message.h"
#include "proto/query.h"

#include <string.h>

TEST(a_query_arrives_as_it_was_sent)
{
    Query sent = {.types = 6,
                  .since_ns = INT64_C(1700000000123456789),
                  .until_ns = INT64_C(1700000060123456789),
                  .select[SELECT_LABEL] = (char *[]){"a=\"é\n", NULL},
                  .group = GROUP_LABEL,
                  .group_label = "a",
                  .focus = "f;g",
                  .keep = KEEP_TIERS,
                  .limit = 7,
                  .by_total = true,
                  .step_ns = 5};
    g_autoptr(json_t) body = query_to_json(&sent);
    g_autoptr(GBytes) bytes = message_encode(MESSAGE_QUERY, body);
    assert_int_equal(message_size(g_bytes_get_data(bytes, NULL), MESSAGE_MAX_REQUEST, NULL),
                     g_bytes_get_size(bytes));
    g_autoptr(Message) message = message_decode(bytes, NULL);
    assert_int_equal(message->type, MESSAGE_QUERY);
    g_autoptr(Query) received = query_from_json(message->body, NULL);
    assert_int_equal(received->since_ns, sent.since_ns);
    assert_string_equal(received->select[SELECT_LABEL][0], "a=\"é\n");
    g_autoptr(json_t) again = query_to_json(received);
    assert_true(json_equal(body, again));
}

TEST(a_bad_header_is_refused_with_its_cause)
{
    static const struct {
        char header[MESSAGE_HEADER_SIZE + 1];
        const char *cause;
    } cases[] = {
        {"GET / HTTP/1.1\r\n", "does not speak"},
        {"PRFD\2\0\3\0", "different versions"},
        {"PRFD\1\0\377\0", "unknown message type"},
        {"PRFD\1\0\3\0\377\377\377\377\377\377\377\377", "over the limit"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_int_equal(message_size((const uint8_t *)cases[i].header, MESSAGE_MAX_REQUEST, &error), 0);
        assert_non_null(strstr(error->message, cases[i].cause));
    }
}

TEST(a_query_that_is_not_understood_is_refused)
{
    static const char *const bodies[] = {
        "{\"select\": {\"pod\": [\"a\"]}}",
        "{\"select\": {\"pid\": [1]}}",
        "{\"select\": []}",
        "{\"group\": \"colour\"}",
        "{\"group\": \"label\"}",
        "{\"step_ns\": -1}",
        "{\"since_ns\": 9, \"until_ns\": 8}",
        "{\"limit\": \"all\"}",
        "{\"keep\": 4096}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(bodies); i++) {
        g_autoptr(json_t) body = json_loads(bodies[i], 0, NULL);
        g_autoptr(GError) error = NULL;
        assert_null(query_from_json(body, &error));
        assert_true(g_str_has_prefix(error->message, "bad query"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_query_arrives_as_it_was_sent),
        cmocka_unit_test(a_bad_header_is_refused_with_its_cause),
        cmocka_unit_test(a_query_that_is_not_understood_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
