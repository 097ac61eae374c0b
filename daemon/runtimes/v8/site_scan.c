#include "daemon/runtimes/v8/site_scan.h"

#include "daemon/runtimes/v8/probe_sites.h"

enum {
    /* A FeedbackVector. Its slots start at 48 or 56, so the word after a short one may be read too. */
    VECTOR_LENGTH = 8,
    VECTOR_SHARED = 24,
    VECTOR_SLOTS = 48,
    MAX_SLOTS = V8_PAGE_SIZE / V8_WORD - 1,

    ROOTS_BEFORE_HEAP = 128 << 10, /* the isolate starts with its roots, and has its Heap further on */
    ROOTS_CHUNK = 4096,
    MAX_HEAPS = 256,
    MAX_PAGES = 1 << 18,
    MAX_OBJECTS = 1 << 20,
    MAX_NESTED = 256,

    /* Work is counted in reads of a word. */
    STEP_WORK = 2000,
    PAGE_WORK = 100,
};

typedef struct {
    V8Catalog catalog;
    uint64_t vector_map, site_maps[2]; /* a nested site is a word shorter, so it has a map of its own */
} Heap;

typedef struct {
    uint64_t feedback, nested;
} Site;

typedef struct {
    uint64_t address;
    Heap *heap;
} Vector;

struct V8SiteScan {
    const RuntimeHome *home;
    const V8Layout *layout;
    V8SiteFilter filter;
    V8SiteVisitor visit;
    void *context;
    int32_t site_type, vector_type;
    MapLoader *maps;
    GPtrArray *heaps;

    /* Of the pass under way: first the pages are used up, then the vectors that were found on them. */
    GArray *pages, *vectors;
    GHashTable *sites;
    uint64_t words[V8_PAGE_SIZE / V8_WORD];
};

static int32_t read_type(Binary *binary, const char *name)
{
    Extent symbol;
    int32_t type = 0;
    bool is_read = binary_find_export(binary, name, &symbol) &&
                   memory_read(binary_memory(binary), symbol.address, &type, sizeof type);
    return is_read ? type : INT32_MIN;
}

static void heap_free(void *data)
{
    v8_catalog_clear(&((Heap *)data)->catalog);
    g_free(data);
}

V8SiteScan *v8_site_scan_new(const RuntimeHome *home, V8SiteFilter filter, V8SiteVisitor visit, void *context)
{
    V8SiteScan *scan = g_new0(V8SiteScan, 1);
    scan->home = home;
    scan->layout = &v8_probe_sites(home)->layout;
    scan->filter = filter;
    scan->visit = visit;
    scan->context = context;
    scan->site_type = read_type(home->binary, "v8dbg_type_AllocationSite__ALLOCATION_SITE_TYPE");
    scan->vector_type = read_type(home->binary, "v8dbg_type_FeedbackVector__FEEDBACK_VECTOR_TYPE");
    scan->maps = map_loader_new();
    scan->heaps = g_ptr_array_new_with_free_func(heap_free);
    scan->pages = g_array_new(false, false, sizeof(uint64_t));
    scan->vectors = g_array_new(false, false, sizeof(Vector));
    scan->sites = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return scan;
}

void v8_site_scan_free(V8SiteScan *scan)
{
    if (!scan)
        return;
    g_ptr_array_unref(scan->heaps);
    map_loader_free(scan->maps);
    g_array_unref(scan->pages);
    g_array_unref(scan->vectors);
    g_hash_table_unref(scan->sites);
    g_free(scan);
}

static void consider_root(V8SiteScan *scan, Heap *heap, uint64_t root)
{
    V8Heap *objects = &heap->catalog.heap;
    int type = v8_heap_map_type(objects, root);
    if (type != scan->site_type && type != scan->vector_type)
        return;
    /* The map of a map is its own map. */
    uint64_t map = v8_heap_field(objects, root, 0);
    if (!map || v8_heap_field(objects, map, 0) != map)
        return;
    if (type == scan->vector_type)
        heap->vector_map = root;
    else
        heap->site_maps[heap->site_maps[0] && heap->site_maps[0] != root] = root;
}

static void find_maps(V8SiteScan *scan, Heap *heap)
{
    uint64_t end = heap->catalog.heap.address, roots[ROOTS_CHUNK / V8_WORD];
    for (uint64_t at = (end - ROOTS_BEFORE_HEAP) / ROOTS_CHUNK * ROOTS_CHUNK; at < end; at += ROOTS_CHUNK) {
        size_t count = scan->home->memory->read(scan->home->memory, at, roots, sizeof roots) / V8_WORD;
        for (size_t i = 0; i < count && !(heap->vector_map && heap->site_maps[1]); i++)
            consider_root(scan, heap, roots[i]);
    }
}

/* NULL if no page of a heap starts there. */
static Heap *heap_of_page(V8SiteScan *scan, uint64_t page)
{
    const V8Layout *layout = scan->layout;
    uint64_t metadata =
        layout->page_metadata ? memory_word(scan->home->memory, page + layout->page_metadata) : page;
    uint64_t address = metadata ? memory_word(scan->home->memory, metadata + layout->metadata_heap) : 0;
    for (guint i = 0; i < scan->heaps->len; i++)
        if (((Heap *)scan->heaps->pdata[i])->catalog.heap.address == address)
            return scan->heaps->pdata[i];
    if (scan->heaps->len == MAX_HEAPS || !address ||
        !v8_heap_check(&(V8Heap){.memory = scan->home->memory, .layout = layout, .address = address}))
        return NULL;
    Heap *heap = g_new0(Heap, 1);
    v8_catalog_init(&heap->catalog, scan->home, layout, scan->maps, address);
    find_maps(scan, heap);
    g_ptr_array_add(scan->heaps, heap);
    return heap;
}

