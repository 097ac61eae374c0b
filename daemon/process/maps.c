#include "daemon/process/maps.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* A process gets a part of what is left of the pool, so the greedy run short long before the modest do. */
#define POOL_BYTES (128 << 20)
#define PARTS_FOR_GROWTH 32
#define PARTS_FOR_FORK 512
#define SURE_BYTES_FOR_GROWTH (32 << 10)
#define SURE_BYTES_FOR_FORK (4 << 10)

static size_t part_of_pool(const Maps *maps, size_t parts)
{
    return (POOL_BYTES - MIN(maps->pool ? *maps->pool : 0, POOL_BYTES)) / parts;
}

static bool is_full(const Maps *maps)
{
    return maps->mappings->len >= MAPS_LIMIT ||
           maps->bytes >= MAX(part_of_pool(maps, PARTS_FOR_GROWTH), SURE_BYTES_FOR_GROWTH);
}

static void charge(Maps *maps, ssize_t bytes)
{
    maps->bytes += bytes;
    if (maps->pool)
        *maps->pool += bytes;
}

static ssize_t mapping_bytes(const Mapping *mapping)
{
    return sizeof *mapping + g_ref_string_length((char *)mapping->file.path);
}

static void insert(Maps *maps, guint index, Mapping mapping)
{
    charge(maps, mapping_bytes(&mapping));
    g_array_insert_val(maps->mappings, index, mapping);
}

static void mapping_clear(gpointer data)
{
    Mapping *mapping = data;
    g_ref_string_release((char *)mapping->file.path);
    if (mapping->binary)
        binary_unref(mapping->binary);
}

static Mapping mapping_copy(const Mapping *mapping)
{
    g_ref_string_acquire((char *)mapping->file.path);
    if (mapping->binary)
        binary_ref(mapping->binary);
    return *mapping;
}

void maps_init(Maps *maps)
{
    *maps = (Maps){.mappings = g_array_new(FALSE, FALSE, sizeof(Mapping))};
    g_array_set_clear_func(maps->mappings, mapping_clear);
}

void maps_clear(Maps *maps)
{
    charge(maps, -(ssize_t)maps->bytes);
    g_clear_pointer(&maps->mappings, g_array_unref);
}

bool maps_copy(Maps *maps, const Maps *source)
{
    if (source->bytes > MAX(part_of_pool(maps, PARTS_FOR_FORK), SURE_BYTES_FOR_FORK))
        return false;
    for (guint i = 0; i < source->mappings->len; i++) {
        Mapping copy = mapping_copy(maps_at(source, i));
        copy.valid_from = 0;
        g_array_append_val(maps->mappings, copy);
    }
    charge(maps, (ssize_t)source->bytes);
    return true;
}

/* The index of the first mapping that ends above `address`. */
static guint first_ending_after(const Maps *maps, uint64_t address)
{
    guint low = 0, high = maps->mappings->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (maps_at(maps, middle)->file.end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static Mapping *holding(const Maps *maps, guint index, uint64_t address)
{
    Mapping *mapping = index < maps->mappings->len ? maps_at(maps, index) : NULL;
    return mapping && mapping->file.start <= address && address < mapping->file.end ? mapping : NULL;
}

Mapping *maps_search(Maps *maps, uint64_t address)
{
    Mapping *mapping = holding(maps, first_ending_after(maps, address), address);
    if (mapping) {
        memmove(maps->recent + 1, maps->recent, sizeof maps->recent - sizeof *maps->recent);
        maps->recent[0] = mapping;
    }
    return mapping;
}

static void cut_front(Mapping *mapping, uint64_t start)
{
    mapping->file.offset += start - mapping->file.start;
    mapping->file.start = start;
}

/* Empties [start, end), and returns the index at which a mapping of that range belongs. At the limit no
 * mapping is split in two: its front is forgotten. */
static guint make_room(Maps *maps, uint64_t start, uint64_t end)
{
    guint index = first_ending_after(maps, start);
    if (holding(maps, index, start) && maps_at(maps, index)->file.start < start && !is_full(maps)) {
        Mapping front = mapping_copy(maps_at(maps, index));
        front.file.end = start;
        cut_front(maps_at(maps, index), start);
        insert(maps, index++, front);
    }
    guint after = first_ending_after(maps, end);
    if (holding(maps, after, end))
        cut_front(maps_at(maps, after), end);
    for (guint i = index; i < after; i++)
        charge(maps, -mapping_bytes(maps_at(maps, i)));
    g_array_remove_range(maps->mappings, index, after - index);
    return index;
}

static bool is_anonymous(const MappedFile *file)
{
    return file->inode == 0 && strcmp(file->path, "[vdso]") != 0;
}

static bool is_known(Maps *maps, const MappedFile *file)
{
    const Mapping *old = maps_find(maps, file->start);
    if (!old || old->file.end < file->end)
        return false;
    if (is_anonymous(file))
        return is_anonymous(&old->file);
    /* A file that is not held open may have gone, and left its inode number to another. */
    return old->file.inode == file->inode && old->file.device == file->device &&
           old->file.start - old->file.offset == file->start - file->offset && old->kind == MAPPING_GENERATED;
}

Mapping *maps_add(Maps *maps, const MappedFile *file)
{
    if (file->start >= file->end || is_known(maps, file))
        return NULL;
    memset(maps->recent, 0, sizeof maps->recent);
    guint index = make_room(maps, file->start, file->end);
    if (is_full(maps))
        return NULL;
    Mapping *previous = index > 0 ? maps_at(maps, index - 1) : NULL;
    if (previous && is_anonymous(file) && is_anonymous(&previous->file) &&
        previous->file.end == file->start) {
        previous->file.end = file->end;
        maps->needs_changed |= previous->needed;
        return previous;
    }
    Mapping mapping = {.file = *file, .kind = is_anonymous(file) ? MAPPING_GENERATED : MAPPING_UNOPENED};
    mapping.file.path = g_ref_string_new_intern(file->path);
    insert(maps, index, mapping);
    return maps_at(maps, index);
}

void maps_parse(char *text, void (*visit)(void *context, const MappedFile *file), void *context)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *permissions = strchr(line, ' ');
        if (!permissions || strnlen(permissions, 4) < 4 || permissions[3] != 'x')
            continue;
        MappedFile file = {0};
        unsigned major = 0, minor = 0;
        int path = 0;
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n", &file.start,
                   &file.end, &file.offset, &major, &minor, &file.inode, &path) != 6)
            continue;
        file.device = makedev(major, minor);
        file.path = line + path;
        visit(context, &file);
    }
}

/* JITs that map their code twice keep it in shared memory, which has an inode and a name. */
static bool is_shared_memory(const char *path)
{
    return g_str_has_prefix(path, "/memfd:") || g_str_has_prefix(path, "/dev/") ||
           g_str_has_prefix(path, "/SYSV");
}

void mapping_open(Mapping *mapping, BinaryCache *binaries, Target *target)
{
    const MappedFile *file = &mapping->file;
    mapping->binary = binary_cache_open(binaries, target, file);
    if (mapping->binary && !binary_bias(mapping->binary, file, &mapping->bias))
        binary_unref(g_steal_pointer(&mapping->binary));
    if (mapping->binary) {
        mapping->kind = MAPPING_BINARY;
        return;
    }
    int fd = binary_cache_has_room(binaries, target) ? target_open_mapped(target, file, NULL) : -1;
    mapping->kind = fd >= 0 || is_shared_memory(file->path) ? MAPPING_GENERATED : MAPPING_GONE;
    if (fd >= 0)
        close(fd);
}
