/* Turns the walker's notes into frames. */
#pragma once

#include "daemon/runtimes/hotspot/shelf.h"
#include "daemon/runtimes/hotspot/sites.h"
#include "daemon/runtimes/hotspot/stubs.h"

typedef struct {
    const Jvm *jvm;
    Stubs stubs;
    Sites sites;
    Shelf methods, nmethods;
} JavaNames;

void java_names_init(JavaNames *names, const Jvm *jvm);
void java_names_clear(JavaNames *names);

void java_names_push_stack(JavaNames *names, const Trace *trace, Namer *namer);
