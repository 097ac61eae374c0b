/* Binaries come from the real compilers and linkers; nm and objdump say what is right. */
#include "daemon/process/files.h"
#include "daemon/symbols/binary.h"
#include "daemon/symbols/demangle.h"
#include "tests/support/sandbox.h"
#include "tests/support/unit.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#define LIBRARY "gcc -O1 -shared -fPIC"

static const char program[] =
    "#include <stdio.h>\n"
    "__attribute__((noinline)) static int hidden(int x) { return puts(\"\") * x; }\n"
    "int shown(int x) { return hidden(x) + 1; }\n"
    "int counter = 0x11223344;\n"
    "int main(int count, char **words) { return shown(count); }\n";

typedef struct {
    Sandbox *box;
    FrameTable *frames;
    BinaryCache *cache;
    Target *self;
} World;

static int set_up(void **state)
{
    World *world = *state = g_new(World, 1);
    *world = (World){sandbox_new(), frame_table_new(), NULL, target_new(getpid())};
    world->cache = binary_cache_new(world->frames);
    sandbox_write(world->box, "p.c", program);
    return 0;
}

static int tear_down(void **state)
{
    g_autofree World *world = *state;
    binary_cache_free(world->cache);
    frame_table_free(world->frames);
    target_free(world->self);
    sandbox_free(world->box);
    return 0;
}

static Binary *open_binary(World *world, const char *name)
{
    g_autofree char *path = sandbox_path(world->box, name);
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    MappedFile file = {.device = status.st_dev, .inode = status.st_ino, .path = path};
    return binary_cache_open(world->cache, world->self, &file);
}

static uint64_t number_from(World *world, const char *script)
{
    g_autofree char *output = sandbox_output(world->box, script);
    assert_true(g_ascii_isxdigit(output[0]));
    return g_ascii_strtoull(output, NULL, 16);
}

static Extent symbol_in(World *world, const char *file, const char *name)
{
    g_autofree char *address = g_strdup_printf("nm -S %s | awk '$4 == \"%s\" { print $1 }'", file, name);
    g_autofree char *size = g_strdup_printf("nm -S %s | awk '$4 == \"%s\" { print $2 }'", file, name);
    return (Extent){number_from(world, address), number_from(world, size)};
}

static const char *name_at(World *world, Binary *binary, uint64_t address)
{
    assert_non_null(binary);
    const Frame *frame = binary_function_at(binary, world->self, address);
    return frame ? frame->info.name : "";
}

TEST(every_layout_is_named_from_first_byte_to_last)
{
    static const char *const options[] = {"-pie -fPIE", "-no-pie", "-static", "-fuse-ld=lld",
                                          "-Wl,--build-id=none"};
    World *world = *state;
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        sandbox_run(world->box, "rm -f p; gcc -O1 p.c -o p %s", options[i]);
        Binary *binary = open_binary(world, "p");
        Extent hidden = symbol_in(world, "p", "hidden");
        assert_string_equal(name_at(world, binary, hidden.address), "hidden");
        assert_string_equal(name_at(world, binary, hidden.address + hidden.size - 1), "hidden");
        assert_string_not_equal(name_at(world, binary, hidden.address + hidden.size), "hidden");
        assert_string_equal(name_at(world, binary, symbol_in(world, "p", "counter").address), "");

        uint32_t counter = 0;
        memory_read(binary_memory(binary), symbol_in(world, "p", "counter").address, &counter,
                    sizeof counter);
        assert_int_equal(counter, 0x11223344);
    }
}

TEST(a_32_bit_library_is_named)
{
    World *world = *state;
    sandbox_write(world->box, "n.c", "int narrow(int x) { return x + 1; }");
    sandbox_run(world->box, LIBRARY " -m32 -nostdlib n.c -o full; strip full -o p");
    assert_string_equal(name_at(world, open_binary(world, "p"), symbol_in(world, "full", "narrow").address),
                        "narrow");
}

