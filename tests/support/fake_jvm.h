/* A JVM made of bytes. Its one thread runs App.main in the interpreter, which has called a compiled
 * App.outer, which is in a call that the inlined lib.Text.inner makes. */
#pragma once

#include "daemon/runtimes/hotspot/names.h"
#include "tests/support/fake_memory.h"

#define FAKE_JVM_BASE 0x10000
#define FAKE_JVM_SIZE 0x1000

typedef struct {
    uint8_t bytes[FAKE_JVM_SIZE];
    FakeMemory memory;
    Jvm jvm;
    JavaNames names;
    struct walk walk; /* `top` and `at` say where a sample starts */
    uint64_t next_free;

    uint64_t main, outer, inner; /* Methods */
    uint64_t nmethod, scopes;
} FakeJvm;

/* `modern` picks the forms of JDK 25 over those of 17. */
FakeJvm *fake_jvm_new(bool modern);
void fake_jvm_free(FakeJvm *fake);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FakeJvm, fake_jvm_free)

void fake_jvm_put(FakeJvm *fake, uint64_t address, uint64_t value, size_t size);
/* Writes a method at `address`. Its bytecodes 0, 4 and 8 start `line`, the next, and the one 300 further. */
void fake_jvm_define(FakeJvm *fake, uint64_t address, const char *class, const char *name, unsigned line);
void fake_jvm_count_unloading(FakeJvm *fake);
/* Frees the nmethod, and compiles its methods again in the same place. */
void fake_jvm_recompile(FakeJvm *fake);

/* Walks the stack as the kernel would. Returns whether it reached the native code that called Java. */
bool fake_jvm_sample(FakeJvm *fake);
/* Names the last sample, root first: "App.main:11;App.outer:21". */
char *fake_jvm_name(FakeJvm *fake);
