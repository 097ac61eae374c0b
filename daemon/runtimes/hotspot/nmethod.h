/* What a compiled method's debug information says about its code: which methods are running at a pc. */
#pragma once

#include "daemon/runtimes/hotspot/jvm.h"
#include "daemon/runtimes/hotspot/shelf.h"

/* A method at one of its bytecodes. Scope 0 is the compiled method itself, at its start. */
typedef struct {
    uint32_t caller; /* a lower index; 0 if the method is not inlined */
    uint16_t method; /* index in `methods` */
    uint16_t index;  /* of the bytecode; NMETHOD_AT_ENTRY before the first */
} NmethodScope;

#define NMETHOD_AT_ENTRY UINT16_MAX

/* A call's return address, or a safepoint. */
typedef struct {
    uint32_t offset; /* from the start of the nmethod */
    uint32_t scope : 24;
    uint32_t has_tail : 1; /* `tail` has been worked out */
    uint32_t tail : 7;     /* how much of the code after it closes a loop that holds it */
} NmethodPoint;

typedef struct {
    uint64_t address : 63;
    uint64_t checked : 1; /* the caller's to use; starts as 0 */
} NmethodMethod;

typedef struct {
    ShelfItem item; /* keyed by compile id */
    uint32_t body;  /* offset of the first instruction after the prologue */
    uint64_t address;
    const char *tier;
    uint32_t point_count;
    NmethodPoint *points; /* in order */
    const NmethodScope *scopes;
    NmethodMethod methods[];
} Nmethod;

/* NULL if that compilation is no longer at `address`. Free it with g_free. */
Nmethod *nmethod_read(const Jvm *jvm, uint64_t address, uint32_t compile_id);

/* While it is, none of its methods has been unloaded. */
bool nmethod_is_alive(const Jvm *jvm, const Nmethod *nmethod);

/* The innermost scope that holds both the point and the one before it. */
uint32_t nmethod_scope_before(const Nmethod *nmethod, const NmethodPoint *point);

/* The first point at or after `offset`; NULL in the prologue, and after the last. */
const NmethodPoint *nmethod_point_from(const Nmethod *nmethod, uint32_t offset);
/* The point that an interrupted instruction is charged to: that one, unless a loop leads back to the last. */
const NmethodPoint *nmethod_point_near(const Jvm *jvm, Nmethod *nmethod, uint32_t offset);
