/* Native allocators: any file that defines a malloc. */
#include "binary/symbols.h"
#include "heap/abi.h"
#include "heap/heap.skel.h"
#include "source/sampler.h"

DEFINE_BPF_CODE(heap, STACK_MAPS);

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

static void *create(const struct context *context)
{
    context->profile->measured |= ALLOCATION_COUNTERS | (context->frees ? FREE_COUNTERS : 0);
    return (void *)context;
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

struct planner {
    const struct context *context;
    struct module *module;
    GArray *probes;
    bool frees;
};

static void add(const struct planner *planner, struct probe probe, struct site site)
{
    if (planner->context->frees)
        probe.set = planner->frees ? WITH_RETURNS : WITHOUT_RETURNS;
    add_probe(planner->probes, planner->module, probe, site);
}

static void plan_request(const struct planner *planner, const struct body *body, struct site site)
{
    if (body->jumps_to_others)
        site.cookie.flags |= HEAP_TAIL_CALLS;
    add(planner, (struct probe){.program = PROGRAM(heap, heap_request)}, site);
    FOR_EACH (const struct edge, edge, body->edges)
        if (edge->flow == FLOW_CALL)
            mark_inner_call(planner->context, planner->module, edge);
}

static void plan_function(const struct planner *planner, const struct body *body,
                          const struct heap_function *function, GArray *exits)
{
    bool is_free = function->op == HEAP_FREE;
    bool needs_return = planner->frees && !is_free && function->op != HEAP_NEW;
    struct site site = entry_site(planner->module->binary, body, function->arguments, needs_return);

    site.cookie.op = function->op;
    if (planner->frees)
        add(planner,
            (struct probe){.program =
                               is_free ? PROGRAM(heap, heap_free) : PROGRAM(heap, heap_enter)},
            site);
    else if (!is_free)
        plan_request(planner, body, site);
    if (needs_return)
        add(planner, (struct probe){PROGRAM(heap, heap_return), .on_return = true},
            (struct site){site.address, {0}});
    if (planner->frees && function->op == HEAP_NEW)
        exit_sites(planner->module->binary, body, exits);
}

static void plan_allocators(const struct planner *planner)
{
    struct binary *binary = planner->module->binary;
    g_autoptr(GHashTable) found = find_functions(binary);
    g_autoptr(GArray) exits = ARRAY_OF(struct site);
    GHashTableIter each;
    void *address, *value;

    for (g_hash_table_iter_init(&each, found); g_hash_table_iter_next(&each, &address, &value);) {
        const struct heap_function *function = value;

        if (only_forwards(binary, GPOINTER_TO_SIZE(address), function->op, found))
            continue;
        g_autoptr(Body) body = body_explore(binary, GPOINTER_TO_SIZE(address), found);

        plan_function(planner, body, function, exits);
    }
    /* The forms of new share much of their code. */
    g_array_sort(exits, compare_starts);
    for (guint i = 0; i < exits->len; i++) {
        const struct site *exit = &g_array_index(exits, struct site, i);

        if (i == 0 || memcmp(exit, exit - 1, sizeof(*exit)) != 0)
            add(planner, (struct probe){.program = PROGRAM(heap, heap_new_exit)}, *exit);
    }
}

static void plan(void *state, struct module *module, GArray *probes)
{
    const struct context *context = state;

    /* Our sampler passes every call on. */
    if (!is_sampler(module->binary))
        plan_allocators(&(struct planner){context, module, probes, context->frees});
}

static bool has_set(const struct module *module, enum probe_set set)
{
    FOR_EACH (const struct probe, probe, module->probes)
        if (probe->set == set)
            return true;
    return false;
}

/* A process that return probes would harm gets entry probes alone, and so no frees. */
static bool prepare(void *state, struct image *image)
{
    const struct context *context = state;
    bool forbidden = false;

    for (guint i = 0; context->frees && !context->force_frees && i < image->mappings->len; i++)
        forbidden |= image_mapping(image, i)->module->forbids_returns;
    if (forbidden && context->system_wide) {
        diagnose(&context->profile->quality, DIAG_UNSAFE_RETURN_PROBES, image->pid,
                 "-a cannot spare %s the return probe on malloc, which cuts a backtrace that a "
                 "signal takes there; use -p or --no-frees",
                 image->comm);
    } else if (forbidden && !image->without_returns) {
        image->without_returns = true;
        profile_forget_frees(context->profile, image->record);
    }
    for (guint i = 0; image->without_returns && i < image->mappings->len; i++) {
        struct module *module = image_mapping(image, i)->module;

        if (has_set(module, WITH_RETURNS) && !has_set(module, WITHOUT_RETURNS))
            plan_allocators(&(struct planner){context, module, module->probes, false});
    }
    return false;
}

static struct row_meaning describe(void *state, struct image *image,
                                   const struct row *row G_GNUC_UNUSED)
{
    const struct context *context = state;
    bool frees = context->frees && !image->without_returns;

    if (context->frees && !frees)
        diagnose(&context->profile->quality, DIAG_NO_FREES, image->pid,
                 "native rows of %s count requests, failed ones too, and lack frees, as return "
                 "probes can cut its own backtraces; --force-frees adds them",
                 image->comm);
    return (struct row_meaning){NULL, ALLOCATION_COUNTERS | (frees ? FREE_COUNTERS : 0)};
}

const struct source heap_source = {
    .origin = ORIGIN_NATIVE,
    .code = &heap_code,
    .create = create,
    .plan = plan,
    .prepare = prepare,
    .describe = describe,
};