TEST(exports_are_found_through_either_hash_table_without_sections)
{
    static const char *const styles[] = {"gnu", "sysv"};
    World *world = *state;
    for (size_t i = 0; i < G_N_ELEMENTS(styles); i++) {
        sandbox_run(world->box,
                    LIBRARY
                    " p.c -o full -Wl,--hash-style=%s; rm -f p; llvm-strip --strip-sections full -o p",
                    styles[i]);
        Binary *binary = open_binary(world, "p");
        Extent found;
        assert_true(binary_find_export(binary, "counter", &found));
        assert_int_equal(found.address, symbol_in(world, "full", "counter").address);
        assert_false(binary_find_export(binary, "puts", &found));
        assert_false(binary_find_export(binary, "hidden", &found));
        assert_string_equal(name_at(world, binary, symbol_in(world, "full", "shown").address), "shown");
        assert_string_equal(name_at(world, binary, symbol_in(world, "full", "main").address), "main");
        assert_string_equal(name_at(world, binary, symbol_in(world, "full", "hidden").address), "");
    }
}

static void note_symbol(void *names, const char *name, Extent symbol G_GNUC_UNUSED)
{
    g_ptr_array_add(names, g_strdup(name));
}

TEST(a_visit_meets_each_matching_symbol_once)
{
    World *world = *state;
    sandbox_run(world->box, LIBRARY " p.c -o p");
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    binary_visit_symbols(open_binary(world, "p"), world->self, (const char *[]){"hid", "count", "put", NULL},
                         note_symbol, names);
    assert_int_equal(names->len, 2);
    assert_true(g_ptr_array_find_with_equal_func(names, "hidden", g_str_equal, NULL));
    assert_true(g_ptr_array_find_with_equal_func(names, "counter", g_str_equal, NULL));
}

TEST(a_debug_link_counts_only_if_the_file_is_of_this_build)
{
    static const char *const ids[] = {"sha1", "none"};
    World *world = *state;
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
        sandbox_run(world->box,
                    "rm -rf p q .debug; mkdir .debug; gcc -O1 p.c -o full -Wl,--build-id=%s\n"
                    "objcopy --only-keep-debug full .debug/p.dbg; objcopy -S "
                    "--add-gnu-debuglink=.debug/p.dbg full p; cp p q",
                    ids[i]);
        uint64_t hidden = symbol_in(world, "full", "hidden").address;
        assert_string_equal(name_at(world, open_binary(world, "p"), hidden), "hidden");

        sandbox_run(world->box,
                    "gcc -O1 -Dhidden=other -Dcounter=c p.c -o full -Wl,--build-id=%s; objcopy "
                    "--only-keep-debug full .debug/p.dbg",
                    ids[i]);
        assert_string_equal(name_at(world, open_binary(world, "q"), hidden), "");
    }
}

TEST(a_debug_file_is_looked_for_again_after_a_process_that_had_gone)
{
    World *world = *state;
    sandbox_run(world->box, "gcc -O1 p.c -o full; objcopy -S --add-gnu-debuglink=full full p");
    uint64_t hidden = symbol_in(world, "full", "hidden").address;
    g_autoptr(Target) gone = target_new(getpid());
    target_retire(gone);
    Binary *binary = open_binary(world, "p");
    assert_null(binary_function_at(binary, gone, hidden));
    assert_false(binary_settle_symbols(binary, gone));
    assert_string_equal(name_at(world, binary, hidden), "hidden");
}

TEST(a_debug_link_to_an_unfit_file_is_passed_over)
{
    static const char *const impostors[] = {"mkfifo p.dbg", "ln -s /dev/zero p.dbg", "truncate -s 100G p.dbg",
                                            "ln -s p.dbg p.dbg"};
    World *world = *state;
    sandbox_run(world->box, "gcc -O1 p.c -o full -Wl,--build-id=none; cp full p.dbg; objcopy -S "
                            "--add-gnu-debuglink=p.dbg full linked");
    for (size_t i = 0; i < G_N_ELEMENTS(impostors); i++) {
        sandbox_run(world->box, "rm -f p p.dbg; cp linked p; %s", impostors[i]);
        assert_string_equal(
            name_at(world, open_binary(world, "p"), symbol_in(world, "full", "hidden").address), "");
    }
}

