#include "binary/elf/symbols.h"
#include "runtime/julia/julia.h"

#define ON_1_10 1
#define ON_1_12 2
#define ON_BOTH (ON_1_10 | ON_1_12)

struct allocator {
    const char *name;
    unsigned versions;
    enum julia_op op;
    struct arguments arguments; /* in the order that enum julia_op gives */
};

/* Every function that adds to Julia's counters itself; all other ways lead to one of these. */
static const struct allocator allocators[] = {
    {"ijl_gc_pool_alloc", ON_1_10, JULIA_UNTYPED, {{0}}},
    {"jl_gc_pool_alloc_noinline", ON_1_10, JULIA_UNTYPED, {{0}}},
    {"ijl_gc_alloc_0w", ON_1_10, JULIA_UNTYPED, {{0}}},
    {"ijl_gc_alloc_1w", ON_1_10, JULIA_UNTYPED, {{0}}},
    {"ijl_gc_alloc_2w", ON_1_10, JULIA_UNTYPED, {{0}}},
    {"ijl_gc_alloc_3w", ON_1_10, JULIA_UNTYPED, {{0}}},
    {"ijl_gc_big_alloc", ON_1_10, JULIA_UNTYPED, {{0}}},
    {"jl_gc_big_alloc_noinline", ON_1_10, JULIA_UNTYPED, {{0}}},
    {"jl_gc_alloc", ON_1_10, JULIA_UNTYPED, {{0}}},
    {"ijl_gc_managed_realloc", ON_1_10, JULIA_BUFFER_GROWTH, {{2, 3, 5}}},
    {"jl_gc_realloc_string", ON_1_10, JULIA_STRING_GROWTH, {{2, 1}}},

    {"ijl_gc_small_alloc", ON_1_12, JULIA_POOL, {{3, 4}}},
    {"ijl_gc_big_alloc", ON_1_12, JULIA_BIG, {{2, 3}}},
    {"jl_gc_alloc_", ON_1_12, JULIA_OBJECT, {{2, 3}}},

    {"ijl_gc_new_weakref_th", ON_BOTH, JULIA_WEAK_REF, {{0}}},
    {"ijl_gc_managed_malloc", ON_BOTH, JULIA_BUFFER, {{1}}},
    {"ijl_gc_counted_malloc", ON_BOTH, JULIA_MALLOC, {{1}}},
    {"ijl_gc_counted_calloc", ON_BOTH, JULIA_CALLOC, {{2, 1}}},
    {"ijl_gc_counted_realloc_with_old_size", ON_BOTH, JULIA_REALLOC, {{3, 2}}},
    {"jl_gc_count_allocd", ON_BOTH, JULIA_ADOPTION, {{1}}},
};

static const char *const malloc_family[] = {"posix_memalign", "malloc", "calloc", "realloc", NULL};

struct planner {
    const struct context *context;
    struct module *module;
    struct binary *binary;
    GArray *probes;
    GHashTable *allocators; /* their addresses */
    GPtrArray *missing;     /* names */
};

static void add(struct planner *planner, struct program program, struct site site)
{
    add_probe(planner->probes, planner->module, (struct probe){.program = program}, site);
}

static uint64_t need(struct planner *planner, const char *name)
{
    const struct symbol *symbol = binary_symbol(planner->binary, name);

    if (!symbol)
        g_ptr_array_add(planner->missing, (char *)name);
    return symbol ? symbol->address : 0;
}

/* Keeps the body's calls of malloc out of the native rows, and appends the sites after them. */
static void find_answers(struct planner *planner, const struct body *body, GArray *sites)
{
    uint64_t usable_size = binary_function(planner->binary, "memory_block_usable_size");
    g_autoptr(GArray) sizes = ARRAY_OF(struct site);

    FOR_EACH (const struct edge, edge, body->edges) {
        if (edge->flow != FLOW_CALL)
            continue;
        const char *callee = imported_name(planner->binary, edge->address);
        struct site site = site_after_call(planner->binary, body, edge);

        if ((usable_size && edge->target == usable_size) ||
            g_strcmp0(callee, "malloc_usable_size") == 0) {
            site.cookie.op = JULIA_ANSWER_USABLE_SIZE;
            g_array_append_val(sizes, site);
        } else if (callee && g_strv_contains(malloc_family, callee)) {
            site.cookie.op =
                g_str_equal(callee, "posix_memalign") ? JULIA_ANSWER_ERROR : JULIA_ANSWER_POINTER;
            g_array_append_val(sites, site);
            mark_inner_call(planner->context, planner->module, edge, INNER_IF_DIRECT);
        }
    }
    if (sizes->len)
        g_array_append_vals(g_array_set_size(sites, 0), sizes->data, sizes->len);
}

