/* What is known of one frame of a stack. Daemon, store, files and views all speak of frames in these terms.
 */
#pragma once

#include <stdint.h>

/* These numbers are stored: add to the end. */
typedef enum {
    FRAME_NATIVE, /* shown as its name */
    FRAME_KERNEL, /* name_[k] */
    FRAME_SCRIPT, /* name (file:start_line) */
    FRAME_METHOD, /* a script frame whose name says where it is, as pkg.Class.method does */
    FRAME_MARKER, /* no code: [truncated], [pruned], [unknown], [unregistered] */
} FrameKind;

typedef enum {
    FRAME_VM = 1 << 0,          /* interpreter machinery: its time is its caller's, unless --vm-frames */
    FRAME_GC = 1 << 1,          /* part of a garbage collector */
    FRAME_INLINED = 1 << 2,     /* runs in its caller's machine frame */
    FRAME_APPROXIMATE = 1 << 3, /* `line` is the nearest one that the runtime recorded */
} FrameFlag;

/* A function is (kind, name, file, start_line, module); the other fields say where in it, and how, it ran. */
typedef struct {
    const char *name;   /* valid UTF-8 like all four strings; the others may be NULL */
    const char *file;   /* source file */
    const char *module; /* base name of the binary, for native and kernel code */
    const char *tier;   /* "ignition", "turbofan", "c2", ... */
    uint32_t start_line;
    uint32_t line; /* the line being run; 0 if unknown */
    uint8_t kind;  /* FrameKind */
    uint8_t flags; /* FrameFlag */
} FrameInfo;

#define FRAME_NAME_TRUNCATED "[truncated]"
#define FRAME_NAME_UNKNOWN "[unknown]"
#define FRAME_NAME_UNREGISTERED "[unregistered]"
#define FRAME_NAME_PRUNED "[pruned]"
