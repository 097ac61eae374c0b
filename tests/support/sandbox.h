/* A temporary folder in which a test builds its inputs, with the shell and the real compilers. */
#pragma once

#include <glib.h>

typedef struct {
    char *path;
} Sandbox;

Sandbox *sandbox_new(void);
/* Deletes the folder. */
void sandbox_free(Sandbox *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sandbox, sandbox_free)

char *sandbox_path(const Sandbox *sandbox, const char *name);
void sandbox_write(const Sandbox *sandbox, const char *name, const char *text);
/* Each runs a script in the folder, and fails the test if the script fails. */
void sandbox_run(const Sandbox *sandbox, const char *format, ...) G_GNUC_PRINTF(2, 3);
char *sandbox_output(const Sandbox *sandbox, const char *script);
