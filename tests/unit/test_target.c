#include "daemon/model/clock.h"
#include "daemon/process/files.h"
#include "daemon/process/target.h"
#include "tests/support/sandbox.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define STRANGER 54321

static char marker[] = "in every child";

/* The file's first word, or the error's text. */
static const char *word_at(const Sandbox *box, const char *path)
{
    static char word[32];
    AUTO_CLOSE int root = open(box->path, O_PATH);
    g_auto(Route) route = {0};
    AUTO_CLOSE int fd = route_find(&route, root, path) ? descriptor_reopen(route.file) : -1;
    if (fd < 0)
        return g_strerror(errno);
    word[descriptor_read(fd, 0, word, sizeof word - 1)] = '\0';
    return g_strchomp(word);
}

TEST(no_path_leads_out_of_the_root)
{
    g_autoptr(Sandbox) box = sandbox_new();
    sandbox_run(box, "mkdir -p etc a/b; echo inside > etc/passwd; echo near > a/file\n"
                     "ln -s /etc/passwd absolute; ln -s ../../../../../etc a/up; ln -s a/b deep; ln -s loop "
                     "loop; mkfifo pipe");
    assert_string_equal(word_at(box, "/absolute"), "inside");
    assert_string_equal(word_at(box, "//a/./up/passwd"), "inside");
    assert_string_equal(word_at(box, "/../../etc/passwd"), "inside");
    assert_string_equal(word_at(box, "deep/../file"), "near");
    assert_string_equal(word_at(box, "/loop"), g_strerror(ELOOP));
    assert_string_equal(word_at(box, "/pipe"), g_strerror(EINVAL));
    assert_string_equal(word_at(box, "/a/file/x"), g_strerror(ENOTDIR));
    assert_string_equal(word_at(box, "/a/"), g_strerror(EISDIR));
}

static bool may_read(int fd, uid_t uid, gid_t group)
{
    g_autoptr(GArray) groups = g_array_new(false, false, sizeof group);
    g_array_append_val(groups, group);
    return credentials_allow(&(Credentials){uid, groups, false}, fd, R_OK);
}

TEST(the_first_class_that_fits_decides)
{
    AUTO_CLOSE int fd = memfd_create("file", 0);
    for (mode_t mode = 0; mode <= 0777; mode++) {
        assert_int_equal(fchmod(fd, mode), 0);
        assert_int_equal(may_read(fd, getuid(), getgid()), !!(mode & S_IRUSR));
        assert_int_equal(may_read(fd, STRANGER, getgid()), !!(mode & S_IRGRP));
        assert_int_equal(may_read(fd, STRANGER, STRANGER), !!(mode & S_IROTH));
    }
}

TEST(an_access_list_outranks_the_mode)
{
    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[6];
    } list = {{POSIX_ACL_XATTR_VERSION},
              {{ACL_USER_OBJ, ACL_READ, 0},
               {ACL_USER, 0, STRANGER},
               {ACL_GROUP_OBJ, 0, 0},
               {ACL_GROUP, ACL_READ, STRANGER},
               {ACL_MASK, ACL_READ, 0},
               {ACL_OTHER, 0, 0}}};
    AUTO_CLOSE int fd = open(g_get_tmp_dir(), O_TMPFILE | O_RDWR, 0600);
    if (fsetxattr(fd, "system.posix_acl_access", &list, sizeof list, 0) < 0) {
        print_message("the temporary folder has no access control lists\n");
        skip();
    }
    assert_true(may_read(fd, STRANGER + 1, STRANGER));
    assert_false(may_read(fd, STRANGER, STRANGER));
    assert_false(may_read(fd, STRANGER + 1, getgid()));
}

static void *wait_forever(void *unused G_GNUC_UNUSED)
{
    for (;;)
        pause();
    return NULL;
}

static pid_t start_child(bool ends_main_thread)
{
    pid_t child = fork();
    if (child > 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pthread_t thread;
    if (ends_main_thread && pthread_create(&thread, NULL, wait_forever, NULL) == 0)
        syscall(SYS_exit, 0);
    wait_forever(NULL);
    return 0;
}

static void end_child(pid_t child)
{
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static bool sees_marker(Target *target)
{
    char copy[sizeof marker];
    return memory_read(target_memory(target), (uintptr_t)marker, copy, sizeof copy) &&
           g_str_equal(copy, marker);
}

TEST(what_was_learned_outlasts_the_process)
{
    pid_t child = start_child(false);
    g_autoptr(Target) target = target_new(child);
    g_autoptr(Target) too_late = target_new(child);
    AUTO_CLOSE int before = target_open(target, "/etc/passwd", TARGET_FILE_OWNED, NULL);
    assert_true(sees_marker(target));
    end_child(child);

    AUTO_CLOSE int after = target_open(target, "/etc/passwd", TARGET_FILE_OWNED, NULL);
    assert_true(before >= 0 && after >= 0);
    assert_int_equal(target_own_pid(target), child);
    assert_false(sees_marker(target));
    assert_int_equal(target_own_pid(too_late), 0);
    assert_int_equal(target_open(too_late, "/etc/passwd", TARGET_FILE_READABLE, NULL), -1);
}

TEST(a_process_without_its_main_thread_can_be_read)
{
    pid_t child = start_child(true);
    g_autoptr(Sandbox) box = sandbox_new();
    sandbox_run(box, "timeout 60 sh -c 'until grep -q zombie /proc/%d/status; do sleep 0.01; done'", child);
    g_autoptr(Target) target = target_new(child);
    bool is_seen = sees_marker(target);
    g_autofree char *program = target_read_link(target, "exe");
    pid_t own_pid = target_own_pid(target);
    end_child(child);
    assert_true(is_seen);
    assert_non_null(program);
    assert_int_equal(own_pid, child);
}

TEST(a_file_made_after_the_mapping_is_not_the_mapped_one)
{
    g_autoptr(Sandbox) box = sandbox_new();
    sandbox_write(box, "program", "text");
    g_autofree char *path = sandbox_path(box, "program");
    struct stat status;
    stat(path, &status);
    g_autoptr(Target) gone = target_new(getpid());
    target_retire(gone);

    MappedFile file = {.device = status.st_dev,
                       .inode = status.st_ino,
                       .path = path,
                       .mapped_ns = clock_now_ns(CLOCK_REALTIME)};
    AUTO_CLOSE int fd = target_open_mapped(gone, &file, NULL);
    assert_true(fd >= 0);
    file.mapped_ns -= 60 * CLOCK_SECOND;
    assert_int_equal(target_open_mapped(gone, &file, NULL), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_path_leads_out_of_the_root),
        cmocka_unit_test(the_first_class_that_fits_decides),
        cmocka_unit_test(an_access_list_outranks_the_mode),
        cmocka_unit_test(what_was_learned_outlasts_the_process),
        cmocka_unit_test(a_process_without_its_main_thread_can_be_read),
        cmocka_unit_test(a_file_made_after_the_mapping_is_not_the_mapped_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
