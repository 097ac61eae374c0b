/* Symbols as people read them. */
#pragma once

/* C++ and Rust are demangled, without parameters or hash, and a compiler's clone of a function (.cold,
 * .isra.0, .part.0) takes that function's name. The caller frees the result. */
char *demangle(const char *symbol);
/* Only cuts off the clone's suffix, in place. */
void demangle_drop_clone_suffix(char *symbol);
