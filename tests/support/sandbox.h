/* A temporary folder in which a test builds its inputs, with the shell and the real compilers. */
#pragma once

#include "daemon/process/target.h"

typedef struct {
    char *path;
} Sandbox;

Sandbox *sandbox_new(void);
/* Deletes the folder. */
void sandbox_free(Sandbox *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sandbox, sandbox_free)

/* For a fuzz target: the same one at each call, in memory, deleted when the program ends. */
const Sandbox *sandbox_shared(void);

char *sandbox_path(const Sandbox *sandbox, const char *name);
void sandbox_write(const Sandbox *sandbox, const char *name, const char *text);
/* A new file in place of the old, without waiting for the disk. */
void sandbox_write_bytes(const Sandbox *sandbox, const char *name, const void *bytes, size_t size);
/* A process whose /proc folder is the sandbox. */
Target *sandbox_target(const Sandbox *sandbox);
/* Each runs a script in the folder, and fails the test if the script fails. */
void sandbox_run(const Sandbox *sandbox, const char *format, ...) G_GNUC_PRINTF(2, 3);
char *sandbox_output(const Sandbox *sandbox, const char *script);
