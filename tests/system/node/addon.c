/* A Node-API addon without frame pointers, that calls back into JavaScript from inside libc's qsort. */
#include <stddef.h>
#include <stdlib.h>

typedef void *Handle;
int napi_get_cb_info(Handle env, Handle info, size_t *count, Handle *arguments, Handle *self, void **data);
int napi_call_function(Handle env, Handle self, Handle function, size_t count, Handle *arguments,
                       Handle *result);
int napi_create_function(Handle env, const char *name, size_t length, Handle (*function)(Handle, Handle),
                         void *data, Handle *result);
Handle napi_register_module_v1(Handle env, Handle exports);

static Handle environment, receiver, callback;

static int compare_in_addon(const void *left, const void *right)
{
    Handle result;
    napi_call_function(environment, receiver, callback, 0, NULL, &result);
    return *(const int *)left - *(const int *)right;
}

static Handle sort_in_addon(Handle env, Handle info)
{
    size_t count = 1;
    int numbers[] = {5, 3, 8, 1, 9, 2};
    environment = env;
    napi_get_cb_info(env, info, &count, &callback, &receiver, NULL);
    qsort(numbers, sizeof numbers / sizeof *numbers, sizeof *numbers, compare_in_addon);
    return NULL;
}

Handle napi_register_module_v1(Handle env, Handle exports)
{
    napi_create_function(env, "sort", 4, sort_in_addon, NULL, &exports);
    return exports;
}
