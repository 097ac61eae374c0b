#include "daemon/symbols/debug_file.h"

#include "daemon/process/files.h"

#include <fcntl.h>
#include <lzma.h>

#define DEBUG_ROOT "/usr/lib/debug"
#define MAX_LINK_BYTES 512
#define MAX_CHECKSUMMED_BYTES (256 << 20)
#define MAX_PACKED_BYTES (4 << 20)
#define MAX_UNPACKED_BYTES (32 << 20)
#define MAX_DECODER_BYTES (80 << 20) /* what xz -9 asks for, though it touches only what it writes */
#define CHUNK_BYTES (64 << 10)

static bool has_build_id(const ElfFile *file, const char *id)
{
    g_autofree char *found = elf_file_build_id(file);
    return g_strcmp0(found, id) == 0;
}

static bool has_checksum(const ElfFile *file, uint32_t wanted)
{
    if (file->size > MAX_CHECKSUMMED_BYTES)
        return false;
    g_autofree uint8_t *chunk = g_malloc(CHUNK_BYTES);
    uint32_t checksum = 0;
    for (uint64_t offset = 0; offset < file->size; offset += CHUNK_BYTES) {
        size_t size = MIN(file->size - offset, CHUNK_BYTES);
        if (!elf_file_read(file, offset, chunk, size))
            return false;
        checksum = lzma_crc32(chunk, size, checksum);
    }
    return checksum == wanted;
}

/* What it says is shared by every process that runs the binary, and decides where their probes go. Anybody
 * can copy a build ID, so it must come from somebody who could have changed the binary itself. */
static bool may_speak_for(const ElfFile *file, const ElfFile *binary)
{
    struct stat status;
    return fstat(binary->fd, &status) == 0 &&
           credentials_trust(&(Credentials){.uid = status.st_uid}, file->fd);
}

/* The build ID decides if there is one: it spares reading the whole file. */
static ElfFile *keep_if_matching(const ElfFile *binary, int fd, const char *id, uint32_t checksum)
{
    g_autoptr(ElfFile) file = elf_file_new(fd);
    if (!file || !may_speak_for(file, binary))
        return NULL;
    return (id ? has_build_id(file, id) : has_checksum(file, checksum)) ? g_steal_pointer(&file) : NULL;
}

static ElfFile *open_matching(const ElfFile *binary, Target *target, const char *path, const char *id,
                              uint32_t checksum)
{
    return keep_if_matching(binary, target_open(target, path, TARGET_FILE_READABLE, NULL), id, checksum);
}

/* The section holds a file name, padding to four bytes, and the CRC-32 of that file. */
static ElfFile *find_by_link(const ElfFile *binary, const char *path, Target *target, const char *id)
{
    size_t size;
    g_autofree void *bytes = elf_file_load_section(binary, ".gnu_debuglink", MAX_LINK_BYTES, &size);
    Cursor link = cursor_over(bytes, size);
    const char *name = cursor_string(&link);
    cursor_take(&link, -link.position % sizeof(uint32_t));
    uint32_t checksum = cursor_uint(&link, sizeof checksum);
    if (link.failed || strchr(name, '/'))
        return NULL;

    static const struct {
        const char *before, *after;
    } places[] = {{"/", ""}, {"/", ".debug"}, {DEBUG_ROOT, ""}};
    g_autofree char *folder = g_path_get_dirname(path);
    ElfFile *file = NULL;
    for (size_t i = 0; !file && i < G_N_ELEMENTS(places); i++) {
        g_autofree char *candidate = g_build_filename(places[i].before, folder, places[i].after, name, NULL);
        file = open_matching(binary, target, candidate, id, checksum);
    }
    return file;
}

static int open_if_public(const char *path)
{
    AUTO_CLOSE int found = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    return found >= 0 && fstat(found, &status) == 0 && status.st_mode & S_IROTH ? descriptor_reopen(found)
                                                                                : -1;
}

/* A container's debug files may be installed on the host instead. */
static ElfFile *find_by_id(const ElfFile *binary, Target *target, const char *id)
{
    g_autofree char *path = g_strdup_printf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2);
    ElfFile *file = open_matching(binary, target, path, id, 0);
    return file ? file : keep_if_matching(binary, open_if_public(path), id, 0);
}

ElfFile *debug_file_find(const ElfFile *binary, const char *path, Target *target)
{
    g_autofree char *id = elf_file_build_id(binary);
    ElfFile *file = id ? find_by_id(binary, target, id) : NULL;
    return file ? file : find_by_link(binary, path, target, id);
}

/* The section holds a path and a build ID. */
ElfFile *debug_file_find_shared(const ElfFile *file, Target *target)
{
    size_t size;
    g_autofree void *bytes = elf_file_load_section(file, ".gnu_debugaltlink", MAX_LINK_BYTES, &size);
    Cursor link = cursor_over(bytes, size);
    const char *path = cursor_string(&link);
    g_autofree char *id = elf_format_build_id(link);
    ElfFile *shared = id ? open_matching(file, target, path, id, 0) : NULL;
    return shared || !id ? shared : find_by_id(file, target, id);
}

ElfFile *debug_file_unpack(const ElfFile *binary)
{
    size_t packed_size;
    g_autofree uint8_t *packed =
        elf_file_load_section(binary, ".gnu_debugdata", MAX_PACKED_BYTES, &packed_size);
    if (!packed)
        return NULL;
    /* Only the pages that the decoder writes become memory. */
    g_autofree uint8_t *unpacked = g_malloc(MAX_UNPACKED_BYTES);
    uint64_t memory_limit = MAX_DECODER_BYTES;
    size_t consumed = 0, size = 0;
    lzma_ret result = lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed, &consumed, packed_size,
                                                unpacked, &size, MAX_UNPACKED_BYTES);
    return result == LZMA_OK ? elf_file_from_bytes(unpacked, size) : NULL;
}
