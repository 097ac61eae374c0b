/* One ELF file that processes run, shared by all that map it. Addresses are the file's own virtual ones.
 * The file is read with pread and never mapped: it may shrink under us, and its pages would count as ours. */
#pragma once

#include "daemon/model/frames.h"
#include "daemon/process/target.h"
#include "daemon/symbols/extent.h"

typedef struct Binary Binary;
typedef struct BinaryCache BinaryCache;

/* Frames that a binary names are interned in `frames`, which must outlive the cache. */
BinaryCache *binary_cache_new(FrameTable *frames);
void binary_cache_free(BinaryCache *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BinaryCache, binary_cache_free)

/* A new reference to the mapped file, or NULL if it cannot be opened or is not ELF. Reads headers only,
 * and nothing at all for a file that is known and unchanged. */
Binary *binary_cache_open(BinaryCache *cache, Target *target, const MappedFile *file);
/* False if this process or its user has had so much opened that further files are refused. */
bool binary_cache_has_room(BinaryCache *cache, Target *target);
/* Closes files that nobody references, so that their disks can be unmounted, and bounds what is kept of
 * them. Called about once a second. */
void binary_cache_trim(BinaryCache *cache);
/* Frees the names of functions, which are read again when they are needed. */
void binary_cache_forget_names(BinaryCache *cache);

Binary *binary_ref(Binary *binary);
void binary_unref(Binary *binary);

/* Above 0, and never used again for other contents. Two mounts' views of one file may have the same. */
uint32_t binary_id(const Binary *binary);
const char *binary_name(const Binary *binary);

/* What to subtract from an address in this mapping to get the file's own address. */
bool binary_bias(const Binary *binary, const MappedFile *file, uint64_t *bias);
/* The file's loadable contents. */
const Memory *binary_memory(Binary *binary);
bool binary_section(Binary *binary, const char *name, Extent *extent);
/* The first program header of a type, such as PT_GNU_EH_FRAME or PT_TLS. */
bool binary_segment(const Binary *binary, uint32_t type, Extent *extent, uint64_t *alignment);
uint64_t binary_entry_point(const Binary *binary);

/* Looks up an exported symbol through the file's hash table: cheap enough to try on every binary. */
bool binary_find_export(Binary *binary, const char *name, Extent *symbol);
/* Visits each defined symbol, of any type and any table, whose mangled name has one of the prefixes (a
 * NULL-terminated list). One pass over the tables: ask for everything at once, and keep the result. */
typedef void (*SymbolVisitor)(void *context, const char *name, Extent symbol);
void binary_visit_symbols(Binary *binary, Target *target, const char *const *prefixes, SymbolVisitor visit,
                          void *context);

/* The function that holds `address`, demangled; NULL if no symbol covers it. Borrowed until the next
 * sweep. `target` is where separate debug files are looked for. */
Frame *binary_function_at(Binary *binary, Target *target, uint64_t address);
/* The bounds of that function. */
bool binary_function_extent(Binary *binary, uint64_t address, Extent *function);

/* False if debug files have so far been looked for only on behalf of processes that had gone, this one
 * included: an address without a function may yet get one. */
bool binary_settle_symbols(Binary *binary, Target *target);

/* What other modules have learned of the file, kept and freed with it. */
void *binary_get_data(Binary *binary, GQuark key);
void binary_set_data(Binary *binary, GQuark key, void *data, GDestroyNotify destroy);
