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
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define STRANGER 54321

static char marker[] = "in every child";
static bool has_skipped;

/* Leaves the test. In CI, none may be skipped. */
static void skip_because(const char *reason)
{
    if (g_strcmp0(g_getenv("CI"), "true") == 0)
        fail_msg("no test may skip in CI: %s", reason);
    print_message("SKIPPED %s\n", reason);
    has_skipped = true;
    skip();
}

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
    if (fsetxattr(fd, "system.posix_acl_access", &list, sizeof list, 0) < 0)
        skip_because("the temporary folder has no access control lists");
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

/* A process that has gone, and whose user is known but not its root. */
static Target *departed_stranger(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(setuid(STRANGER) < 0);
    assert_int_equal(waitid(P_PID, child, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    Target *target = target_new(child);
    assert_int_equal(target_user(target), STRANGER);
    waitpid(child, NULL, 0);
    return target;
}

static bool opens_as_mapped(Target *target, const Sandbox *box, const char *name)
{
    g_autofree char *path = sandbox_path(box, name);
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    MappedFile file = {.device = status.st_dev, .inode = status.st_ino, .path = path};
    AUTO_CLOSE int fd = target_open_mapped(target, &file, NULL);
    return fd >= 0;
}

static void need_root(void)
{
    if (geteuid() != 0)
        skip_because("this needs root");
}

TEST(a_file_in_the_daemon_s_root_is_opened_only_if_the_user_may_read_it)
{
    need_root();
    g_autoptr(Sandbox) box = sandbox_new();
    sandbox_run(box, "chmod 755 .; mkdir -m 700 shut; install -m 644 /dev/null public; cp -p public shut\n"
                     "install -m 600 /dev/null secret");
    g_autoptr(Target) target = departed_stranger();
    assert_true(opens_as_mapped(target, box, "public"));
    assert_false(opens_as_mapped(target, box, "secret"));
    assert_false(opens_as_mapped(target, box, "shut/public"));
}

enum {
    EXIT_NO_FUSE = 77,
    PATIENCE_SECONDS = 30
};

/* Nobody serves the mount, so whatever is asked of it waits. It is open to all, as user_allow_other lets it
 * be. */
static int look_into_a_dead_mount(const char *folder)
{
    bool is_private = unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
    int device = open("/dev/fuse", O_RDWR);
    g_autofree char *options =
        g_strdup_printf("fd=%d,rootmode=40755,user_id=%d,group_id=0,allow_other", device, STRANGER);
    if (!is_private || mount("dead", folder, "fuse", 0, options) < 0 ||
        (mount("fusectl", "/sys/fs/fuse/connections", "fusectl", 0, NULL) < 0 && errno != EBUSY))
        return EXIT_NO_FUSE;
    alarm(PATIENCE_SECONDS);
    g_autoptr(Target) self = target_new(getpid());
    g_autofree char *path = g_build_filename(folder, "file", NULL);
    return target_open(self, path, TARGET_FILE_READABLE, NULL) >= 0 ||
           target_open_mapped(self, &(MappedFile){.inode = 1, .path = path}, NULL) >= 0;
}

TEST(nothing_is_asked_of_a_user_s_fuse_mount)
{
    need_root();
    g_autoptr(Sandbox) box = sandbox_new();
    pid_t child = fork();
    if (child == 0)
        _exit(look_into_a_dead_mount(box->path));
    int status = -1;
    waitpid(child, &status, 0);
    if (status == W_EXITCODE(EXIT_NO_FUSE, 0)) {
        g_clear_pointer(&box, sandbox_free);
        skip_because("FUSE cannot be mounted here");
    }
    assert_int_equal(status, 0);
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
        cmocka_unit_test(a_file_in_the_daemon_s_root_is_opened_only_if_the_user_may_read_it),
        cmocka_unit_test(nothing_is_asked_of_a_user_s_fuse_mount),
    };
    if (cmocka_run_group_tests(tests, NULL, NULL) != 0)
        return 1;
    return has_skipped ? SKIP_STATUS : 0;
}
