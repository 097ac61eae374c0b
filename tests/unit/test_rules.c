#include "daemon/unwind/jit_rules.h"
#include "daemon/unwind/rules.h"
#include "daemon/unwind/snapshot.h"
#include "tests/support/unit.h"

#define PAGE 4096

static union walk_rule rule_numbered(int32_t number)
{
    return (union walk_rule){.kind = WALK_RULE_CFA, .offset = number};
}

static struct rule_cache *empty_cache(void)
{
    static struct rule_bucket buckets[1 << RULE_FEWEST_BUCKET_BITS];
    static struct rule_cache cache = {buckets, RULE_FEWEST_BUCKET_BITS};
    memset(buckets, 0, sizeof buckets);
    return &cache;
}

TEST(a_rule_is_found_in_its_range_within_the_page_and_nowhere_else)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    struct rule_cache *cache = empty_cache();
    for (uint32_t file = 1; file < 300; file++) {
        uint64_t start = PAGE + g_rand_int_range(random, 0, PAGE);
        uint64_t end = start + g_rand_int_range(random, 1, file % 2 ? 100 : 2 * PAGE);
        uint64_t asked = g_rand_int_range(random, (gint32)start, (gint32)end);
        rules_insert(cache, file, asked, start, end, rule_numbered((int32_t)file));
        for (uint64_t address = 0; address < 5 * PAGE; address++) {
            bool covered = start <= address && address < end && address / PAGE == asked / PAGE;
            assert_int_equal(rule_find(cache, file, address).offset, covered ? file : 0);
        }
    }
}

TEST(an_overfull_cache_forgets_rules_but_never_mixes_them_up)
{
    enum {
        COUNT = 400000,
        SPACING = 24
    };
    struct rule_cache *cache = empty_cache();
    for (int32_t i = 1; i < COUNT; i++)
        rules_insert(cache, 1 + i % 3, i * SPACING, i * SPACING, i * SPACING + 1, rule_numbered(i));
    unsigned kept = 0;
    for (int32_t i = 1; i < COUNT; i++) {
        union walk_rule rule = rule_find(cache, 1 + i % 3, i * SPACING);
        assert_true(rule.kind == WALK_RULE_MISSING || rule.offset == i);
        kept += rule.kind != WALK_RULE_MISSING;
    }
    assert_in_range(kept, (RULE_WAYS << cache->bits) * 92 / 100, RULE_WAYS << cache->bits);
}

TEST(a_half_written_entry_matches_nothing)
{
    struct rule_cache *cache = empty_cache();
    rules_insert(cache, 1, 100, 100, 101, rule_numbered(8));
    rule_ways(cache, rule_span(1, false, 100))[0].rule = rule_numbered(1 << 20).bits;
    assert_int_equal(rule_find(cache, 1, 100).kind, WALK_RULE_MISSING);
}

/* The code jumps to its 101st byte, from where it pops so many words and returns. */
static int32_t frame_size_in(JitRules *rules, uint64_t process, size_t pops)
{
    uint8_t code[128] = {0xeb, 98};
    memset(code + 100, 0x59, pops);
    code[100 + pops] = 0xc3;
    Snapshot memory = snapshot_of(PAGE, code, sizeof code, NULL);
    return jit_rules_find(rules, process, &memory.memory, PAGE, SIMULATE_THOROUGH).rule.offset;
}

TEST(processes_whose_generated_code_starts_alike_have_their_own_rules)
{
    g_autofree JitRules *rules = g_new0(JitRules, 1);
    for (uint64_t process = 0; process < 2 << JIT_RULE_BITS; process++)
        assert_int_equal(frame_size_in(rules, process, process % 3), (process % 3 + 1) * sizeof(uint64_t));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_is_found_in_its_range_within_the_page_and_nowhere_else),
        cmocka_unit_test(an_overfull_cache_forgets_rules_but_never_mixes_them_up),
        cmocka_unit_test(a_half_written_entry_matches_nothing),
        cmocka_unit_test(processes_whose_generated_code_starts_alike_have_their_own_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
