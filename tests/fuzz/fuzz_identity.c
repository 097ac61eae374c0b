/* The same bytes as a command line, a cgroup file, a list of attributes, an environment and a status. What
 * follows a form feed is the access control list of a file that the process names, if the kernel takes it. */
#include "daemon/process/cgroup.h"
#include "daemon/process/cmdline.h"
#include "daemon/process/files.h"
#include "daemon/process/identity.h"
#include "daemon/process/labels.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/sandbox.h"

#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

static void check_origin(const Origin *origin)
{
    const char *texts[] = {origin->comm, origin->service, origin->program ?: "", origin->container ?: ""};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_assert(g_utf8_validate(texts[i], -1, NULL));
    for (char **label = origin->labels; *label; label++)
        g_assert(g_utf8_validate(*label, -1, NULL) && strchr(*label, '='));
}

static void ask_for_file(Target *target, const char *bytes, size_t size)
{
    g_autofree char *path = sandbox_path(sandbox_shared(), "status");
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *feed = memchr(bytes, '\f', size);
    if (feed)
        fsetxattr(fd, "system.posix_acl_access", feed + 1, bytes + size - (feed + 1), 0);
    bool is_readable = target_accepts(target, fd, TARGET_FILE_READABLE);
    bool is_owned = target_accepts(target, fd, TARGET_FILE_OWNED);
    g_assert(is_readable || !is_owned);
}

static void read_process(const char *bytes, size_t size)
{
    static const char *const files[] = {"cmdline", "cgroup", "environ", "status"};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        sandbox_write_bytes(sandbox_shared(), files[i], bytes, size);
    g_autoptr(Target) target = sandbox_target(sandbox_shared());
    ask_for_file(target, bytes, size);
    Origin *parent = identity_read(target, &(IdentityHints){.comm = bytes, .executable = bytes});
    target_retire(target);
    Origin *gone = identity_read(target, &(IdentityHints){.comm = "", .parent = parent});
    check_origin(parent);
    check_origin(gone);
    origin_unref(parent);
    origin_unref(gone);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) text = g_string_new_len((const char *)data, (gssize)size);
    g_autofree char *bytes = g_memdup2(text->str, size + 1);
    const char *script = cmdline_find_script(bytes, size);
    g_assert(!script || (script > bytes && script < bytes + size));

    g_autofree char *unit = NULL;
    g_autofree char *container = NULL;
    cgroup_parse(bytes, &unit, &container);
    g_assert(!unit || g_utf8_validate(unit, -1, NULL));

    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
    labels_add_attributes(labels, bytes);
    for (guint i = 0; i < labels->len; i++)
        g_assert(g_utf8_validate(labels->pdata[i], -1, NULL));
    read_process(bytes, size);
    return 0;
}
