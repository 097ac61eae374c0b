/* How tags are spelt as pprof labels. */
#pragma once

#include "proto/profile.h"

#define PPROF_LABEL_PID "pid"
#define PPROF_LABEL_TID "tid"
/* Goes before a user's label whose key would be taken for a tag. */
#define PPROF_LABEL_ESCAPE "label:"

static const struct {
    const char *key;
    size_t offset;
} pprof_text_tags[] = {
    {"comm", offsetof(Tags, comm)},       {"thread", offsetof(Tags, thread)},
    {"program", offsetof(Tags, program)}, {"service", offsetof(Tags, service)},
    {"unit", offsetof(Tags, unit)},       {"container", offsetof(Tags, container)},
    {"host", offsetof(Tags, host)},
};

/* The field that this key stands for, or NULL. */
static inline const char **pprof_text_tag(Tags *tags, const char *key)
{
    for (size_t i = 0; i < G_N_ELEMENTS(pprof_text_tags); i++)
        if (g_str_equal(key, pprof_text_tags[i].key))
            return &G_STRUCT_MEMBER(const char *, tags, pprof_text_tags[i].offset);
    return NULL;
}
