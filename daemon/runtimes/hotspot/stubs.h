/* The code that HotSpot writes for itself as it starts: the interpreter's codelets, and the stubs. */
#pragma once

#include "daemon/runtimes/hotspot/jvm.h"

typedef struct {
    uint64_t start, end;
    uint64_t name; /* address of a C string */
} Stub;

typedef struct {
    GArray *list;    /* of Stub, in order */
    uint64_t newest; /* the head of the JVM's list when it was last read */
} Stubs;

void stubs_init(Stubs *stubs);
void stubs_clear(Stubs *stubs);

/* Lists the codelets, and fills in the interpreter's part of the description. */
RuntimeState stubs_read_interpreter(Stubs *stubs, Jvm *jvm, GError **error);
/* Lists the stubs that are new since the last call, and returns whether there were any. */
bool stubs_update(Stubs *stubs, const Jvm *jvm);

const Stub *stubs_find(const Stubs *stubs, uint64_t pc);

/* The frame for a codelet, for a listed stub or, if `is_blob`, for a whole blob; NULL if it has no name. */
Frame *stubs_frame(const Jvm *jvm, uint64_t pc, uint64_t name, bool is_blob);