static bool is_site_map(const Heap *heap, uint64_t word)
{
    return (word == heap->site_maps[0] || word == heap->site_maps[1]) && word;
}

static unsigned scan_page(V8SiteScan *scan, uint64_t page)
{
    Heap *heap = heap_of_page(scan, page);
    if (!heap || !heap->vector_map)
        return 2;
    const uint64_t *words = scan->words;
    size_t count = scan->home->memory->read(scan->home->memory, page, scan->words, V8_PAGE_SIZE) / V8_WORD;
    for (size_t i = 0; i + V8_SITE_FEEDBACK / V8_WORD < count; i++) {
        uint64_t object = page + i * V8_WORD + V8_TAG;
        if (words[i] == heap->vector_map && scan->vectors->len < MAX_OBJECTS) {
            g_array_append_vals(scan->vectors, &(Vector){object, heap}, 1);
        } else if (is_site_map(heap, words[i]) && g_hash_table_size(scan->sites) < MAX_OBJECTS) {
            Site site = {words[i + V8_SITE_FEEDBACK / V8_WORD], words[i + V8_SITE_NESTED / V8_WORD]};
            g_hash_table_insert(scan->sites, GSIZE_TO_POINTER(object), g_memdup2(&site, sizeof site));
        }
    }
    return PAGE_WORK;
}

/* A slot has the site of a literal; those of the literals inside it hang on that one. */
static void visit_slot(V8SiteScan *scan, V8Catalog *catalog, uint64_t shared, V8FoundSite *found)
{
    const Site *site;
    for (unsigned depth = 0;
         depth < MAX_NESTED && (site = g_hash_table_lookup(scan->sites, GSIZE_TO_POINTER(found->site)));
         depth++, found->site = site->nested) {
        found->number++;
        V8Function *function = scan->filter(scan->context, found->site, site->feedback)
                                   ? v8_catalog_function_at(catalog, shared)
                                   : NULL;
        if (!function)
            continue;
        found->feedback = site->feedback;
        found->identity = function->identity;
        found->function = v8_function_frame(function, scan->home->frames, V8_TIER_UNKNOWN, V8_NO_OFFSET, 0);
        scan->visit(scan->context, found);
    }
}

static unsigned scan_vector(V8SiteScan *scan, Vector vector)
{
    V8Catalog *catalog = &vector.heap->catalog;
    V8Object head;
    if (v8_object_read(&catalog->heap, vector.address, &head) != scan->vector_type)
        return 1;
    size_t count = MIN(v8_object_u32(&head, VECTOR_LENGTH), MAX_SLOTS) + 1;
    count = scan->home->memory->read(scan->home->memory, vector.address - V8_TAG + VECTOR_SLOTS, scan->words,
                                     count * V8_WORD) /
            V8_WORD;
    V8FoundSite found = {.heap = catalog->heap.address};
    for (size_t i = 0; i < count; i++) {
        found.site = scan->words[i];
        if (v8_is_object(found.site))
            visit_slot(scan, catalog, v8_object_word(&head, VECTOR_SHARED), &found);
    }
    return 2 + found.number + count / PAGE_WORK;
}

/* Every aligned address in private, writable memory that is no file's. */
static void list_pages(V8SiteScan *scan)
{
    g_autofree char *text = target_read_proc(scan->home->target, "maps", MAPS_MAX_TEXT, NULL);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char *after;
        uint64_t start = g_ascii_strtoull(line, &after, 16);
        uint64_t end = *after ? g_ascii_strtoull(after + 1, &after, 16) : 0;
        if (!g_str_has_prefix(after, " rw-p") || strchr(after, '/'))
            continue;
        for (uint64_t page = (start + V8_PAGE_SIZE - 1) & ~(V8_PAGE_SIZE - 1);
             page < end && scan->pages->len < MAX_PAGES; page += V8_PAGE_SIZE)
            g_array_append_val(scan->pages, page);
    }
    for (guint i = 0; i < scan->heaps->len; i++)
        v8_catalog_settle(&((Heap *)scan->heaps->pdata[i])->catalog);
}

bool v8_site_scan_step(V8SiteScan *scan)
{
    if (!scan->pages->len && !scan->vectors->len)
        list_pages(scan);
    for (unsigned work = 0; work < STEP_WORK && (scan->pages->len || scan->vectors->len);) {
        GArray *pending = scan->pages->len ? scan->pages : scan->vectors;
        guint last = pending->len - 1;
        work += pending == scan->pages ? scan_page(scan, g_array_index(pending, uint64_t, last))
                                       : scan_vector(scan, g_array_index(pending, Vector, last));
        g_array_set_size(pending, last);
    }
    if (scan->pages->len || scan->vectors->len)
        return false;
    g_hash_table_remove_all(scan->sites);
    return true;
}

bool v8_site_scan_reread(V8SiteScan *scan, uint64_t site, uint64_t *feedback)
{
    uint64_t words[V8_SITE_FEEDBACK / V8_WORD + 1];
    if (!memory_read(scan->home->memory, site - V8_TAG, words, sizeof words))
        return false;
    *feedback = words[V8_SITE_FEEDBACK / V8_WORD];
    for (guint i = 0; i < scan->heaps->len; i++)
        if (is_site_map(scan->heaps->pdata[i], words[0]))
            return true;
    return false;
}
