#include "runtime/python/plan.h"

#include <string.h>

#include "binary/elf/symbols.h"

/* With more than one site in this many unresolved, the counts would mislead. */
#define TOLERATED_MISSES 20

static struct program program_for(enum python_op op)
{
    if (op == PYTHON_FREE || op == PYTHON_DESTROY)
        return PROGRAM(python, python_release);
    return op == PYTHON_CREATE ? PROGRAM(python, python_create) : PROGRAM(python, python_allocate);
}

static void add(GArray *probes, const struct module *module, struct program program,
                struct site site)
{
    add_probe(probes, module, (struct probe){.program = program}, site);
}

/* Returns the recipe's index in the kernel's array, or -1. Most sites share a recipe. */
static int store_recipe(const struct context *context, GArray *recipes,
                        const struct python_recipe *recipe)
{
    uint32_t index;

    for (index = 0; index < recipes->len; index++)
        if (memcmp(&g_array_index(recipes, struct python_recipe, index), recipe, sizeof(*recipe)) ==
            0)
            return (int)index;
    if (!map_update(MAP(context->kernel, python, python_recipes), &index, recipe))
        return -1;
    g_array_append_vals(recipes, recipe, 1);
    return (int)index;
}

static const char *find_sites(struct binary *binary, struct build *build, GArray *sites)
{
    if (!find_tracing(binary, build))
        return "the sites where it makes objects cannot be found";
    if (!find_allocator(binary, build))
        return "the sites of its allocator cannot be found";
    build->missed_sites = find_object_sites(binary, build, sites);
    return NULL;
}

static const char *plan_objects(const struct context *context, struct module *module,
                                struct build *build, const GArray *sites, GArray *recipes,
                                GArray *probes)
{
    int counts[PYTHON_OP_COUNT] = {0};

    FOR_EACH (const struct python_site, site, sites) {
        int recipe = store_recipe(context, recipes, &site->recipe);
        union python_cookie cookie = {.op = site->op,
                                      .condition = site->condition,
                                      .flags = site->stepped ? SITE_STEPPED : 0,
                                      .recipe = recipe};
        bool is_free = site->op == PYTHON_FREE || site->op == PYTHON_DESTROY;
        guint first = probes->len;

        counts[site->op]++;
        if (recipe < 0)
            build->missed_sites++;
        else if (context->frees || !is_free)
            add(probes, module, program_for(site->op), (struct site){site->address, cookie.common});
        keep_to_phase(context, probes, first, is_free ? PHASE_EXACT : PHASE_ANY);
    }
    if (!counts[PYTHON_CREATE] || (build_has_tracer(build) && !counts[PYTHON_DESTROY]) ||
        (guint)build->missed_sites > sites->len / TOLERATED_MISSES)
        return "the sites where it makes and frees objects cannot all be found";
    return NULL;
}

static void plan_collector(struct module *module, struct build *build, GArray *probes)
{
    g_autoptr(GArray) sites = ARRAY_OF(struct gc_site);

    find_gc_sites(module->binary, sites);
    build->has_gc_sites = sites->len > 0;
    FOR_EACH (const struct gc_site, site, sites) {
        struct probe probe = {.program = site->is_end ? PROGRAM(python, python_gc_end)
                                                      : PROGRAM(python, python_gc_begin)};

        if (site->semaphore)
            build->has_gc_sites &=
                binary_offset_of(module->binary, site->semaphore, &probe.semaphore);
        add_probe(probes, module, probe, site->site);
    }
}

static void plan_shutdown(const struct context *context, struct module *module, GArray *probes)
{
    uint64_t finalize = binary_function(module->binary, "Py_FinalizeEx");
    uint64_t collect = binary_function(module->binary, "PyGC_Collect");
    g_autoptr(GArray) exits = ARRAY_OF(struct site);
    g_autoptr(Body) body = body_explore(module->binary, finalize, NULL);

    exit_sites(module->binary, body, exits);
    FOR_EACH (const struct site, site, exits)
        add(probes, module, PROGRAM(python, python_shutdown_end), *site);
    if (context->supplies & SUPPLY_PICKS && collect)
        add(probes, module, PROGRAM(python, python_shutdown_begin), (struct site){collect, {0}});
}

void plan_interpreter(const struct context *context, struct module *module, struct build *build,
                      GArray *recipes, GArray *probes)
{
    guint others = probes->len;
    bool has_probes = context->supplies & PROBED_SUPPLIES;
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) sites = ARRAY_OF(struct python_site);

    /* First, as the code may be loading meanwhile. */
    if (context->supplies & SUPPLY_OBJECTS)
        build->problem = find_sites(module->binary, build, sites);
    if (has_probes && !kernel_load(context->kernel, &python_code, &error)) {
        build->problem = profile_string(context->profile, error->message);
        build->is_our_problem = true;
        return;
    }
    if (context->supplies & SUPPLY_OBJECTS && !build->problem)
        build->problem = plan_objects(context, module, build, sites, recipes, probes);
    if (context->supplies & SUPPLY_GC_PAUSES)
        plan_collector(module, build, probes);
    build->shared.stops_at_shutdown = !!(context->supplies & SUPPLY_SHUTDOWN);
    if (build->shared.stops_at_shutdown && has_probes)
        plan_shutdown(context, module, probes);
    build->shared.is_sampled = !(context->supplies & (SUPPLY_OBJECTS | SUPPLY_GC_PAUSES));
    build->shared.frees = context->frees;
    if (!build->problem && !map_update(kernel_shared_map(context->kernel, SHARED_python_builds),
                                       &module->id, &build->shared))
        build->problem = "too many builds of Python are running";
    if (build->problem)
        g_array_set_size(probes, others);
}
