#include "daemon/symbols/binary_private.h"

#include "daemon/process/files.h"

#include <sys/auxv.h>

/* What is kept of files that no process runs, for programs that are started again and again. */
#define MAX_IDLE_BINARIES 256
#define MAX_IDLE_INDEX_BYTES (3 << 20)
#define MAX_IDLE_FILE_BYTES (64 << 10)

/* An open file counts against the process that had it opened, and against that user unless it is root. */
#define MAX_BYTES_PER_PROCESS (32 << 20)
#define MAX_BYTES_PER_USER (128 << 20)
#define BYTES_PER_FILE 4096 /* beside its headers and its path */

#define MAX_NAMED_FUNCTIONS 32768
#define MAX_INDEX_BYTES (128 << 20)
#define VDSO_PATH "[vdso]"

struct BinaryCache {
    FrameTable *frames;
    GPtrArray *binaries; /* owns them all, superseded ones too */
    GHashTable *by_file; /* a binary's status, by device and inode -> the binary */
    GHashTable *bytes_by_pid, *bytes_by_user;
    Binary *vdso;
    uint32_t last_id;
    uint64_t trims;
};

static guint file_hash(gconstpointer status)
{
    return ((const struct stat *)status)->st_ino;
}

static gboolean file_equal(gconstpointer left, gconstpointer right)
{
    const struct stat *a = left, *b = right;
    return a->st_ino == b->st_ino && a->st_dev == b->st_dev;
}

BinaryCache *binary_cache_new(FrameTable *frames)
{
    BinaryCache *cache = g_new0(BinaryCache, 1);
    cache->frames = frames;
    cache->binaries = g_ptr_array_new_with_free_func((GDestroyNotify)binary_free);
    cache->by_file = g_hash_table_new(file_hash, file_equal);
    cache->bytes_by_pid = g_hash_table_new(NULL, NULL);
    cache->bytes_by_user = g_hash_table_new(NULL, NULL);
    return cache;
}

void binary_cache_free(BinaryCache *cache)
{
    if (!cache)
        return;
    g_hash_table_unref(cache->by_file);
    g_hash_table_unref(cache->bytes_by_pid);
    g_hash_table_unref(cache->bytes_by_user);
    g_ptr_array_unref(cache->binaries);
    binary_free(cache->vdso);
    g_free(cache);
}

static ssize_t file_bytes(const Binary *binary)
{
    const ElfFile *file = binary->file;
    return BYTES_PER_FILE + strlen(binary->path) + file->segment_count * sizeof *file->segments +
           file->section_count * sizeof *file->sections + file->section_names_size;
}

static size_t balance_of(GHashTable *accounts, uint32_t id)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(accounts, GUINT_TO_POINTER(id)));
}

static void book(GHashTable *accounts, uint32_t id, ssize_t bytes)
{
    size_t balance = balance_of(accounts, id) + bytes;
    if (balance)
        g_hash_table_insert(accounts, GUINT_TO_POINTER(id), GSIZE_TO_POINTER(balance));
    else
        g_hash_table_remove(accounts, GUINT_TO_POINTER(id));
}

static void charge(BinaryCache *cache, const Binary *binary, ssize_t bytes)
{
    book(cache->bytes_by_pid, binary->opener_pid, bytes);
    book(cache->bytes_by_user, binary->opener_user, bytes);
}

static Binary *note_opening(BinaryCache *cache, Binary *binary, Target *target)
{
    binary->opener_pid = target_pid(target);
    binary->opener_user = target_last_user(target);
    charge(cache, binary, file_bytes(binary));
    return binary;
}

bool binary_cache_has_room(BinaryCache *cache, Target *target)
{
    uid_t user = target_last_user(target);
    return balance_of(cache->bytes_by_pid, target_pid(target)) < MAX_BYTES_PER_PROCESS &&
           (user == 0 || balance_of(cache->bytes_by_user, user) < MAX_BYTES_PER_USER);
}

/* Every 64-bit process has the same vDSO as the daemon. Its section headers come last. */
static Binary *find_vdso(BinaryCache *cache, const MappedFile *file)
{
    const Elf64_Ehdr *image =
        (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR); // NOLINT(performance-no-int-to-ptr)
    if (!image || file->start <= UINT32_MAX)
        return NULL;
    if (!cache->vdso) {
        ElfFile *copy = elf_file_from_bytes(image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr));
        cache->vdso = copy ? binary_new(cache->frames, copy, VDSO_PATH, ++cache->last_id) : NULL;
    }
    return cache->vdso;
}

/* While we hold a file open, its inode's number cannot pass to another. Where a mapping's device is not
 * the one that stat reports (btrfs, overlayfs), the number is not unique, and nothing is found here. */
static Binary *find_open(BinaryCache *cache, const MappedFile *file)
{
    struct stat now = {.st_dev = file->device, .st_ino = file->inode};
    Binary *known = g_hash_table_lookup(cache->by_file, &now);
    if (!known || known->file->fd < 0 || fstat(known->file->fd, &now) < 0)
        return NULL;
    return file_is_unchanged(&known->status, &now) ? known : NULL;
}

/* Containers of one image see one file through a mount each. Each binary keeps its own descriptor, so that a
 * mount goes with its container, but all that is learned by id is shared. Only root can fake root's files. */
