#include "daemon/symbols/symtab.h"

#include "daemon/process/cursor.h"

#include <libelf.h>

#define MAX_SYMBOLS (2 << 20)
#define MAX_NAMES_BYTES (512 << 20)
#define MAX_DYNAMIC_BYTES (64 << 10)
#define MAX_HASH_CHAIN 256
#define MAX_CANDIDATES 24 /* aliases and nested symbols that are weighed for one address */
#define MAX_STARTS 4 /* how deeply symbols may nest; in a stripped file most addresses have none at all */
#define SYMBOLS_PER_READ 2048
#define NAMES_WINDOW (64 << 10)
#define START_CODE_BYTES 42
#define SHORT_NAME 256

struct Symtab {
    const ElfFile *file;
    uint64_t offset, count;
    Extent names;            /* in the file */
    uint64_t gnu_hash, hash; /* addresses; 0 if absent */
    /* Sorted keys: the function's distance from `base` above its index in the table. Empty until needed. */
    GArray *functions;
    bool is_indexed; /* by this table, not by a twin */
    uint64_t base;
};

static uint64_t key_of(uint64_t high, uint32_t low)
{
    return high << 32 | low;
}

static size_t entry_size(const ElfFile *file)
{
    return file->is_32_bit ? sizeof(Elf32_Sym) : sizeof(Elf64_Sym);
}

static Symtab *symtab_new(const ElfFile *file, uint64_t offset, uint64_t size, Extent names)
{
    if (offset > file->size || names.address > file->size)
        return NULL;
    Symtab *table = g_new0(Symtab, 1);
    const Elf64_Phdr *first = elf_file_segment(file, PT_LOAD);
    table->base = first ? first->p_vaddr : 0;
    table->functions = g_array_new(false, false, sizeof(uint64_t));
    table->file = file;
    table->offset = offset;
    table->count = MIN(MIN(size, file->size - offset) / entry_size(file), MAX_SYMBOLS);
    table->names = (Extent){names.address, MIN(MIN(names.size, file->size - names.address), MAX_NAMES_BYTES)};
    return table;
}

Symtab *symtab_new_static(const ElfFile *file)
{
    const Elf64_Shdr *section = elf_file_section_of_type(file, SHT_SYMTAB);
    if (!section || section->sh_link >= file->section_count)
        return NULL;
    const Elf64_Shdr *names = &file->sections[section->sh_link];
    return symtab_new(file, section->sh_offset, section->sh_size, (Extent){names->sh_offset, names->sh_size});
}

static uint64_t dynamic_value(const ElfFile *file, Cursor entries, uint64_t wanted)
{
    size_t word = file->is_32_bit ? sizeof(Elf32_Addr) : sizeof(Elf64_Addr);
    for (uint64_t tag; (tag = cursor_uint(&entries, word)) != DT_NULL;) {
        uint64_t value = cursor_uint(&entries, word);
        if (tag == wanted)
            return value;
    }
    return 0;
}

/* Word `index` of a hash table; 0 if the file does not have it. */
static uint32_t hash_word(const Symtab *table, uint64_t address, uint64_t index)
{
    uint64_t word;
    return elf_file_number_at(table->file, address + index * sizeof(uint32_t), sizeof(uint32_t), &word) ? word
                                                                                                        : 0;
}

/* A GNU hash table: bucket count, first hashed symbol, filter size, shift; the filter; the buckets; then
 * the hash of each symbol from the first hashed one on, with the low bit set at the end of a chain. */
typedef struct {
    uint32_t bucket_count, first_symbol;
    uint64_t buckets, hashes;
} GnuHash;

static bool read_gnu_hash(const Symtab *table, GnuHash *hash)
{
    Extent place;
    uint32_t header[4];
    if (!elf_file_locate(table->file, table->gnu_hash, &place) ||
        !elf_file_read(table->file, place.address, header, sizeof header))
        return false;
    uint64_t filter_bytes = (uint64_t)header[2] * (table->file->is_32_bit ? 4 : 8);
    *hash = (GnuHash){header[0], header[1], .buckets = table->gnu_hash + sizeof header + filter_bytes};
    hash->hashes = hash->buckets + (uint64_t)hash->bucket_count * sizeof(uint32_t);
    return hash->bucket_count > 0;
}

