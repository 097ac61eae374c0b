/* A whole Node process in one buffer: its program, which is also a sound ELF file, then an Isolate with its
 * table of builtins, then a FakeV8's heap with code, deoptimisation exits and allocation sites. */
#pragma once

#include "tests/support/fake_v8.h"

#define FAKE_NODE_PROGRAM_BYTES 65536
#define FAKE_NODE_ISOLATE_BYTES 32768
#define FAKE_NODE_BASE (FAKE_V8_BASE - FAKE_NODE_ISOLATE_BYTES - FAKE_NODE_PROGRAM_BYTES)
#define FAKE_NODE_VERSIONS 5

/* The stretches that hold something. */
typedef enum {
    FAKE_NODE_HEADERS,
    FAKE_NODE_CONSTANTS,
    FAKE_NODE_METADATA,
    FAKE_NODE_ISOLATE,
    FAKE_NODE_HEAP_FIELDS,
    FAKE_NODE_OBJECTS,
    FAKE_NODE_PARTS
} FakeNodePart;

typedef struct {
    uint64_t bias, heap;
    Extent parts[FAKE_NODE_PARTS];
    V8Clues clues;     /* of the function that `codes` were compiled from */
    uint64_t codes[4]; /* Sparkplug's, Turbofan's, Maglev's, and the builtins */
    uint64_t sites[2];
    uint8_t bytes[FAKE_NODE_PROGRAM_BYTES + FAKE_NODE_ISOLATE_BYTES + FAKE_V8_BYTES];
} FakeNode;

/* Versions count from 0, which is Node 18. */
void fake_node_build(FakeNode *node, unsigned version, bool is_relocated);