static const Binary *find_twin(const BinaryCache *cache, const struct stat *status, const ElfFile *file)
{
    for (guint i = 0; status->st_uid == 0 && i < cache->binaries->len; i++) {
        const Binary *other = cache->binaries->pdata[i];
        if (other->status.st_ino == status->st_ino && other->status.st_uid == 0 && !other->overwritten &&
            file_is_unchanged(&other->status, status) && elf_file_same_layout(other->file, file))
            return other;
    }
    return NULL;
}

static Binary *add_binary(BinaryCache *cache, ElfFile *file, const struct stat *status, const char *path)
{
    const Binary *twin = find_twin(cache, status, file);
    Binary *binary = binary_new(cache->frames, file, path, twin ? twin->id : ++cache->last_id);
    if (twin) {
        symtab_share_index(binary->symbols, twin->symbols);
        symtab_share_index(binary->exports, twin->exports);
    }
    g_ptr_array_add(cache->binaries, binary);
    g_hash_table_replace(cache->by_file, &binary->status, binary);
    return binary;
}

static Binary *open_file(BinaryCache *cache, Target *target, const MappedFile *file)
{
    AUTO_CLOSE int fd = target_open_mapped(target, file, NULL);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    Binary *known = g_hash_table_lookup(cache->by_file, &status);
    bool is_unchanged = known && !known->overwritten && file_is_unchanged(&known->status, &status);
    if (is_unchanged && known->file->fd >= 0)
        return known;
    /* Only a build ID can show that the changed times came with no change of code. */
    if (known && known->build_id && binary_is_intact(known))
        return known;

    if (!binary_cache_has_room(cache, target))
        return NULL;
    if (is_unchanged) {
        known->file->fd = g_steal_fd(&fd);
        return note_opening(cache, known, target);
    }
    ElfFile *elf = elf_file_new(g_steal_fd(&fd));
    return elf ? note_opening(cache, add_binary(cache, elf, &status, file->path), target) : NULL;
}

Binary *binary_cache_open(BinaryCache *cache, Target *target, const MappedFile *file)
{
    bool is_vdso = g_str_equal(file->path, VDSO_PATH);
    Binary *binary = is_vdso ? find_vdso(cache, file) : find_open(cache, file);
    if (!binary && !is_vdso)
        binary = open_file(cache, target, file);
    if (!binary)
        return NULL;
    binary->last_used = cache->trims;
    return binary_ref(binary);
}

static int latest_first(gconstpointer left, gconstpointer right)
{
    const Binary *a = *(Binary *const *)left, *b = *(Binary *const *)right;
    return (a->last_used < b->last_used) - (a->last_used > b->last_used);
}

/* The largest go first, so that a monstrous file costs only its own names. */
static void bound_indexes(BinaryCache *cache)
{
    for (;;) {
        size_t total = 0;
        Binary *largest = NULL;
        for (guint i = 0; i < cache->binaries->len; i++) {
            Binary *binary = cache->binaries->pdata[i];
            total += binary_index_bytes(binary);
            if (!largest || binary_index_bytes(binary) > binary_index_bytes(largest))
                largest = binary;
        }
        if (!largest || total <= MAX_INDEX_BYTES)
            return;
        symtab_give_up_index(largest->symbols);
        symtab_give_up_index(largest->exports);
    }
}

static void bound_names(BinaryCache *cache)
{
    size_t kept = 0;
    for (guint i = 0; i < cache->binaries->len; i++) {
        Binary *binary = cache->binaries->pdata[i];
        if (kept + binary->named.count > MAX_NAMED_FUNCTIONS)
            binary_forget_names(binary);
        kept += binary->named.count;
    }
}

void binary_cache_forget_names(BinaryCache *cache)
{
    for (guint i = 0; i < cache->binaries->len; i++)
        binary_forget_names(cache->binaries->pdata[i]);
}

static bool is_deleted(const Binary *binary)
{
    struct stat now;
    return binary->file->fd >= 0 && fstat(binary->file->fd, &now) == 0 && now.st_nlink == 0;
}

void binary_cache_trim(BinaryCache *cache)
{
    size_t idle_count = 0, idle_bytes = 0;
    g_ptr_array_sort(cache->binaries, latest_first);
    for (guint i = 0; i < cache->binaries->len; i++) {
        Binary *binary = cache->binaries->pdata[i];
        if (binary->references)
            binary->last_used = cache->trims;
        /* A program that is run over and over stays open, and is found even if it exits before we look. */
        if (binary->last_used == cache->trims)
            continue;
        bool is_worth_keeping = !is_deleted(binary) && file_bytes(binary) <= MAX_IDLE_FILE_BYTES;
        if (binary->file->fd >= 0)
            charge(cache, binary, -file_bytes(binary));
        binary_close(binary);
        bool is_current = g_hash_table_lookup(cache->by_file, &binary->status) == binary;
        size_t bytes = binary_index_bytes(binary);
        if (is_current && is_worth_keeping && idle_count < MAX_IDLE_BINARIES &&
            idle_bytes + bytes <= MAX_IDLE_INDEX_BYTES) {
            idle_count++;
            idle_bytes += bytes;
            continue;
        }
        if (is_current)
            g_hash_table_remove(cache->by_file, &binary->status);
        g_ptr_array_remove_index(cache->binaries, i--);
    }
    bound_indexes(cache);
    bound_names(cache);
    cache->trims++;
}
