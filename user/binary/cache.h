/* The files that targets run. One that nobody maps is kept a while, as it often runs again. */
#pragma once

#include "binary/elf/runtimes.h"
#include "registry.h"

/* One version of one file, however many processes map it and under whatever paths. */
struct module {
    uint32_t id;
    struct module_key key;
    const char *name;      /* interned */
    const char *path;      /* likewise */
    const char *build_id;  /* likewise; or NULL */
    struct binary *binary; /* NULL if it could not be opened or is no ELF file */
    bool opened;
    const struct collected_heap *heap; /* whose collector it has; or NULL */
    unsigned traits;                   /* that it gives a process */
    bool blocks_unmount; /* it is open on a file system that someone may want to unmount */
    int users;           /* mappings */
    gint64 last_used;
    GHashTable *names;  /* offset -> GPtrArray of struct frame */
    gint64 tables_kept; /* until when its symbols and DWARF stay in memory; 0 if they are not */

    /* What the sources make of it. */
    GArray *probes;        /* struct probe; NULL until they have been asked */
    bool counts_events;    /* some of its probes add to rows */
    bool has_pools;        /* it has an allocator that takes them with mmap() */
    bool forbids_returns;  /* return probes harm any process that maps it */
    bool starts_later;     /* it allocates nothing until its process has loaded another file */
    bool announces_spawns; /* its functions that fork and exec are probed */
    bool skips_dwarf;      /* its frames are named by symbols alone */
    bool is_hidden;        /* its frames are left out of stacks */
    bool is_injected;      /* it is the sampler that hooks lead to */
    void *source_data[ORIGIN_COUNT]; /* freed with g_free() */
};

struct cache *cache_new(void);
void cache_free(struct cache *cache);

struct module *cache_find(const struct cache *cache, uint32_t id);
struct module *cache_add(struct cache *cache, uint32_t id, struct module_key key);
bool cache_has_inode(const struct cache *cache, uint64_t inode);

/* After work on its symbols or DWARF. The longer that took, the longer they are kept. */
void module_keep_tables(struct module *module, gint64 work_began);
/* Frees the tables that are kept no longer. Returns whether there were any. */
bool cache_release_tables(struct cache *cache);

GList *cache_list(const struct cache *cache);
/* Takes out the modules that have been idle for too long. They are freed with the new array. */
GPtrArray *cache_evict_idle(struct cache *cache);
