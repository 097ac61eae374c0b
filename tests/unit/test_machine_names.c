/* Which native functions keep their lines as time passes. This program is its own DWARF reader. */
#include "daemon/profiler/machine_names.h"
#include "daemon/symbols/dwarf/child.h"
#include "tests/support/sandbox.h"
#include "tests/support/unit.h"

#include <sys/stat.h>
#include <unistd.h>

/* Enough to take .debug_info past the size that is read whole. */
#define MANY_CONSTANTS 100000

typedef struct {
    MachineNames *names;
    Mapping mapping;
    Target *self;
} Scene;

static bool has_line(Scene *scene, uint64_t address)
{
    struct walk_frame frame = {.pc = address, .flags = WALK_FRAME_EXACT};
    return machine_names_native(scene->names, &scene->mapping, scene->self, &frame, true).function->info.line;
}

static Binary *build_library(Sandbox *box, BinaryCache *cache, Target *self, unsigned constants)
{
    g_autoptr(GString) source = g_string_new("int hot(int x) { return x + 1; }\n"
                                             "int cold(int x) { return x + 2; }\n"
                                             "enum { FIRST");
    for (unsigned i = 0; i < constants; i++)
        g_string_append_printf(source, ", CONSTANT_%u", i);
    sandbox_write(box, "p.c", g_string_append(source, " } padding;\n")->str);
    g_free(sandbox_output(box, "gcc -g -shared -fPIC p.c -o p.so"));
    g_autofree char *path = sandbox_path(box, "p.so");
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return binary_cache_open(cache, self,
                             &(MappedFile){.device = status.st_dev, .inode = status.st_ino, .path = path});
}

static uint64_t address_of(Sandbox *box, const char *name)
{
    g_autofree char *script = g_strdup_printf("nm p.so | grep ' %s$'", name);
    g_autofree char *line = sandbox_output(box, script);
    return g_ascii_strtoull(line, NULL, 16);
}

/* Returns whether `cold` still has its lines. */
static bool run_hot_alone(unsigned constants)
{
    Sandbox *box = sandbox_new();
    g_autoptr(FrameTable) frames = frame_table_new();
    g_autoptr(Target) self = target_new(getpid());
    BinaryCache *cache = binary_cache_new(frames);
    Scene scene = {machine_names_new(frames, NULL),
                   {.kind = MAPPING_BINARY, .binary = build_library(box, cache, self, constants)},
                   self};
    uint64_t hot = address_of(box, "hot"), cold = address_of(box, "cold");
    int64_t deadline = g_get_monotonic_time() + G_TIME_SPAN_MINUTE;
    while (has_line(&scene, hot) + has_line(&scene, cold) < 2) {
        assert_true(g_get_monotonic_time() < deadline);
        machine_names_work(scene.names);
        g_usleep(G_TIME_SPAN_MILLISECOND);
    }
    for (unsigned ageing = 0; ageing < 4; ageing++) {
        assert_true(has_line(&scene, hot));
        machine_names_age(scene.names);
    }
    assert_true(has_line(&scene, hot + 1)); /* an address that no sample has had */
    bool is_cold_kept = has_line(&scene, cold);
    machine_names_free(scene.names);
    binary_unref(scene.mapping.binary);
    binary_cache_free(cache);
    sandbox_free(box);
    return is_cold_kept;
}

TEST(a_large_binary_keeps_the_lines_of_running_functions_alone)
{
    assert_false(run_hot_alone(MANY_CONSTANTS));
}

TEST(a_small_binary_keeps_all_its_lines)
{
    assert_true(run_hot_alone(0));
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
    if (g_str_equal(argv[0], DWARF_CHILD_NAME))
        dwarf_child_main();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_binary_keeps_the_lines_of_running_functions_alone),
        cmocka_unit_test(a_small_binary_keeps_all_its_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
