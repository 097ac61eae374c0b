/* The shell of a self-contained HTML page: it loads nothing, and runs no script but its own. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Defines `name` as the text of files of cli/page/web, one after another. It is global, since
 * link-time optimisation may part it from its users. */
#define DOCUMENT_EMBED(name, files)                                                                          \
    __asm__(".pushsection .rodata\n"                                                                         \
            ".globl " #name "\n" #name ":\n"                                                                 \
            ".irp file," files "\n"                                                                          \
            ".incbin \"" WEB_DIR "/\\file\"\n"                                                               \
            ".endr\n"                                                                                        \
            ".byte 0\n"                                                                                      \
            ".popsection");                                                                                  \
    extern const char name[] __attribute__((visibility("hidden")))

typedef struct {
    const char *style;
    const char *body;
    /* Modules, each after those it imports. They become one, so their top-level names must differ. */
    const char *script;
} Document;

/* The script finds `data` as the text of the element with the id "data". */
void document_write(FILE *out, const Document *document, const json_t *data);
