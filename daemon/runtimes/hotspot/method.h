/* A Java method's name, source file and lines, copied out of the JVM. */
#pragma once

#include "daemon/runtimes/hotspot/jvm.h"
#include "daemon/runtimes/hotspot/shelf.h"

typedef struct {
    uint16_t index; /* of the line's first bytecode */
    uint16_t line;
} JavaLine;

typedef struct {
    ShelfItem item;    /* keyed by the Method's address */
    char *name, *file; /* interned GRefStrings; `file` may be NULL */
    uint64_t constant; /* its ConstMethod, which the bytecodes follow */
    uint32_t epoch;    /* in which it is known to have been at that address */
    uint16_t code_size;
    uint16_t start_line;
    uint16_t line_count;
    bool is_glue; /* generated to link a lambda or a method handle */
    JavaLine lines[];
} JavaMethod;

#define JAVA_NO_BYTECODE UINT32_MAX

/* What is at `address` now; NULL if that is no method. */
JavaMethod *java_method_read(const Jvm *jvm, uint64_t address);
void java_method_free(void *method);

/* False if the process shows that another method has taken its place. */
bool java_method_is_in_place(const Jvm *jvm, const JavaMethod *method);
/* The index of the bytecode at `pointer`, or JAVA_NO_BYTECODE. */
uint32_t java_method_index(const Jvm *jvm, const JavaMethod *method, uint64_t pointer);
/* `flags` are FrameFlags. */
Frame *java_method_frame(const Jvm *jvm, const JavaMethod *method, uint32_t index, const char *tier,
                         unsigned flags);

/* Rewrites a class's internal name as users know it, without what differs from run to run. Returns whether
 * the class is glue. */
bool java_class_name_tidy(GString *name);
/* Rewrites the JVM's pairs of encoded surrogates as UTF-8. */
void java_text_to_utf8(GString *text);
