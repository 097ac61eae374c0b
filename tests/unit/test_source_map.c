#include "daemon/runtimes/v8/map_loader.h"
#include "tests/support/unit.h"

static SourceMap *parse(const char *text, GError **error)
{
    FILE *file = fmemopen((void *)text, strlen(text), "r");
    SourceMap *map = source_map_parse(file, "/app/dist", error);
    assert_int_equal(fclose(file), 0);
    return map;
}

static void assert_place(const SourceMap *map, uint32_t line, uint32_t column, const char *expected)
{
    SourceMapPlace place;
    g_autofree char *found =
        source_map_find(map, line, column, &place)
            ? g_strdup_printf("%s:%u %s", place.file, place.line, place.name ? place.name : "-")
            : g_strdup("none");
    assert_string_equal(found, expected);
}

TEST(a_place_has_the_line_of_the_segment_before_it_and_a_name_only_at_its_start)
{
    g_autoptr(SourceMap) map = parse("{\"version\":3,\"mappings\":\"EAAA,IACAA,K,CCgBAC;;AADA\","
                                     "\"sources\":[\"../src/a.ts\",\"b.ts\"],\"names\":[\"one\",\"two\"]}",
                                     NULL);
    assert_place(map, 0, 1, "none");
    assert_place(map, 0, 5, "/app/src/a.ts:1 -");
    assert_place(map, 0, 6, "/app/src/a.ts:2 one");
    assert_place(map, 0, 7, "/app/src/a.ts:2 -");
    assert_place(map, 0, 11, "none");
    assert_place(map, 0, 12, "/app/dist/b.ts:18 two");
    assert_place(map, 1, 50, "none");
    assert_place(map, 2, 50, "/app/dist/b.ts:17 -");
}

TEST(sources_are_resolved_against_the_root_and_the_map_s_folder)
{
    g_autoptr(SourceMap) map =
        parse("{\"sources\":[\"a.ts\",\"/b.ts\",\"file:///c%20d.ts\",\"webpack://x/./e.ts\",null,"
              "\"\\u00e9\\ud842\\udfb7\\ud842-\\udfb7\\/f.ts\"],\"sourceRoot\":\"../"
              "src\",\"mappings\":\"AAAA;ACAA;ACAA;ACAA;ACAA;ACAA\"}",
              NULL);
    const char *expected[] = {"/app/src/a.ts:1 -",      "/b.ts:1 -", "/c d.ts:1 -",
                              "webpack://x/./e.ts:1 -", "none",      "/app/src/é𠮷\uFFFD-\uFFFD/f.ts:1 -"};
    for (uint32_t line = 0; line < G_N_ELEMENTS(expected); line++)
        assert_place(map, line, 0, expected[line]);
}

TEST(sections_shift_their_maps)
{
    g_autoptr(SourceMap) map = parse(
        "{\"version\":3,\"sources\":[],\"sections\":["
        "{\"offset\":{\"line\":0,\"column\":0},\"map\":{\"sources\":[\"a.ts\"],\"mappings\":\"AAAA;AACA\"}},"
        "{\"map\":{\"sources\":[\"b.ts\"],\"mappings\":\"AAIA;EACA\"},\"offset\":{\"column\":10,\"line\":1}}]"
        "}",
        NULL);
    assert_place(map, 1, 9, "/app/dist/a.ts:2 -");
    assert_place(map, 1, 10, "/app/dist/b.ts:5 -");
    assert_place(map, 2, 2, "/app/dist/b.ts:6 -");
}

TEST(a_map_reads_the_same_however_it_was_saved)
{
    const char *body =
        "{\r\n\t\"x\" : {\"mappings\": [1, \"]}\\\"\", {}]} ,\r\n \"sourceRoot\": null, \"names\": null,"
        " \"sources\" : [ \"a.ts\" ] , \"mappings\" : \"AACA\", \"version\": 3\r\n}\r\n\r\n";
    const char *preambles[] = {"", "\xef\xbb\xbf", ")]}'\n", "\n\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(preambles); i++) {
        g_autofree char *text = g_strconcat(preambles[i], body, NULL);
        g_autoptr(SourceMap) map = parse(text, NULL);
        assert_place(map, 0, 0, "/app/dist/a.ts:2 -");
    }
}