/* Without section headers, only the hash table tells where the symbols end. They are in bucket order. */
static uint64_t count_hashed_symbols(const Symtab *table)
{
    GnuHash hash;
    if (table->hash)
        return hash_word(table, table->hash, 1);
    if (!table->gnu_hash || !read_gnu_hash(table, &hash))
        return 0;
    uint64_t last = 0;
    for (uint32_t i = 1; !last && i <= MIN(hash.bucket_count, MAX_HASH_CHAIN); i++)
        last = hash_word(table, hash.buckets, hash.bucket_count - i);
    if (last < hash.first_symbol)
        return hash.first_symbol;
    for (int i = 0; i < MAX_HASH_CHAIN && !(hash_word(table, hash.hashes, last - hash.first_symbol) & 1); i++)
        last++;
    return last + 1;
}

Symtab *symtab_new_dynamic(const ElfFile *file)
{
    const Elf64_Phdr *segment = elf_file_segment(file, PT_DYNAMIC);
    g_autofree void *bytes =
        segment ? elf_file_load(file, segment->p_offset, segment->p_filesz, MAX_DYNAMIC_BYTES) : NULL;
    if (!bytes)
        return NULL;
    Cursor entries = cursor_over(bytes, segment->p_filesz);
    Extent symbols, names;
    if (!elf_file_locate(file, dynamic_value(file, entries, DT_SYMTAB), &symbols) ||
        !elf_file_locate(file, dynamic_value(file, entries, DT_STRTAB), &names))
        return NULL;
    names.size = MIN(names.size, dynamic_value(file, entries, DT_STRSZ));
    Symtab *table = symtab_new(file, symbols.address, symbols.size, names);
    if (!table)
        return NULL;
    table->gnu_hash = dynamic_value(file, entries, DT_GNU_HASH);
    table->hash = dynamic_value(file, entries, DT_HASH);
    const Elf64_Shdr *section = elf_file_section_of_type(file, SHT_DYNSYM);
    uint64_t count = section ? section->sh_size / entry_size(file) : count_hashed_symbols(table);
    table->count = MIN(table->count, count);
    return table;
}

void symtab_free(Symtab *table)
{
    if (!table)
        return;
    g_array_unref(table->functions);
    g_free(table);
}

size_t symtab_index_bytes(const Symtab *table)
{
    return table && table->is_indexed ? table->functions->len * sizeof(uint64_t) : 0;
}

void symtab_share_index(Symtab *table, const Symtab *twin)
{
    if (!table || !twin || table->offset != twin->offset || table->count != twin->count)
        return;
    g_array_unref(table->functions);
    table->functions = g_array_ref(twin->functions);
}

void symtab_give_up_index(Symtab *table)
{
    if (!symtab_index_bytes(table))
        return;
    g_array_unref(table->functions);
    table->functions = g_array_new(false, false, sizeof(uint64_t));
}

static bool read_entries(const Symtab *table, uint64_t first, size_t count, Elf64_Sym *entries)
{
    size_t size = entry_size(table->file);
    if (first + count > table->count ||
        !elf_file_read(table->file, table->offset + first * size, entries, count * size))
        return false;
    /* Widened in place, so from the last one down. */
    for (size_t i = count; table->file->is_32_bit && i-- > 0;) {
        Elf32_Sym narrow;
        memcpy(&narrow, (char *)entries + i * size, size);
        entries[i] = (Elf64_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                                 narrow.st_shndx, narrow.st_value, narrow.st_size};
    }
    return true;
}

static bool read_name(const Symtab *table, Symbol *symbol)
{
    uint64_t start = symbol->entry.st_name;
    if (start >= table->names.size)
        return false;
    size_t most = MIN(table->names.size - start, sizeof symbol->name - 1), size = MIN(most, SHORT_NAME);
    if (!elf_file_read(table->file, table->names.address + start, symbol->name, size))
        return false;
    if (!memchr(symbol->name, '\0', size)) {
        size = most;
        if (!elf_file_read(table->file, table->names.address + start, symbol->name, size))
            return false;
    }
    symbol->name[size] = '\0';
    char *version = strstr(symbol->name, "@");
    if (version && (version[1] == '@' || g_ascii_isupper(version[1])))
        *version = '\0';
    return symbol->name[0] != '\0';
}