TEST(mini_debug_info_adds_to_the_exports)
{
    World *world = *state;
    sandbox_run(world->box, LIBRARY
                " p.c -o full; objcopy --only-keep-debug full debug; objcopy -S -K hidden debug mini\n"
                "xz mini; objcopy -S --add-section .gnu_debugdata=mini.xz full p");
    Binary *binary = open_binary(world, "p");
    assert_string_equal(name_at(world, binary, symbol_in(world, "full", "hidden").address), "hidden");
    assert_string_equal(name_at(world, binary, symbol_in(world, "full", "shown").address), "shown");
}

TEST(the_best_known_alias_and_the_innermost_symbol_win)
{
    World *world = *state;
    sandbox_write(world->box, "a.s",
                  ".macro name n, size\n.type \\n, @function\n.size \\n, \\size\n\\n:\n.endm\n"
                  ".globl __libc_take, take_v2\n.weak take\n"
                  "name __libc_take, 32\nname take_v2, 32\nname take, 32\nname t, 32\n.skip 8\n"
                  "name part, 8\n.skip 8\nname label, 0\n.skip 32\n");
    sandbox_run(world->box, LIBRARY " -nostdlib a.s -o p");
    Binary *binary = open_binary(world, "p");
    uint64_t start = symbol_in(world, "p", "take").address;
    assert_string_equal(name_at(world, binary, start), "take");
    assert_string_equal(name_at(world, binary, start + 8), "part");
    assert_string_equal(name_at(world, binary, start + 16), "take");
    assert_string_equal(name_at(world, binary, start + 32), "");
}

TEST(a_stub_is_named_after_its_callee)
{
    static const char *const options[] = {"", "-fuse-ld=lld", "-Wl,-z,now", "-fcf-protection -Wl,-z,ibtplt"};
    World *world = *state;
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        sandbox_run(world->box, "rm -f p; gcc -O1 -s p.c -o p %s", options[i]);
        uint64_t stub = number_from(world, "objdump -d p | grep '<puts@plt>:'");
        assert_string_equal(name_at(world, open_binary(world, "p"), stub), "puts@plt");
        assert_string_equal(name_at(world, open_binary(world, "p"), stub + 11), "puts@plt");
    }
}

/* Describes a loaded library's code as the kernel would report it. */
static int describe_code(struct dl_phdr_info *info, size_t size G_GNUC_UNUSED, void *data)
{
    MappedFile *file = data;
    for (int i = 0; i < info->dlpi_phnum && g_str_equal(info->dlpi_name, file->path); i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
            uint64_t page = getpagesize(), start = info->dlpi_addr + segment->p_vaddr;
            file->start = start / page * page;
            file->end = (start + segment->p_memsz + page - 1) / page * page;
            file->offset = segment->p_offset / page * page;
        }
    }
    return 0;
}

static const char *name_of_loaded(World *world, Binary *binary, MappedFile *file, const void *function)
{
    uint64_t bias;
    dl_iterate_phdr(describe_code, file);
    assert_true(binary_bias(binary, file, &bias));
    return name_at(world, binary, (uintptr_t)function - bias);
}

TEST(the_bias_is_right_where_segments_share_a_page)
{
    World *world = *state;
    sandbox_run(world->box, LIBRARY " -fuse-ld=lld p.c -o p");
    g_autofree char *path = sandbox_path(world->box, "p");
    void *library = dlopen(path, RTLD_NOW);
    MappedFile file = {.path = path};
    assert_string_equal(name_of_loaded(world, open_binary(world, "p"), &file, dlsym(library, "shown")),
                        "shown");
    dlclose(library);
}

