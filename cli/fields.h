/* Fields of the daemon's JSON replies. One that is missing reads as NULL, 0 or false. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

static inline const char *field_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline json_int_t field_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline bool field_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}
