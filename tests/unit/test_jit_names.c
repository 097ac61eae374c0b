/* The spellings are those that the runtimes write. */
#include "daemon/symbols/jit.h"
#include "daemon/symbols/jit_names.h"
#include "daemon/symbols/roles.h"
#include "tests/support/unit.h"

static void check_spellings(const char *const (*rows)[2], size_t count)
{
    g_autoptr(FrameTable) frames = frame_table_new();
    for (size_t i = 0; i < count; i++) {
        g_autofree char *spelled = g_strdup(rows[i][0]);
        const FrameInfo *info = &jit_name_to_frame(frames, spelled)->info;
        g_autoptr(GString) text = g_string_new(info->name);
        if (info->file)
            g_string_append_printf(text, " | %s:%u", info->file, info->start_line);
        if (info->tier || info->flags)
            g_string_append_printf(text, " | %s", info->flags == FRAME_VM ? "vm" : info->tier);
        assert_string_equal(text->str, rows[i][1]);
    }
}

TEST(v8_s_tiers_and_versions_give_one_function)
{
    static const char *const rows[][2] = {
        {"JS:~f /a.js:3:15", "f | /a.js:3 | ignition"},
        {"JS:f /a.js:3:15", "f | /a.js:3 | ignition"},
        {"JS:^f /a.js:3:15", "f | /a.js:3 | sparkplug"},
        {"JS:+'f file:///a.js:3:15", "f | /a.js:3 | maglev"},
        {"JS:o*'f /a.js:3:15\r", "f | /a.js:3 | turbofan"},
        {"LazyCompile:*f /a.js:3", "f | /a.js:3 | turbofan"},
        {"JS:~get x /my app/a.js:1:16", "get x | /my app/a.js:1 | ignition"},
        {"JS:~GET /users /a.js:1:16", "GET /users | /a.js:1 | ignition"},
        {"JS:~took 12 node:fs:7:1", "took 12 | node:fs:7 | ignition"},
        {"Script:~ /my app/a.js:1:1", "(anonymous) | /my app/a.js:1 | ignition"},
        {"Eval:~ :1:1", "(anonymous) | ignition"},
        {"JS:~cut by a newline", "cut by a newline | ignition"},
        {"JS:fib-3-liftoff", "fib-3 | liftoff"},
        {"Builtin:ArrayMap", "Builtins_ArrayMap"},
        {"Builtin:LoadIC", "Builtins_LoadIC | vm"},
        {"BytecodeHandler:LdaSmi.Wide", "Builtins_LdaSmiWideHandler | vm"},
        {"RegExp:a+", "RegExp: a+"},
        {"RegExp.> src: 'a+' flags: 'g'", "RegExp: a+"},
    };
    check_spellings(rows, G_N_ELEMENTS(rows));
}

TEST(other_runtimes_names_are_tidied)
{
    static const char *const rows[][2] = {
        {"py::A.f:/srv/a.py", "A.f | /srv/a.py:0"},
        {"[JIT] block in f@/srv/a@2/b.rb:13", "block in f | /srv/a@2/b.rb:13 | yjit"},
        {"$lists:map/2-CodeInfoPrologue", "lists:map/2"},
        {"$global::arith_eq_shared", "arith_eq_shared | vm"},
        {"JIT$App\\Cart::total", "App\\Cart::total | function"},
        {"TRACE-12$Cart::total$40", "Cart::total | tracing"},
        {"JIT$$assign_cv", "assign_cv | vm"},
        {"JSC-FTL: total#BlU30V", "total | ftl"},
        {"JSC-DFG: #BlU30V", "(anonymous)#BlU30V | dfg"},
        {"JSC-InlineCache: VirtualCall", "InlineCache: VirtualCall | vm"},
        {"instance string[] [App] Shop.List`1[A.B`1[C]]::Take(int32[])[QuickJitted]",
         "Shop.List`1.Take | QuickJitted"},
        {"void [App] P::Main(string[])", "P.Main"},
        {"stub<7> GenerateLookupStub<X>", "GenerateLookupStub<X> | vm"},
        {"int java.lang.String.indexOf(int, int)", "java.lang.String.indexOf"},
        {"StubRoutines (1)", "StubRoutines (1)"},
        {"render page (view.lua)", "render page (view.lua)"},
        {"TRACE-1", "TRACE-1"},
    };
    check_spellings(rows, G_N_ELEMENTS(rows));
}

TEST(machinery_and_collectors_are_told_from_library_code)
{
    static const char *const machinery[] = {
        "Builtins_JumpLoopHandler",        "Builtins_InterpreterEntryTrampoline",
        "Builtins_Call_ReceiverIsAny",     "Builtins_KeyedLoadIC_Megamorphic",
        "Builtins_JSConstructStubGeneric", "Builtins_Add_Baseline"};
    static const char *const collectors[] = {"v8::internal::Heap::CollectGarbage",
                                             "v8::internal::Scavenger::Process",
                                             "G1ParScanThreadState::trim_queue", "gc_collect_main"};
    static const char *const visible[] = {"Builtins_ArrayPrototypeSort",
                                          "Builtins_JsonParse",
                                          "Builtins_MathMax",
                                          "Builtins_CallSitePrototypeToString",
                                          "v8::internal::Heap::AllocateRaw",
                                          "RequestHandler",
                                          "G1_add"};
    for (size_t i = 0; i < G_N_ELEMENTS(machinery); i++)
        assert_int_equal(role_of_function(machinery[i]), FRAME_VM);
    for (size_t i = 0; i < G_N_ELEMENTS(collectors); i++)
        assert_int_equal(role_of_function(collectors[i]), FRAME_GC);
    for (size_t i = 0; i < G_N_ELEMENTS(visible); i++)
        assert_int_equal(role_of_function(visible[i]), 0);
}

TEST(a_jitdump_is_known_by_its_name)
{
    assert_true(jit_is_dump_path("/srv/jit-42.dump"));
    assert_true(jit_is_dump_path("/tmp/jit-42.dump (deleted)"));
    assert_true(jit_is_dump_path("/tmp/jit-43-42-Stq4jQ"));
    assert_false(jit_is_dump_path("/lib/jit-1-2.so"));
    assert_false(jit_is_dump_path("/srv/jit-42.dump.d/program"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(v8_s_tiers_and_versions_give_one_function),
        cmocka_unit_test(other_runtimes_names_are_tidied),
        cmocka_unit_test(machinery_and_collectors_are_told_from_library_code),
        cmocka_unit_test(a_jitdump_is_known_by_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