TEST(the_vdso_is_named)
{
    World *world = *state;
    MappedFile file = {.path = "linux-vdso.so.1"};
    dl_iterate_phdr(describe_code, &file);
    void *function = dlsym(dlopen(file.path, RTLD_NOW | RTLD_NOLOAD), "__vdso_getcpu");
    file.path = "[vdso]";
    Binary *binary = binary_cache_open(world->cache, world->self, &file);
    assert_string_equal(name_of_loaded(world, binary, &file, function), "getcpu");
}

TEST(a_deleted_or_touched_file_keeps_its_names)
{
    World *world = *state;
    sandbox_run(world->box, "gcc -O1 p.c -o p");
    uint64_t hidden = symbol_in(world, "p", "hidden").address;
    Binary *binary = open_binary(world, "p");
    sandbox_run(world->box, "touch -d yesterday p");
    assert_ptr_equal(open_binary(world, "p"), binary);
    sandbox_run(world->box, "rm p");
    assert_string_equal(name_at(world, binary, hidden), "hidden");
}

TEST(a_file_overwritten_in_place_is_another_binary)
{
    World *world = *state;
    sandbox_run(world->box, "gcc -O1 p.c -o p; gcc -O1 -Dhidden=second -Dputs=atoi -w p.c -o next");
    Binary *first = open_binary(world, "p");
    uint64_t hidden = symbol_in(world, "p", "hidden").address;
    sandbox_run(world->box, "touch -r p next; cp -p next p");
    Binary *second = open_binary(world, "p");
    assert_int_not_equal(binary_id(first), binary_id(second));
    assert_string_equal(name_at(world, second, symbol_in(world, "p", "second").address), "second");
    assert_string_equal(name_at(world, first, hidden), "");
}

TEST(an_idle_binary_is_closed_but_remembered)
{
    World *world = *state;
    sandbox_run(world->box, "gcc -O1 p.c -o p");
    Binary *binary = open_binary(world, "p");
    uint32_t id = binary_id(binary);
    binary_unref(binary);
    binary_cache_trim(world->cache);
    binary_cache_trim(world->cache);
    sandbox_run(world->box, "test -z \"$(find /proc/%d/fd -lname \"$PWD/p\")\"", getpid());

    binary = open_binary(world, "p");
    assert_int_equal(binary_id(binary), id);
    assert_string_equal(name_at(world, binary, symbol_in(world, "p", "hidden").address), "hidden");
}

static void note_freeing(void *is_freed)
{
    *(bool *)is_freed = true;
}

TEST(an_idle_binary_that_has_been_deleted_is_forgotten)
{
    World *world = *state;
    sandbox_run(world->box, "gcc -O1 p.c -o p");
    Binary *binary = open_binary(world, "p");
    static bool is_freed;
    binary_set_data(binary, g_quark_from_static_string("test"), &is_freed, note_freeing);
    binary_unref(binary);
    sandbox_run(world->box, "rm p");
    binary_cache_trim(world->cache);
    binary_cache_trim(world->cache);
    assert_true(is_freed);
}

/* Opens new files, with a quarter of a MiB of section headers each, until one is refused. */
static unsigned open_until_refused(World *world, Target *target, GPtrArray *opened)
{
    enum {
        SECTIONS = 4096,
        MOST = 200
    };
    const Elf64_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB},
                               .e_shoff = sizeof header,
                               .e_shnum = SECTIONS};
    for (unsigned count = 0; count < MOST; count++) {
        g_autofree char *path = g_strdup_printf("%s/%u", world->box->path, opened->len);
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT, 0644);
        struct stat status;
        assert_int_equal(write(fd, &header, sizeof header), sizeof header);
        assert_int_equal(ftruncate(fd, sizeof header + SECTIONS * sizeof(Elf64_Shdr)), 0);
        assert_int_equal(fstat(fd, &status), 0);
        MappedFile file = {.device = status.st_dev, .inode = status.st_ino, .path = path};
        Binary *binary = binary_cache_open(world->cache, target, &file);
        if (!binary)
            return count;
        g_ptr_array_add(opened, binary);
    }
    return MOST;
}

/* All such have the same, unknown, user. */
static Target *departed_process(pid_t pid)
{
    Target *target = target_new(pid);
    target_retire(target);
    return target;
}