TEST(a_malformed_map_is_refused_whole)
{
    const char *texts[] = {
        "[]",
        "{\"mappings\":\"AAAA",
        "{\"mappings\":\"AA\"}",
        "{\"mappings\":\"AAAAAA\"}",
        "{\"mappings\":\"AAAg\"}",
        "{\"mappings\":\"AADA\"}",
        "{\"mappings\":\"gggggggggB\"}",
        "{\"mappings\":7}",
        "{\"sources\":[}",
        "{\"sections\":[{\"offset\":{\"line\":2},\"map\":{}},{\"offset\":{\"line\":1},\"map\":{}}]}"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(parse(texts[i], &error));
        assert_non_null(strstr(error->message, "malformed near byte"));
    }
}

static void append_vlq(GString *text, int32_t value)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint32_t bits = (uint32_t)ABS(value) << 1 | (value < 0);
    do
        g_string_append_c(text, digits[(bits & 31) | (bits > 31 ? 32 : 0)]);
    while (bits >>= 5);
}

TEST(every_place_of_a_random_map_is_found)
{
    enum {
        LINES = 40,
        COLUMNS = 300
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) text = g_string_new("{\"sources\":[\"/a\"],\"mappings\":\"");
    static uint32_t expected[LINES][COLUMNS];
    int32_t source_line = 0;
    for (int line = 0; line < LINES; line++, g_string_append_c(text, ';'))
        for (int column = 0, last = 0, current = 0; column < COLUMNS; expected[line][column++] = current) {
            if (g_rand_int_range(random, 0, 4))
                continue;
            int32_t next = g_rand_boolean(random) ? source_line : g_rand_int_range(random, 0, 100000);
            g_string_append(text, current ? "," : "");
            append_vlq(text, column - last);
            g_string_append_c(text, 'A');
            append_vlq(text, next - source_line);
            append_vlq(text, 1);
            last = column;
            source_line = next;
            current = next + 1;
        }
    g_autoptr(SourceMap) map = parse(g_string_append(text, "\"}")->str, NULL);
    SourceMapPlace place;
    for (int line = 0; line < LINES; line++)
        for (int column = 0; column < COLUMNS; column++)
            assert_int_equal(source_map_find(map, line, column, &place) ? place.line : 0,
                             expected[line][column]);
}

TEST(a_map_that_would_take_too_much_memory_is_refused)
{
    g_autoptr(GString) text = g_string_new("{\"names\":[");
    while (text->len < SOURCE_MAP_MAX_KEPT / 2)
        g_string_append(text, "\"a\",");
    g_autoptr(GError) error = NULL;
    assert_null(parse(g_string_append(text, "\"a\"]}")->str, &error));
    assert_string_equal(error->message, "it is too large");
}

static void assert_inline_map_loads(MapLoader *loader, char *url)
{
    MapLoad *load = map_loader_start(loader, &(MapRequest){.path = "/app/a.js", .url = url});
    for (int64_t deadline = g_get_monotonic_time() + G_TIME_SPAN_MINUTE; !map_load_done(load); g_usleep(1000))
        assert_true(g_get_monotonic_time() < deadline);
    assert_non_null(map_load_result(load));
    assert_place(map_load_result(load), 0, 0, "/app/a.ts:2 -");
    map_load_release(load);
}

TEST(inline_maps_load_padded_or_not_and_small_or_large)
{
    MapLoader *loader = map_loader_new();
    size_t fillers[] = {0, 1, 2, 1 << 20};
    for (size_t i = 0; i < G_N_ELEMENTS(fillers); i++) {
        g_autofree char *text =
            g_strdup_printf("{\"sources\":[\"a.ts\"],%*s\"mappings\":\"AACA\"}", (int)fillers[i], "");
        g_autofree char *encoded = g_base64_encode((const guchar *)text, strlen(text));
        g_autofree char *escaped = g_uri_escape_string(text, NULL, false);
        assert_inline_map_loads(loader,
                                g_strconcat("data:application/json;charset=utf-8;base64,", encoded, NULL));
        assert_inline_map_loads(loader,
                                g_strdup_printf("data:;base64,%.*s", (int)strcspn(encoded, "="), encoded));
        assert_inline_map_loads(loader, g_strconcat("data:application/json,", escaped, NULL));
    }
    map_loader_free(loader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_place_has_the_line_of_the_segment_before_it_and_a_name_only_at_its_start),
        cmocka_unit_test(sources_are_resolved_against_the_root_and_the_map_s_folder),
        cmocka_unit_test(sections_shift_their_maps),
        cmocka_unit_test(a_map_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_malformed_map_is_refused_whole),
        cmocka_unit_test(every_place_of_a_random_map_is_found),
        cmocka_unit_test(a_map_that_would_take_too_much_memory_is_refused),
        cmocka_unit_test(inline_maps_load_padded_or_not_and_small_or_large),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
