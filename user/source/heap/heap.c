/* Native allocators: the probes for each of their functions. */
#include "allocator/functions.h"
#include "binary/code/call_sites.h"
#include "heap/heap.skel.h"
#include "source/sampler/sampler.h"

DEFINE_BPF_CODE(heap, STACK_MAPS);

struct planner {
    const struct context *context;
    struct module *module;
    GArray *probes;
    struct heap_functions functions;
    GHashTable *may_throw; /* the escapes that a C++ exception may pass */
    bool frees;
    uint8_t traffic; /* of the function in hand */
};

static void *create(const struct context *context)
{
    context->profile->data.measured |= context->block_counters;
    return (void *)context;
}

/* Functions share code, and so sites. */
static void add(const struct planner *planner, struct probe probe, struct site site)
{
    uint64_t offset = 0;

    probe.traffic = planner->traffic;
    binary_offset_of(planner->module->binary, site.address, &offset);
    FOR_EACH (const struct probe, known, planner->probes)
        if (known->offset == offset && known->cookie.bits == site.cookie.bits &&
            known->program.member == probe.program.member)
            return;
    add_probe(planner->probes, planner->module, probe, site);
}

/* What new's handler allocates is the program's own; the handler is called through a pointer. */
static void mark_calls(const struct planner *planner, const struct heap_function *function,
                       const GArray *edges)
{
    enum inner_call kind =
        planner->frees == planner->context->frees ? INNER_AT_ANY_DEPTH : INNER_ONCE_FREES_END;

    FOR_EACH (const struct edge, edge, edges)
        if (edge->flow == FLOW_CALL && (edge->target || !function->may_throw))
            mark_inner_call(planner->context, planner->module, edge, kind);
}

static void plan_entry(const struct planner *planner, uint64_t address,
                       const struct heap_function *function)
{
    struct binary *binary = planner->module->binary;
    g_autoptr(Body) body = body_explore(binary, address, planner->functions.by_address);
    bool is_free = function->op == HEAP_FREE;
    struct site site = is_free ? entry_site_past_null_test(binary, body)
                               : entry_site(binary, body, function->arguments);

    site.cookie.op = function->op;
    site.cookie.flags |= !is_free && body->jumps_to_others ? HEAP_TAIL_CALLS : 0;
    add(planner,
        (struct probe){.program = is_free ? PROGRAM(heap, heap_free) : PROGRAM(heap, heap_request)},
        site);
    if (!is_free)
        mark_calls(planner, function, body->edges);
}

static void plan_escape(const struct planner *planner, const struct heap_function *function,
                        uint64_t address, uint8_t flags)
{
    struct site site = {address, {.flags = flags | HEAP_HAS_RETURNED}};

    /* An exception that meets a return probe aborts the program. Only a failure leads there. */
    if (function->may_throw)
        g_hash_table_add(planner->may_throw, GSIZE_TO_POINTER(address));
    if (g_hash_table_contains(planner->may_throw, GSIZE_TO_POINTER(address)))
        return;
    site.cookie.place[0] = result_place();
    site.cookie.place[1] = site.cookie.place[2] = PLACE_NONE;
    site.cookie.exit.condition = CONDITION_ALWAYS;
    if (may_plan_return_probe(planner->context, planner->module, function->name))
        add(planner, (struct probe){PROGRAM(heap, heap_exit), .on_return = function->name}, site);
}