TEST(a_process_and_a_user_can_have_only_so_much_opened)
{
    World *world = *state;
    g_autoptr(GPtrArray) opened = g_ptr_array_new_with_free_func((GDestroyNotify)binary_unref);
    for (pid_t pid = 2; pid < 6; pid++) {
        g_autoptr(Target) greedy = departed_process(pid);
        assert_in_range(open_until_refused(world, greedy, opened), 110, 128);
    }
    g_autoptr(Target) sibling = departed_process(6);
    assert_int_equal(open_until_refused(world, sibling, opened), 0);
    sandbox_run(world->box, "gcc -O1 p.c -o p");
    assert_non_null(open_binary(world, "p"));

    g_ptr_array_set_size(opened, 0);
    binary_cache_trim(world->cache);
    binary_cache_trim(world->cache);
    assert_in_range(open_until_refused(world, sibling, opened), 110, 128);
}

TEST(what_is_not_elf_is_refused)
{
    assert_null(open_binary(*state, "p.c"));
}

TEST(symbols_read_as_their_functions_do)
{
    static const char *const pairs[][2] = {
        {"_ZN2v88internal4Heap8ScavengeEv", "v8::internal::Heap::Scavenge"},
        {"_ZNK3foo3barEi.isra.0.cold", "foo::bar"},
        {"_Z3maxIiET_S0_S0_", "max<int>"},
        {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"},
        {"_ZN32_$LT$a..cold..B$u20$as$u20$C$GT$1f17h0123456789abcdefE", "<a::cold::B as C>::f"},
        {"_RNvCs1234_7mycrate3run", "mycrate::run"},
        {"deflate.part.0", "deflate"},
        {"inflate.constprop.0.cold", "inflate"},
        {"main.partition", "main.partition"},
        {"_Znot_mangled", "_Znot_mangled"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        g_autofree char *name = demangle(pairs[i][0]);
        assert_string_equal(name, pairs[i][1]);
    }
}

/* Each argument is a pair of the one before: 2^30 of them when spelled out. */
TEST(an_endless_name_is_cut)
{
    g_autoptr(GString) symbol = g_string_new("_Z1fI1pIiiE");
    for (int i = 1; i < 31; i++) {
        char previous = i < 10 ? '0' + i : 'A' + i - 10;
        g_string_append_printf(symbol, "S0_IS%c_S%c_E", previous, previous);
    }
    g_autofree char *name = demangle(g_string_append(symbol, "Evv")->str);
    assert_true(g_str_has_prefix(name, "f<p<int, int>, p<p<int"));
    assert_in_range(strlen(name), FRAME_MAX_TEXT, 2 * FRAME_MAX_TEXT);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(every_layout_is_named_from_first_byte_to_last),
        CASE(a_32_bit_library_is_named),
        CASE(exports_are_found_through_either_hash_table_without_sections),
        CASE(a_visit_meets_each_matching_symbol_once),
        CASE(a_debug_link_counts_only_if_the_file_is_of_this_build),
        CASE(a_debug_file_is_looked_for_again_after_a_process_that_had_gone),
        CASE(a_debug_link_to_an_unfit_file_is_passed_over),
        CASE(mini_debug_info_adds_to_the_exports),
        CASE(the_best_known_alias_and_the_innermost_symbol_win),
        CASE(a_stub_is_named_after_its_callee),
        CASE(the_bias_is_right_where_segments_share_a_page),
        CASE(the_vdso_is_named),
        CASE(a_deleted_or_touched_file_keeps_its_names),
        CASE(a_file_overwritten_in_place_is_another_binary),
        CASE(an_idle_binary_is_closed_but_remembered),
        CASE(an_idle_binary_that_has_been_deleted_is_forgotten),
        CASE(a_process_and_a_user_can_have_only_so_much_opened),
        CASE(what_is_not_elf_is_refused),
        CASE(symbols_read_as_their_functions_do),
        CASE(an_endless_name_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
