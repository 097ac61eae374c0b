/* Reads JSON from a stream, one value at a time, so that what is skipped is never held in memory. A source
 * map can be tens of megabytes, mostly copies of its sources. An error sets `failed` for good. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define JSON_SCAN_END (-1)

typedef struct {
    FILE *file;
    uint64_t left; /* bytes that may still be read */
    bool failed;
} JsonScan;

/* The next byte that is not white space, which stays unread. */
int json_scan_peek(JsonScan *scan);
/* Reads that byte, which must be `expected`. */
bool json_scan_expect(JsonScan *scan, char expected);
/* Inside an array or object: is there another member? Reads the comma before it, or else `close`. */
bool json_scan_more(JsonScan *scan, char close);
/* Inside a string: the next byte, or an escape's UTF-16 unit with `escaped` set; then JSON_SCAN_END. */
int json_scan_char(JsonScan *scan, bool *escaped);
/* Reads a string, of which it keeps `limit` bytes. Skips any other value, and leaves `text` empty. */
void json_scan_string(JsonScan *scan, GString *text, size_t limit);
/* Reads a member's name and its colon. */
void json_scan_key(JsonScan *scan, GString *key);
uint32_t json_scan_uint(JsonScan *scan);
void json_scan_skip(JsonScan *scan);
