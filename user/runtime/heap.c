/* Native allocators: any file that defines a malloc. */
#include "binary/symbols.h"
#include "runtime/sampler.h"

EMBED_BPF(heap);

struct heap_function {
    const char *name;
    enum heap_op op;
    struct arguments arguments; /* in the order that enum heap_op gives */
};

/* As in the C library, and as allocators name them when they do not replace it. */
static const char *const prefixes[] = {"", "je_", "_rjem_", "tc_", "mi_"};

static const struct heap_function functions[] = {
    {"malloc", HEAP_MALLOC, {{1}}},
    {"calloc", HEAP_CALLOC, {{2, 1}}},
    {"realloc", HEAP_REALLOC, {{2, 1}}},
    {"reallocarray", HEAP_REALLOCARRAY, {{3, 1, 2}}},
    {"posix_memalign", HEAP_POSIX_MEMALIGN, {{3, 1}}},
    {"memalign", HEAP_MALLOC, {{2}}},
    {"aligned_alloc", HEAP_MALLOC, {{2}}},
    {"valloc", HEAP_MALLOC, {{1}}},
    {"pvalloc", HEAP_MALLOC, {{1}}},
    {"free", HEAP_FREE, {{1}}},
    {"free_sized", HEAP_FREE, {{1}}},
    {"free_aligned_sized", HEAP_FREE, {{1}}},

    {"mallocx", HEAP_MALLOC, {{1}}},
    {"rallocx", HEAP_REALLOC, {{2, 1}}},
    {"xallocx", HEAP_RESIZE, {{2, 1}}},
    {"dallocx", HEAP_FREE, {{1}}},
    {"sdallocx", HEAP_FREE, {{1}}},

    {"mi_zalloc", HEAP_MALLOC, {{1}}},
    {"mi_malloc_aligned", HEAP_MALLOC, {{1}}},
    {"mi_zalloc_aligned", HEAP_MALLOC, {{1}}},
    {"mi_realloc_aligned", HEAP_REALLOC, {{2, 1}}},

    {"_Znwm", HEAP_NEW, {{1}}},
    {"_Znam", HEAP_NEW, {{1}}},
    {"_ZnwmRKSt9nothrow_t", HEAP_NEW, {{1}}},
    {"_ZnamRKSt9nothrow_t", HEAP_NEW, {{1}}},
    {"_ZnwmSt11align_val_t", HEAP_NEW, {{1}}},
    {"_ZnamSt11align_val_t", HEAP_NEW, {{1}}},
    {"_ZnwmSt11align_val_tRKSt9nothrow_t", HEAP_NEW, {{1}}},
    {"_ZnamSt11align_val_tRKSt9nothrow_t", HEAP_NEW, {{1}}},
    {"_ZdlPv", HEAP_FREE, {{1}}},
    {"_ZdaPv", HEAP_FREE, {{1}}},
    {"_ZdlPvm", HEAP_FREE, {{1}}},
    {"_ZdaPvm", HEAP_FREE, {{1}}},
    {"_ZdlPvRKSt9nothrow_t", HEAP_FREE, {{1}}},
    {"_ZdaPvRKSt9nothrow_t", HEAP_FREE, {{1}}},
    {"_ZdlPvSt11align_val_t", HEAP_FREE, {{1}}},
    {"_ZdaPvSt11align_val_t", HEAP_FREE, {{1}}},
    {"_ZdlPvmSt11align_val_t", HEAP_FREE, {{1}}},
    {"_ZdaPvmSt11align_val_t", HEAP_FREE, {{1}}},
    {"_ZdlPvSt11align_val_tRKSt9nothrow_t", HEAP_FREE, {{1}}},
    {"_ZdaPvSt11align_val_tRKSt9nothrow_t", HEAP_FREE, {{1}}},
};

static void *create(const struct runtime_host *host)
{
    if (!host->gc_only)
        host->profile->measured |= ALLOCATION_COUNTERS | (host->frees ? FREE_COUNTERS : 0);
    return (void *)host;
}

/* Address -> struct heap_function. Several names often share one address. */
static GHashTable *find_functions(struct binary *binary)
{
    GHashTable *found = g_hash_table_new(NULL, NULL);

    for (size_t p = 0; p < G_N_ELEMENTS(prefixes); p++) {
        g_autofree char *malloc_name = g_strconcat(prefixes[p], "malloc", NULL);

        if (!binary_function(binary, malloc_name))
            continue;
        for (size_t f = 0; f < G_N_ELEMENTS(functions); f++) {
            g_autofree char *name = g_strconcat(prefixes[p], functions[f].name, NULL);
            void *address = GSIZE_TO_POINTER(binary_function(binary, name));
            const struct heap_function *known = g_hash_table_lookup(found, address);

            /* What is also known as new may throw. */
            if (address && (!known || functions[f].op == HEAP_NEW))
                g_hash_table_insert(found, address, (void *)&functions[f]);
        }
    }
    return found;
}

