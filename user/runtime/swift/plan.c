#include "runtime/swift/plan.h"

#include "binary/code/call_sites.h"
#include "binary/elf/symbols.h"
#include "swift/abi.h"

struct swift_function {
    const char *name;
    enum swift_op op;
    struct arguments arguments; /* in the order that enum swift_op gives */
};

/* The bridgeObject and error families, and swift_task_create, lead to these. */
static const struct swift_function functions[] = {
    {"swift_allocObject", SWIFT_ALLOC_OBJECT, {{1, 2}}},
    {"swift_bufferAllocate", SWIFT_ALLOC_OBJECT, {{1, 2}}},
    {"swift_allocBox", SWIFT_ALLOC_BOX, {{1}}},
    {"swift_initStackObject", SWIFT_STACK_OBJECT, {{1}}},
    {"swift_task_create_common", SWIFT_TASK, {{2}}},

    {"swift_retain", SWIFT_RETAIN, {{1}}},
    {"swift_retain_n", SWIFT_RETAIN, {{1, 2}}},
    {"swift_nonatomic_retain", SWIFT_RETAIN, {{1}}},
    {"swift_nonatomic_retain_n", SWIFT_RETAIN, {{1, 2}}},
    {"swift_unownedRetainStrong", SWIFT_RETAIN, {{1}}},
    {"swift_nonatomic_unownedRetainStrong", SWIFT_RETAIN, {{1}}},
    {"swift_unownedRetainStrongAndRelease", SWIFT_RETAIN, {{1}}},
    {"swift_nonatomic_unownedRetainStrongAndRelease", SWIFT_RETAIN, {{1}}},
    {"swift_weakLoadStrong", SWIFT_LOAD, {{0}}},
    {"swift_weakTakeStrong", SWIFT_LOAD, {{0}}},
    {"swift_tryRetain", SWIFT_LOAD, {{0}}},
    {"swift_allocEmptyBox", SWIFT_LOAD, {{0}}},

    {"swift_release", SWIFT_RELEASE, {{1}}},
    {"swift_release_n", SWIFT_RELEASE, {{1, 2}}},
    {"swift_nonatomic_release", SWIFT_RELEASE, {{1}}},
    {"swift_nonatomic_release_n", SWIFT_RELEASE, {{1, 2}}},
    {"swift_makeBoxUnique", SWIFT_COPY_BOX, {{1}}},

    {"swift_setDeallocating", SWIFT_DROP, {{1}}},
    {"swift_deallocPartialClassInstance", SWIFT_DROP, {{1}}},
    {"swift_deallocBox", SWIFT_DROP, {{1}}},
    {"swift_deallocUninitializedObject", SWIFT_DISCARD, {{1}}},
    {"swift_deallocObject", SWIFT_FREE, {{1}}},
};

struct planner {
    struct module *module;
    GHashTable *found; /* address -> struct swift_function */
    GArray *probes;
};

/* What an operation does to the balance: 1, -1 or 0; and 2 if it also makes an object. */
static int effect_of(enum swift_op op)
{
    switch (op) {
    case SWIFT_ALLOC_OBJECT:
    case SWIFT_ALLOC_BOX:
    case SWIFT_STACK_OBJECT:
    case SWIFT_TASK:
        return 2;
    case SWIFT_RETAIN:
    case SWIFT_LOAD:
        return 1;
    case SWIFT_FREE:
        return 0;
    default:
        return -1;
    }
}

static const struct swift_function *callee(const struct planner *planner, const struct body *body,
                                           guint edge)
{
    uint64_t target = g_array_index(body->edges, struct edge, edge).target;

    return target == body->entry ? NULL
                                 : g_hash_table_lookup(planner->found, GSIZE_TO_POINTER(target));
}

/* If one of these functions calls another with the same effect, only the callee is probed. */
static bool passes_on(const struct planner *planner, const struct body *body, enum swift_op op)
{
    for (guint i = 0; op != SWIFT_TASK && i < body->edges->len; i++)
        if (callee(planner, body, i) && effect_of(callee(planner, body, i)->op) == effect_of(op))
            return true;
    return false;
}

static void add(const struct planner *planner, struct program program, struct site site)
{
    add_probe(planner->probes, planner->module, (struct probe){.program = program}, site);
}

static void plan_outcomes(const struct planner *planner, const struct body *body, enum swift_op op)
{
    g_autoptr(GArray) exits = ARRAY_OF(struct site);

    if (op == SWIFT_LOAD)
        exit_sites(planner->module->binary, body, exits);
    FOR_EACH (const struct site, site, exits)
        add(planner, PROGRAM(swift, swift_loaded), *site);
    for (guint i = 0; op == SWIFT_COPY_BOX && i < body->edges->len; i++)
        if (callee(planner, body, i) && callee(planner, body, i)->op == SWIFT_ALLOC_BOX)
            add(planner, PROGRAM(swift, swift_box_copied),
                (struct site){g_array_index(body->edges, struct edge, i).address, {0}});
}

/* The runtime leaves by a pointer only when Apple's Instruments has replaced its functions. */
static void plan_results(const struct planner *planner, const struct body *body)
{
    struct callee callee = {body->entry, .needs_start = true, .is_interposer = true};
    g_auto(CallSites) sites = find_call_sites(planner->module->binary, &callee);

    FOR_EACH (const struct call_exit, exit, sites.exits)
        add(planner, PROGRAM(swift, swift_allocated), exit->site);
}

static void plan_function(const struct planner *planner, const struct body *body,
                          const struct swift_function *function, bool frees)
{
    enum swift_op op = function->op;
    bool allocates = op == SWIFT_ALLOC_OBJECT || op == SWIFT_ALLOC_BOX;
    bool followed = frees && allocates;
    struct site site = entry_site(planner->module->binary, body, function->arguments);

    site.cookie.op = op;
    site.cookie.flags |= followed ? SWIFT_FOLLOWED : 0;
    if (followed)
        plan_results(planner, body);
    if (allocates || op == SWIFT_TASK || (frees && op == SWIFT_STACK_OBJECT))
        add(planner, PROGRAM(swift, swift_new), site);
    if (op == SWIFT_RETAIN || op == SWIFT_RELEASE ||
        (frees && (op == SWIFT_DROP || op == SWIFT_DISCARD)))
        add(planner, PROGRAM(swift, swift_count), site);
    if (frees && (op == SWIFT_FREE || op == SWIFT_DISCARD))
        add(planner, PROGRAM(swift, swift_free), site);
    if (op == SWIFT_LOAD || op == SWIFT_COPY_BOX) {
        /* The entry may also be an exit. */
        add_probe(planner->probes, planner->module,
                  (struct probe){PROGRAM(swift, swift_may_count), .order = RUN_FIRST}, site);
        plan_outcomes(planner, body, op);
    }
}

void plan_swift(struct module *module, bool frees, GArray *probes)
{
    g_autoptr(GHashTable) found = g_hash_table_new(NULL, NULL);
    struct planner planner = {module, found, probes};
    GHashTableIter each;
    void *address, *value;

    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++) {
        address = GSIZE_TO_POINTER(binary_function(module->binary, functions[i].name));
        if (address && !g_hash_table_contains(found, address))
            g_hash_table_insert(found, address, (void *)&functions[i]);
    }
    for (g_hash_table_iter_init(&each, found); g_hash_table_iter_next(&each, &address, &value);) {
        const struct swift_function *function = value;
        g_autoptr(Body) body = body_explore(module->binary, GPOINTER_TO_SIZE(address), found);

        if (!passes_on(&planner, body, function->op))
            plan_function(&planner, body, function, frees);
    }
}
