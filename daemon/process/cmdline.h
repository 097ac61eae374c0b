/* Finds the script, jar, class or module in an interpreter's command line. Any other argument may be a
 * secret, so in doubt the answer is none. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Is this the path of a program whose command line names a script? */
bool cmdline_has_script(const char *executable);

/* `cmdline` is `size` bytes of NUL-terminated words, and a NUL. Returns a pointer into it, or NULL. */
const char *cmdline_find_script(const char *cmdline, size_t size);