static void plan_exits(const struct planner *planner, uint64_t address,
                       const struct heap_function *function)
{
    struct callee callee = heap_callee(&planner->functions, address);

    /* For testing the fallback, and for the floor of three traps in benchmarks. */
    callee.is_opaque = getenv("ALLOCPROF_RETURN_PROBES") != NULL;

    g_auto(CallSites) sites = find_call_sites(planner->module->binary, &callee);

    FOR_EACH (struct call_start, start, sites.starts) {
        start->site.cookie.op = function->op;
        start->site.cookie.flags |= start->condition;
        add(planner, (struct probe){.program = PROGRAM(heap, heap_start)}, start->site);
    }
    FOR_EACH (struct call_exit, exit, sites.exits) {
        exit->site.cookie.flags |= exit->has_argument * HEAP_HAS_SIZE |
                                   exit->is_status * HEAP_IS_STATUS |
                                   exit->else_fails * HEAP_ELSE_FAILS;
        add(planner, (struct probe){.program = PROGRAM(heap, heap_exit)}, exit->site);
    }
    FOR_EACH (const struct site, escape, sites.escapes)
        plan_escape(planner, function, escape->address, escape->cookie.flags);
    /* Not for an escape: where its return probe is left out, the inner allocator is all we have. */
    if (sites.exits->len)
        mark_calls(planner, function, sites.calls);
}

/* A function that only passes the call on needs no probe of its own. */
static bool only_forwards(const struct planner *planner, uint64_t address,
                          const struct heap_function *function)
{
    struct binary *binary = planner->module->binary;
    GHashTable *all = planner->functions.by_address;

    if ((function->may_throw && function->op == HEAP_MALLOC) || function->op == HEAP_FREE)
        return always_calls(binary, address, all);
    return g_hash_table_contains(all, GSIZE_TO_POINTER(jump_target(binary, address)));
}

static uint8_t traffic_of(const struct heap_function *function)
{
    if (function->op == HEAP_FREE || function->may_throw ||
        g_str_has_suffix(function->name, "malloc"))
        return MOST_TRAFFIC;
    return function->op == HEAP_CALLOC || function->op == HEAP_REALLOC;
}

static void plan_functions(struct planner *planner, bool that_may_throw)
{
    GHashTableIter each;
    void *key, *value;

    g_hash_table_iter_init(&each, planner->functions.by_address);
    while (g_hash_table_iter_next(&each, &key, &value)) {
        const struct heap_function *function = value;
        bool is_free = function->op == HEAP_FREE, frees = planner->frees;
        uint64_t address = GPOINTER_TO_SIZE(key);

        if (function->may_throw != that_may_throw || (is_free && !frees) ||
            only_forwards(planner, address, function))
            continue;
        planner->traffic = traffic_of(function);
        if (frees && !is_free)
            plan_exits(planner, address, function);
        else
            plan_entry(planner, address, function);
    }
}

static void plan_phase(struct planner planner, bool frees, enum phase phase)
{
    guint first = planner.probes->len;

    planner.frees = frees;
    plan_functions(&planner, true);
    plan_functions(&planner, false);
    keep_to_phase(planner.context, planner.probes, first, phase);
}

static void plan(void *state, struct module *module, GArray *probes)
{
    /* Our sampler passes every call on. */
    if (is_sampler(module->binary)) {
        module->is_hidden = true;
        return;
    }
    const struct context *context = state;
    g_autoptr(GHashTable) may_throw = g_hash_table_new(NULL, NULL);
    struct planner planner = {context, module, probes, find_heap_functions(module->binary),
                              .may_throw = may_throw};

    warn_if_allocator_is_inlined(state, module);
    module->forbids_returns |= planner.functions.takes_backtraces;
    /* The bursts' come first, so that a call that both phases mark has the mark for both. */
    if (context->frees && context->is_exact_at_first)
        plan_phase(planner, false, PHASE_BURSTS);
    plan_phase(planner, context->frees, context->frees ? PHASE_EXACT : PHASE_ANY);
    g_hash_table_unref(planner.functions.by_address);
}

static struct row_meaning describe(void *state, struct image *image G_GNUC_UNUSED,
                                   const struct row *row G_GNUC_UNUSED)
{
    const struct context *context = state;

    return (struct row_meaning){NULL, context->block_counters};
}

const struct source heap_source = {
    .origin = ORIGIN_NATIVE,
    .code = &heap_code,
    .create = create,
    .plan = plan,
    .describe = describe,
};
