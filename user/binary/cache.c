#include "binary/cache.h"

#include "binary/debug/lines.h"
#include "binary/elf/symbols.h"

#define KEEP_FACTOR 10
#define MAX_IDLE_MODULES 64
#define MIN_IDLE_US (2L * G_USEC_PER_SEC)
#define MAX_IDLE_US (300L * G_USEC_PER_SEC)

struct cache {
    GHashTable *modules; /* id -> struct module */
};

static void free_module(void *data)
{
    struct module *module = data;

    binary_free(module->binary);
    g_clear_pointer(&module->probes, g_array_unref);
    g_hash_table_unref(module->names);
    for (int i = 0; i < ORIGIN_COUNT; i++)
        g_free(module->source_data[i]);
    g_free(module);
}

struct cache *cache_new(void)
{
    return NEW(struct cache, g_hash_table_new_full(NULL, NULL, NULL, free_module));
}

void cache_free(struct cache *cache)
{
    g_hash_table_unref(cache->modules);
    g_free(cache);
}

struct module *cache_find(const struct cache *cache, uint32_t id)
{
    return g_hash_table_lookup(cache->modules, GUINT_TO_POINTER(id));
}

struct module *cache_add(struct cache *cache, uint32_t id, struct module_key key)
{
    struct module *module = NEW(struct module, .id = id, .key = key);

    module->names = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    g_hash_table_insert(cache->modules, GUINT_TO_POINTER(id), module);
    return module;
}

bool cache_has_inode(const struct cache *cache, uint64_t inode)
{
    FOR_EACH_VALUE (const struct module, module, cache->modules)
        if (module->key.inode == inode)
            return true;
    return false;
}

void module_keep_tables(struct module *module, gint64 work_began)
{
    gint64 now = g_get_monotonic_time();

    module->tables_kept = MAX(module->tables_kept, now) + KEEP_FACTOR * (now - work_began);
}

static bool is_known_to_sources(const struct module *module)
{
    for (int i = 0; i < ORIGIN_COUNT; i++)
        if (module->source_data[i])
            return true;
    return module->probes && module->probes->len;
}

bool cache_release_tables(struct cache *cache)
{
    gint64 now = g_get_monotonic_time();
    bool released = false;

    FOR_EACH_VALUE (struct module, module, cache->modules) {
        if (!module->binary || !module->tables_kept || now < module->tables_kept)
            continue;
        g_clear_pointer(&module->binary->source, source_index_free);
        /* Sources point to names. */
        if (!is_known_to_sources(module))
            g_clear_pointer(&module->binary->symbols, symbols_free);
        module->tables_kept = 0;
        released = true;
    }
    return released;
}

GList *cache_list(const struct cache *cache)
{
    return g_hash_table_get_values(cache->modules);
}

static int compare_last_use(const void *a, const void *b)
{
    const struct module *x = a, *y = b;

    return (x->last_used < y->last_used) - (x->last_used > y->last_used);
}

GPtrArray *cache_evict_idle(struct cache *cache)
{
    g_autoptr(GList) all = g_list_sort(cache_list(cache), compare_last_use);
    GPtrArray *evicted = g_ptr_array_new_with_free_func(free_module);
    gint64 now = g_get_monotonic_time();
    guint idle = 0;

    for (GList *node = all; node; node = node->next) {
        struct module *module = node->data;

        if (module->users)
            continue;
        bool stays_long = !module->blocks_unmount && idle++ < MAX_IDLE_MODULES;

        if (now - module->last_used < (stays_long ? MAX_IDLE_US : MIN_IDLE_US))
            continue;
        g_hash_table_steal(cache->modules, GUINT_TO_POINTER(module->id));
        g_ptr_array_add(evicted, module);
    }
    return evicted;
}