static void add_exits(struct planner *planner, const struct body *body, struct program program)
{
    g_autoptr(GArray) sites = ARRAY_OF(struct site);

    exit_sites_with_offset(planner->binary, body, sites);
    FOR_EACH (const struct site, site, sites)
        add(planner, program, *site);
}

/* Whether this build passes the request on to another allocator, which will count it. */
static bool forwards(const struct planner *planner, const struct body *body)
{
    FOR_EACH (const struct edge, edge, body->edges) {
        uint64_t target = edge->target;

        if (target != body->entry &&
            g_hash_table_contains(planner->allocators, GSIZE_TO_POINTER(target)))
            return true;
    }
    return false;
}

static void plan_allocator(struct planner *planner, const struct allocator *allocator,
                           uint64_t address)
{
    g_autoptr(Body) body = body_explore(planner->binary, address, planner->allocators);
    g_autoptr(GArray) answers = ARRAY_OF(struct site);

    if (allocator->op != JULIA_UNTYPED && forwards(planner, body))
        return;
    find_answers(planner, body, answers);
    if (allocator->op == JULIA_UNTYPED) {
        add_exits(planner, body, PROGRAM(julia, julia_untyped));
        return;
    }

    struct site entry = entry_site(planner->binary, body, allocator->arguments);

    entry.cookie.op = allocator->op;
    entry.cookie.flags |= answers->len ? JULIA_ANSWERED : 0;
    add(planner,
        allocator->op == JULIA_POOL ? PROGRAM(julia, julia_pool) : PROGRAM(julia, julia_request),
        entry);
    FOR_EACH (const struct site, site, answers)
        add(planner, PROGRAM(julia, julia_answer), *site);
}

static void plan_entry(struct planner *planner, uint64_t address, struct program program)
{
    g_autoptr(Body) body = address ? body_explore(planner->binary, address, NULL) : NULL;

    if (body)
        add(planner, program, entry_site(planner->binary, body, (struct arguments){{0}}));
}

static void plan_exits(struct planner *planner, uint64_t address, struct program program)
{
    g_autoptr(Body) body = address ? body_explore(planner->binary, address, NULL) : NULL;

    if (body)
        add_exits(planner, body, program);
}

static void plan_allocators(struct planner *planner, struct julia_module *runtime, unsigned version)
{
    uint64_t addresses[G_N_ELEMENTS(allocators)] = {0};

    for (size_t i = 0; i < G_N_ELEMENTS(allocators); i++) {
        if (allocators[i].versions & version)
            addresses[i] = need(planner, allocators[i].name);
        if (addresses[i] && g_hash_table_add(planner->allocators, GSIZE_TO_POINTER(addresses[i])))
            runtime->functions[runtime->count++].start = addresses[i];
    }
    qsort(runtime->functions, runtime->count, sizeof(*runtime->functions), compare_starts);
    for (size_t i = 0; i < G_N_ELEMENTS(allocators); i++)
        if (addresses[i])
            plan_allocator(planner, &allocators[i], addresses[i]);
    if (version == ON_1_12) {
        need(planner, "memory_block_usable_size");
    } else {
        plan_entry(planner, need(planner, "_jl_gc_collect"), PROGRAM(julia, julia_settle));
        plan_exits(planner, need(planner, "ijl_atexit_hook"), PROGRAM(julia, julia_settle));
    }
    runtime->counts_objects = runtime->count > 0;
}