/* A function that only passes the call on needs no probe of its own. */
static bool only_forwards(struct binary *binary, uint64_t address, enum heap_op op, GHashTable *all)
{
    if (op == HEAP_NEW || op == HEAP_FREE)
        return always_calls(binary, address, all);
    return g_hash_table_contains(all, GSIZE_TO_POINTER(jump_target(binary, address)));
}

static void add(GArray *probes, struct module *module, const char *program, bool on_return,
                struct site site)
{
    add_probe(probes, module, (struct probe){&heap_code, program, .on_return = on_return}, site);
}

static void plan_request(const struct runtime_host *host, struct module *module,
                         const struct body *body, struct site site, GArray *probes)
{
    if (body->jumps_to_others)
        site.cookie.flags |= HEAP_TAIL_CALLS;
    add(probes, module, "heap_request", false, site);
    for (guint i = 0; i < body->edges->len; i++)
        if (g_array_index(body->edges, struct edge, i).flow == FLOW_CALL)
            mark_inner_call(host, module, &g_array_index(body->edges, struct edge, i));
}

static void plan_function(const struct runtime_host *host, struct module *module,
                          const struct body *body, const struct heap_function *function,
                          GArray *probes, GArray *exits)
{
    bool needs_return = host->frees && function->op != HEAP_FREE && function->op != HEAP_NEW;
    struct site site = entry_site(module->binary, body, function->arguments, needs_return);

    site.cookie.op = function->op;
    if (host->frees)
        add(probes, module, function->op == HEAP_FREE ? "heap_free" : "heap_enter", false, site);
    else if (function->op != HEAP_FREE)
        plan_request(host, module, body, site, probes);
    if (needs_return)
        add(probes, module, "heap_return", true, (struct site){site.address, {0}});
    if (host->frees && function->op == HEAP_NEW)
        exit_sites(module->binary, body, exits);
}

static void plan(void *state, struct module *module, GArray *probes)
{
    const struct runtime_host *host = state;

    /* Our sampler passes every call on. */
    if (host->gc_only || is_sampler(module->binary))
        return;
    g_autoptr(GHashTable) found = find_functions(module->binary);
    g_autoptr(GArray) exits = g_array_new(FALSE, FALSE, sizeof(struct site));
    GHashTableIter each;
    void *address, *value;

    for (g_hash_table_iter_init(&each, found); g_hash_table_iter_next(&each, &address, &value);) {
        const struct heap_function *function = value;

        if (only_forwards(module->binary, GPOINTER_TO_SIZE(address), function->op, found))
            continue;
        g_autoptr(Body) body = body_explore(module->binary, GPOINTER_TO_SIZE(address), found);

        plan_function(host, module, body, function, probes, exits);
    }
    /* The forms of new share much of their code. */
    g_array_sort(exits, compare_starts);
    for (guint i = 0; i < exits->len; i++) {
        const struct site *exit = &g_array_index(exits, struct site, i);

        if (i == 0 || memcmp(exit, exit - 1, sizeof(*exit)) != 0)
            add(probes, module, "heap_new_exit", false, *exit);
    }
}

static void plan_entries(void *state, struct module *module, GArray *probes)
{
    struct runtime_host host = *(const struct runtime_host *)state;

    host.frees = false;
    plan(&host, module, probes);
}

static struct row_meaning describe(void *state, struct image *image,
                                   const struct row *row G_GNUC_UNUSED)
{
    const struct runtime_host *host = state;
    bool frees = host->frees && !image->without_returns;

    if (host->frees && !frees)
        profile_warn(host->profile,
                     "native rows of %s count requests, failed ones too, and lack frees, as return "
                     "probes can cut its own backtraces; --force-frees adds them",
                     image->comm);
    return (struct row_meaning){NULL, ALLOCATION_COUNTERS | (frees ? FREE_COUNTERS : 0)};
}

const struct runtime heap_runtime = {
    .name = "native",
    .origin = ORIGIN_NATIVE,
    .code = &heap_code,
    .create = create,
    .plan = plan,
    .plan_entries = plan_entries,
    .describe = describe,
};