bool symtab_get(const Symtab *table, uint64_t index, Symbol *symbol)
{
    return read_entries(table, index, 1, &symbol->entry) && read_name(table, symbol);
}

static bool defines(const Symtab *table, uint64_t index, const char *name, Symbol *symbol)
{
    return symtab_get(table, index, symbol) && symbol->entry.st_shndx != SHN_UNDEF &&
           g_str_equal(symbol->name, name);
}

static bool find_by_gnu_hash(const Symtab *table, const char *name, Symbol *symbol)
{
    GnuHash hash;
    if (!read_gnu_hash(table, &hash))
        return false;
    uint32_t wanted = 5381;
    for (const char *c = name; *c; c++)
        wanted = wanted * 33 + (uint8_t)*c;
    uint64_t index = hash_word(table, hash.buckets, wanted % hash.bucket_count);
    for (int step = 0; index && index >= hash.first_symbol && step < MAX_HASH_CHAIN; step++, index++) {
        uint32_t found = hash_word(table, hash.hashes, index - hash.first_symbol);
        if ((found | 1) == (wanted | 1) && defines(table, index, name, symbol))
            return true;
        if (found & 1)
            break;
    }
    return false;
}

/* The System V table: bucket count, symbol count, the buckets, then each symbol's successor. */
static bool find_by_sysv_hash(const Symtab *table, const char *name, Symbol *symbol)
{
    uint64_t bucket_count = hash_word(table, table->hash, 0);
    uint64_t index = bucket_count ? hash_word(table, table->hash, 2 + elf_hash(name) % bucket_count) : 0;
    for (int step = 0; index != STN_UNDEF && step < MAX_HASH_CHAIN; step++) {
        if (defines(table, index, name, symbol))
            return true;
        index = hash_word(table, table->hash, 2 + bucket_count + index);
    }
    return false;
}

bool symtab_find_name(const Symtab *table, const char *name, Symbol *symbol)
{
    if (table->gnu_hash)
        return find_by_gnu_hash(table, name, symbol);
    return table->hash && find_by_sysv_hash(table, name, symbol);
}

/* The high half of the symbol's key; false leaves the symbol out. */
typedef bool (*KeyMaker)(const Symtab *table, const Elf64_Sym *entry, uint32_t *high);

static void collect_keys(const Symtab *table, KeyMaker make_key, GArray *keys)
{
    g_autofree Elf64_Sym *entries = g_new(Elf64_Sym, SYMBOLS_PER_READ);
    for (uint64_t first = 0; first < table->count; first += SYMBOLS_PER_READ) {
        size_t count = MIN(table->count - first, SYMBOLS_PER_READ);
        if (!read_entries(table, first, count, entries))
            break;
        for (size_t i = 0; i < count; i++) {
            uint32_t high;
            if (entries[i].st_shndx != SHN_UNDEF && make_key(table, &entries[i], &high)) {
                uint64_t key = key_of(high, first + i);
                g_array_append_val(keys, key);
            }
        }
    }
}

/* A radix sort by the high halves: a fifth of qsort's time, which counts while a new process is unnamed. */
static void sort_keys(GArray *keys)
{
    g_autofree uint64_t *spare = g_new(uint64_t, keys->len);
    uint64_t *from = (uint64_t *)keys->data, *to = spare;
    for (unsigned shift = 32; shift < 64; shift += 8) {
        size_t starts[UINT8_MAX + 2] = {0};
        for (guint i = 0; i < keys->len; i++)
            starts[(uint8_t)(from[i] >> shift) + 1]++;
        for (size_t digit = 1; digit <= UINT8_MAX; digit++)
            starts[digit] += starts[digit - 1];
        for (guint i = 0; i < keys->len; i++)
            to[starts[(uint8_t)(from[i] >> shift)]++] = from[i];
        uint64_t *sorted = to;
        to = from;
        from = sorted;
    }
}

/* Older C libraries leave _start, which is at the root of every stack, without a size. */
static uint64_t size_of(const Symtab *table, const Elf64_Sym *entry)
{
    bool is_start =
        entry->st_value == table->file->header.e_entry && ELF64_ST_TYPE(entry->st_info) == STT_FUNC;
    return entry->st_size == 0 && is_start ? START_CODE_BYTES : entry->st_size;
}