/* Warns about the symbols that need() has not found since the last call. True if there were any. */
static bool warn_of_missing(struct planner *planner, enum diagnostic_kind kind,
                            const char *consequence)
{
    if (planner->missing->len == 0)
        return false;
    g_ptr_array_add(planner->missing, NULL);
    g_autofree char *names = g_strjoinv(", ", (char **)planner->missing->pdata);

    warn(planner->context, kind, "%s lacks the symbols %s, so %s; use a Julia that is not stripped",
         planner->module->name, names, consequence);
    g_ptr_array_set_size(planner->missing, 0);
    return true;
}

static void plan_runtime(struct planner *planner, struct julia_module *runtime)
{
    const struct context *context = planner->context;
    unsigned version = runtime->major != 1    ? 0
                       : runtime->minor == 10 ? ON_1_10
                       : runtime->minor == 12 ? ON_1_12
                                              : 0;

    bool has_counters = need(planner, "gc_num");
    guint before = planner->probes->len;

    warn_of_missing(planner, DIAG_UNSUPPORTED_RUNTIME, "there are no GC figures");
    if (has_counters && need(planner, "live_bytes"))
        plan_exits(planner, need(planner, "_jl_gc_collect"), PROGRAM(julia, julia_collected));
    runtime->sees_collections = planner->probes->len > before;
    warn_of_missing(planner, DIAG_UNSUPPORTED_RUNTIME,
                    "the heap's size and the last collections before an exit are missing");
    if (!(context->supplies & SUPPLY_OBJECTS))
        return;

    plan_entry(planner, need(planner, "ijl_new_task"), PROGRAM(julia, julia_task));
    runtime->counts_tasks =
        !warn_of_missing(planner, DIAG_UNSUPPORTED_RUNTIME, "tasks are not counted");
    if (version)
        plan_allocators(planner, runtime, version);
    else
        warn(context, DIAG_UNSUPPORTED_RUNTIME,
             "the allocators of Julia %d.%d are not known, so its objects are missing; tasks, "
             "frames and GC figures are given where their layouts check out; use Julia 1.10 "
             "or 1.12",
             runtime->major, runtime->minor);
    warn_of_missing(planner, DIAG_INEXACT_RUNTIME, "some allocations are missing or inexact");
}

/* What the function `ijl_NAME` returns, if that is a constant; else -1. */
static int constant_of(struct binary *binary, const char *name)
{
    g_autofree char *internal = g_strconcat("ijl_", name, NULL);
    uint64_t address = binary_function(binary, internal);

    return constant_result(binary, address ? address : binary_function(binary, internal + 1));
}

static struct julia_module *set_role(struct module *module, enum julia_role role, size_t functions)
{
    struct julia_module *data = g_malloc0(sizeof(*data) + functions * sizeof(*data->functions));

    data->role = role;
    return module->source_data[ORIGIN_JULIA] = data;
}

bool julia_is_loader(struct binary *binary)
{
    return binary_function(binary, "jl_load_repl") != 0;
}

void julia_plan(const struct context *context, struct module *module, GArray *probes)
{
    struct binary *binary = module->binary;
    int minor = constant_of(binary, "ver_minor");

    /* The loader exports the runtime's names too, as stubs, so test for it first. */
    if (julia_is_loader(binary)) {
        set_role(module, ROLE_LOADER, 0);
    } else if (minor >= 0) {
        g_autoptr(GHashTable) found = g_hash_table_new(NULL, NULL);
        g_autoptr(GPtrArray) missing = g_ptr_array_new();
        struct julia_module *runtime = set_role(module, ROLE_RUNTIME, G_N_ELEMENTS(allocators));

        runtime->major = constant_of(binary, "ver_major");
        runtime->minor = minor;
        if (context->supplies & PROBED_SUPPLIES)
            plan_runtime(&(struct planner){context, module, binary, probes, found, missing},
                         runtime);
    } else if (binary_function(binary, "jl_init_codegen_impl")) {
        set_role(module, ROLE_COMPILER, 0);
    } else if (binary_symbol(binary, "jl_image_pointers")) {
        set_role(module, ROLE_PRECOMPILED, 0);
    }
}
