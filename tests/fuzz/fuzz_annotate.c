/* The input is taken in turn for a source file, a table of mounts, and a report on machine code. */
#include "cli/annotate/assembly.h"
#include "cli/annotate/mounts.h"
#include "cli/annotate/print.h"
#include "proto/message.h"
#include "tests/fuzz/fuzz.h"

static void read_source(const uint8_t *data, size_t size)
{
    g_autoptr(SourceText) text = source_text_new(g_bytes_new(data, size), size % 2);
    for (uint32_t number = 0; number < 20; number++) {
        g_autofree char *line = source_text_line(text, number);
        g_assert(!line || g_utf8_validate(line, -1, NULL));
        g_assert(source_text_function_end(text, source_text_heading(text, number), number) >= number);
    }
}

static void read_report(const char *text)
{
    g_autoptr(json_t) report = json_loads(text, 0, NULL);
    g_autoptr(Disassembler) disassembler = report ? disassembler_new(NULL) : NULL;
    if (!disassembler)
        return;
    /* The input names no file of this machine. */
    const json_t *places = json_object_get(report, "places");
    for (size_t i = 0; i < json_array_size(places); i++)
        json_object_del(json_array_get(places, i), "file");
    const Query query = {.focus = "work"};
    g_autoptr(Profile) profile = profile_new();
    g_autoptr(Outline) outline = outline_new(profile, &query);
    g_autoptr(GArray) runners = g_array_new(false, false, sizeof(Runner));
    g_autoptr(Sources) sources = sources_new(runners, NULL);
    json_t *assembly = assembly_new(report, outline, sources, disassembler);
    json_object_set_new(assembly, "covers", json_string(""));
    g_autoptr(json_t) annotation = json_pack("{so}", "assembly", assembly);
    FILE *out = fopen("/dev/null", "we");
    annotation_print(annotation, false, out);
    fclose(out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    read_source(data, size);
    mounts_agree(text, "1 0 8:1 / / rw\n", "/srv/app.js");
    read_report(text ?: "");
    return 0;
}