static bool function_key(const Symtab *table, const Elf64_Sym *entry, uint32_t *high)
{
    unsigned type = ELF64_ST_TYPE(entry->st_info);
    /* Assembly often gives a size but no type. */
    bool is_code = type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE;
    *high = entry->st_value - table->base;
    return is_code && size_of(table, entry) && entry->st_value - table->base <= UINT32_MAX;
}

static void build_index(Symtab *table)
{
    table->is_indexed = true;
    collect_keys(table, function_key, table->functions);
    sort_keys(table->functions);
}

/* Of two names for one function, people know the one without underscores, the exported one, the short one. */
static bool is_better_known(const Symbol *a, const Symbol *b)
{
    size_t a_underscores = strspn(a->name, "_"), b_underscores = strspn(b->name, "_");
    if (a_underscores != b_underscores)
        return a_underscores < b_underscores;
    bool a_local = ELF64_ST_BIND(a->entry.st_info) == STB_LOCAL;
    if (a_local != (ELF64_ST_BIND(b->entry.st_info) == STB_LOCAL))
        return !a_local;
    size_t a_length = strlen(a->name), b_length = strlen(b->name);
    return a_length != b_length ? a_length < b_length : strcmp(a->name, b->name) < 0;
}

/* How many functions start at or below `address`. */
static size_t count_up_to(Symtab *table, uint64_t address)
{
    if (table->functions->len == 0 && !table->is_indexed)
        build_index(table);
    if (address - table->base > UINT32_MAX)
        return 0;
    uint64_t wanted = key_of(address - table->base, UINT32_MAX);
    size_t low = 0, high = table->functions->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (g_array_index(table->functions, uint64_t, middle) <= wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t symtab_last_start(Symtab *table, uint64_t address)
{
    size_t above = count_up_to(table, address);
    return above ? table->base + (g_array_index(table->functions, uint64_t, above - 1) >> 32) : 0;
}

bool symtab_find_function(Symtab *table, uint64_t address, Symbol *symbol)
{
    size_t above = count_up_to(table, address);
    bool found = false;
    uint64_t last_start = UINT64_MAX;
    for (size_t starts = 0, i = above; i-- > 0 && above - i <= MAX_CANDIDATES;) {
        uint64_t key = g_array_index(table->functions, uint64_t, i);
        if (key >> 32 != last_start && (found || ++starts > MAX_STARTS))
            break;
        last_start = key >> 32;
        Symbol candidate;
        if (read_entries(table, (uint32_t)key, 1, &candidate.entry) &&
            extent_holds((Extent){candidate.entry.st_value, size_of(table, &candidate.entry)}, address) &&
            read_name(table, &candidate) && (!found || is_better_known(&candidate, symbol))) {
            *symbol = candidate;
            found = true;
        }
    }
    return found;
}

static bool name_key(const Symtab *table, const Elf64_Sym *entry, uint32_t *high)
{
    *high = entry->st_name;
    return entry->st_name < table->names.size;
}

static bool has_any_prefix(const char *name, const char *const *prefixes)
{
    for (; *prefixes; prefixes++) {
        size_t i = 0;
        while ((*prefixes)[i] && (*prefixes)[i] == name[i])
            i++;
        if (!(*prefixes)[i])
            return true;
    }
    return false;
}

/* Takes the symbols in the order of their names' places, so that the names are read once, by the window. */
void symtab_visit(const Symtab *table, const char *const *prefixes, SymtabVisitor visit, void *context)
{
    g_autoptr(GArray) keys = g_array_new(false, false, sizeof(uint64_t));
    collect_keys(table, name_key, keys);
    sort_keys(keys);
    g_autofree char *text = g_malloc(NAMES_WINDOW + SYMBOL_NAME_SIZE + 1);
    Extent window = {0};
    for (guint i = 0; i < keys->len; i++) {
        uint64_t key = g_array_index(keys, uint64_t, i), start = key >> 32;
        if (!extent_holds(window, start)) {
            window = (Extent){start, NAMES_WINDOW};
            size_t size = MIN(table->names.size - start, NAMES_WINDOW + SYMBOL_NAME_SIZE);
            if (!elf_file_read(table->file, table->names.address + start, text, size))
                return;
            text[size] = '\0';
        }
        Symbol symbol;
        if (has_any_prefix(text + (start - window.address), prefixes) &&
            symtab_get(table, (uint32_t)key, &symbol))
            visit(context, &symbol);
    }
}
