#include "cli/page/document.h"

#include <glib.h>

#define SHA256_SIZE 32

/* In JSON a "<" can only be inside a string. Without any, no name can end the element or open a comment. */
static int write_data(const char *text, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '<')
            fputs("\\u003c", out);
        else
            fputc_unlocked(text[i], out);
    }
    return 0;
}

static char *join_modules(const char *modules)
{
    g_autoptr(GRegex) imports = g_regex_new("^import [^;]*;\n", G_REGEX_MULTILINE, 0, NULL);
    return g_regex_replace_literal(imports, modules, -1, 0, "", 0, NULL);
}

static char *hash_script(const char *script)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[SHA256_SIZE];
    gsize size = sizeof digest;
    g_checksum_update(checksum, (const guchar *)script, -1);
    g_checksum_get_digest(checksum, digest, &size);
    return g_base64_encode(digest, size);
}

void document_write(FILE *out, const Document *document, const json_t *data)
{
    g_autofree char *script = join_modules(document->script);
    g_autofree char *hash = hash_script(script);
    fprintf(out,
            "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" "
            "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-%s'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<title>profd</title>\n<style>\n%s</style>\n</head>\n<body>\n%s"
            "<script type=\"application/json\" id=\"data\">",
            hash, document->style, document->body);
    json_dump_callback(data, write_data, out, JSON_COMPACT | JSON_REAL_PRECISION(15));
    fprintf(out, "</script>\n<script type=\"module\">%s</script>\n</body>\n</html>\n", script);
}
