/* One ELF symbol table. It stays in its file: memory holds eight bytes for each function, and only once an
 * address has been looked up. */
#pragma once

#include "daemon/symbols/elf_file.h"

#define SYMBOL_NAME_SIZE 2048 /* longer names are cut */

typedef struct {
    Elf64_Sym entry;
    char name[SYMBOL_NAME_SIZE]; /* mangled, without a version */
} Symbol;

typedef struct Symtab Symtab;

/* Each is NULL if the file has no such table. `file` must outlive the result. */
Symtab *symtab_new_static(const ElfFile *file);
Symtab *symtab_new_dynamic(const ElfFile *file);
void symtab_free(Symtab *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Symtab, symtab_free)

bool symtab_get(const Symtab *table, uint64_t index, Symbol *symbol);
/* A defined symbol, through the hash table of a dynamic table. */
bool symtab_find_name(const Symtab *table, const char *name, Symbol *symbol);
/* The innermost function that covers `address`, under the best known of its names. */
bool symtab_find_function(Symtab *table, uint64_t address, Symbol *symbol);

/* The last start of a function at or below `address`, or 0. It reads nothing once the index is built. */
uint64_t symtab_last_start(Symtab *table, uint64_t address);

typedef void (*SymtabVisitor)(void *context, const Symbol *symbol);
/* Visits the defined symbols whose names have one of the prefixes, a NULL-terminated list. */
void symtab_visit(const Symtab *table, const char *const *prefixes, SymtabVisitor visit, void *context);

/* These three accept NULL. */
size_t symtab_index_bytes(const Symtab *table);
/* For a new table whose file has the same contents as `twin`'s: one index will serve both. */
void symtab_share_index(Symtab *table, const Symtab *twin);
/* From now on, no function is found. */
void symtab_give_up_index(Symtab *table);
