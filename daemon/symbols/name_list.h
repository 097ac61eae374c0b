/* Names in address order, packed to about 16 bytes each. For kallsyms, which cannot be read piecemeal. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define NAME_LIST_MAX_NAME 255 /* longer names are cut */

typedef struct {
    uint64_t address;
    char name[NAME_LIST_MAX_NAME + 1];
} ListedName;

typedef struct NameList NameList;

NameList *name_list_new(void);
void name_list_free(NameList *list);

/* Ignored unless `address` is above the last one. */
void name_list_append(NameList *list, uint64_t address, const char *name);
/* The last name at or below `address`. */
bool name_list_find(const NameList *list, uint64_t address, ListedName *found);
