/* What the entries of DWARF's tree say about a function. The caller frees each result. */
#pragma once

#include <elfutils/libdw.h>

/* As its symbol would read if it had one; NULL if it has no name. */
char *die_function_name(Dwarf_Die *function);
/* The file that an attribute such as DW_AT_decl_file names, or NULL. */
char *die_file(Dwarf_Die *die, unsigned attribute);
/* A name from the unit's line table, made absolute if the unit says where it was compiled. */
char *die_full_path(Dwarf_Die *unit, const char *name);
/* 0 if it is absent. */
Dwarf_Word die_number(Dwarf_Die *die, unsigned attribute);
