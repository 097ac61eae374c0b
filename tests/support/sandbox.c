#include "tests/support/sandbox.h"

#include "tests/support/unit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

Sandbox *sandbox_new(void)
{
    Sandbox *sandbox = g_new(Sandbox, 1);
    sandbox->path = g_dir_make_tmp("profd-test-XXXXXX", NULL);
    assert_non_null(sandbox->path);
    return sandbox;
}

void sandbox_free(Sandbox *sandbox)
{
    sandbox_run(sandbox, "chmod -R u+rwX . && rm -r \"$PWD\"");
    g_free(sandbox->path);
    g_free(sandbox);
}

char *sandbox_path(const Sandbox *sandbox, const char *name)
{
    return g_build_filename(sandbox->path, name, NULL);
}

void sandbox_write(const Sandbox *sandbox, const char *name, const char *text)
{
    g_autofree char *path = sandbox_path(sandbox, name);
    assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0644, NULL));
}

char *sandbox_output(const Sandbox *sandbox, const char *script)
{
    const char *command[] = {"/bin/sh", "-ec", script, NULL};
    char *output = NULL;
    int status = -1;
    g_spawn_sync(sandbox->path, (char **)command, NULL, G_SPAWN_DEFAULT, NULL, NULL, &output, NULL, &status,
                 NULL);
    if (status != 0)
        fail_msg("%s: status %d", script, status);
    return output;
}

void sandbox_run(const Sandbox *sandbox, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *script = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_free(sandbox_output(sandbox, script));
}

static Sandbox *shared;

static void free_shared(void)
{
    sandbox_free(shared);
}

const Sandbox *sandbox_shared(void)
{
    if (!shared) {
        shared = g_new(Sandbox, 1);
        shared->path = g_mkdtemp(g_strdup("/dev/shm/profd-test-XXXXXX"));
        assert_non_null(shared->path);
        atexit(free_shared);
    }
    return shared;
}

void sandbox_write_bytes(const Sandbox *sandbox, const char *name, const void *bytes, size_t size)
{
    g_autofree char *path = sandbox_path(sandbox, name);
    unlink(path);
    g_assert_true(g_file_set_contents_full(path, bytes, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0644, NULL));
}

Target *sandbox_target(const Sandbox *sandbox)
{
    return target_new_in(getpid(), open(sandbox->path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}
