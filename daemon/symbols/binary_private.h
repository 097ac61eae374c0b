/* What the files of this folder know of a Binary. */
#pragma once

#include "daemon/symbols/binary.h"
#include "daemon/symbols/symtab.h"
#include "proto/intern.h"

#include <sys/stat.h>

struct Binary {
    Memory memory; /* first, so that its reader finds the rest */
    FrameTable *frames;
    uint32_t id;
    uint32_t references;
    uint64_t last_used; /* the cache's count of trims when it was last referenced */
    pid_t opener_pid;   /* whom the cache charges while the file is open */
    uid_t opener_user;
    char *path, *name;
    char *build_id;
    struct stat status; /* when its contents were last known to be these */
    bool overwritten;   /* its file now holds something else, and is no longer read */
    GData *data;

    ElfFile *file;
    Symtab *exports;
    /* The fullest table to be had, from the file itself or from `companion`. */
    Symtab *symbols;
    ElfFile *companion; /* a separate debug file, or unpacked MiniDebugInfo */
    enum {
        SEARCH_DUE,
        SEARCH_PARTIAL,
        SEARCH_DONE
    } search;
    InternTable named; /* the functions that have been looked up, while the file is open */

    /* source_lines.c's. It refers to the open files, and goes when they are closed. */
    void *source;
    GDestroyNotify source_free;
};

/* Takes over `file`. */
Binary *binary_new(FrameTable *frames, ElfFile *file, const char *path, uint32_t id);
void binary_free(Binary *binary);

/* Whether the open file still holds what it held. */
bool binary_is_intact(Binary *binary);
/* Lets go of every descriptor. */
void binary_close(Binary *binary);
/* Empties `named`. */
void binary_forget_names(Binary *binary);
size_t binary_index_bytes(const Binary *binary);

/* Whether nothing has happened to a file between two looks at it. */
bool file_is_unchanged(const struct stat *before, const struct stat *now);
