#include "source/sampler/hook_plan.h"

#include "allocator/functions.h"
#include "binary/elf/symbols.h"

/* Deeper calls of the allocator are for its own records, or for an error message. */
#define MAX_CALL_DEPTH 2
#define MAX_ROUNDS 8
#define MAX_EXPLORED 256 /* functions, for each that is hooked */

struct planner {
    struct binary *binary;
    struct heap_functions functions;
    GHashTable *allocating, *releasing; /* the addresses of functions that may */
    GHashTable *probed;                 /* the addresses at which exact mode has probes */
    GHashTable *planned;                /* the entries that have their stubs */
    struct hook_plan *plan;
};

/* ---- Exact mode's probes ---- */

static void add_address(GHashTable *set, uint64_t address)
{
    g_hash_table_add(set, GSIZE_TO_POINTER(address));
}

static void note_probes(struct planner *p, uint64_t address, const struct heap_function *function)
{
    g_autoptr(Body) body = body_explore(p->binary, address, p->functions.by_address);

    if (function->op == HEAP_FREE) {
        add_address(p->probed, entry_site_past_null_test(p->binary, body).address);
        return;
    }
    struct callee callee = heap_callee(&p->functions, address);
    g_auto(CallSites) sites = find_call_sites(p->binary, &callee);

    add_address(p->probed, entry_site(p->binary, body, function->arguments).address);
    FOR_EACH (const struct call_start, start, sites.starts)
        add_address(p->probed, start->site.address);
    FOR_EACH (const struct call_exit, exit, sites.exits)
        add_address(p->probed, exit->site.address);
    FOR_EACH (const struct site, escape, sites.escapes)
        add_address(p->probed, escape->address);
}

/* ---- Functions that call one another ---- */

/* An indirect call or jump is suspect only in `own`: further on, it leads to a user's callback. */
static bool may_reach(const struct planner *p, uint64_t entry, struct range own, int depth,
                      GHashTable *seen)
{
    g_autoptr(Body) body = body_explore(p->binary, entry, p->allocating);

    FOR_EACH (const struct edge, edge, body->edges) {
        bool is_call = edge->flow == FLOW_CALL;

        if (g_hash_table_contains(p->allocating, GSIZE_TO_POINTER(edge->target)))
            return true;
        if (!edge->target && (is_call || edge->flow == FLOW_JUMP)) {
            const char *import = imported_name(p->binary, edge->address);

            if (import ? is_allocating_import(import)
                       : edge->address >= own.start && edge->address < own.end)
                return true;
        } else if (is_call && depth < MAX_CALL_DEPTH && g_hash_table_size(seen) < MAX_EXPLORED &&
                   g_hash_table_add(seen, GSIZE_TO_POINTER(edge->target)) &&
                   may_reach(p, edge->target, own, depth + 1, seen)) {
            return true;
        }
    }
    return false;
}

static bool may_pass_on(const struct planner *p, uint64_t entry)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    return may_reach(p, entry, function_extent(p->binary, entry), 0, seen);
}

static bool is_memory_function(struct binary *binary, uint64_t address)
{
    const struct symbol *symbol = binary_symbol_at(binary, address);

    return symbol && g_str_has_prefix(symbol->name, "mem");
}

/* Whether a function without a hook gets its blocks from those that have one. */
static bool is_counted_by_callees(const struct planner *p, uint64_t entry,
                                  const struct heap_function *function)
{
    g_autoptr(Body) body = body_explore(p->binary, entry, p->functions.by_address);
    bool calls_allocator = false, calls_others = body->has_unknown_jumps;

    FOR_EACH (const struct edge, edge, body->edges) {
        void *target = GSIZE_TO_POINTER(edge->target);

        calls_allocator |=
            target && edge->target != entry && g_hash_table_contains(p->allocating, target);
        calls_others |= edge->flow == FLOW_CALL && !imported_name(p->binary, edge->address) &&
                        !g_hash_table_contains(p->functions.by_address, target) &&
                        !is_memory_function(p->binary, edge->target);
    }
    /* A throwing realloc calls the handler too. Only a malloc may have a fast path of its own. */
    return calls_allocator && function->op != HEAP_MALLOC &&
           (!calls_others || (function->may_throw && function->op == HEAP_REALLOC));
}

/* ---- One function ---- */

static struct stub stub_for(const struct heap_function *function)
{
    int second = function->arguments.position[1] ? 1 : NO_ARGUMENT;
    int third = function->arguments.position[2] ? 2 : NO_ARGUMENT;
    static const enum hook_kind kinds[] = {
        [HEAP_MALLOC] = HOOK_MALLOC,     [HEAP_CALLOC] = HOOK_MALLOC,
        [HEAP_STRDUP] = HOOK_STRDUP,     [HEAP_POSIX_MEMALIGN] = HOOK_POSIX_MEMALIGN,
        [HEAP_FREE] = HOOK_FREE,         [HEAP_REALLOC] = HOOK_REALLOC,
        [HEAP_REALLOCF] = HOOK_REALLOCF, [HEAP_RESIZE] = HOOK_RESIZE};
    struct hook hook = {.kind = kinds[function->op], .stand_in = function->stand_in.address};

    if (function->op == HEAP_FREE)
        return (struct stub){.arguments = {NO_ARGUMENT, 0, NO_ARGUMENT}, .hook = hook};
    if (function->op == HEAP_CALLOC)
        return (struct stub){.arguments = {0, NO_ARGUMENT, second}, .hook = hook};
    return (struct stub){.arguments = {0, second, third}, .hook = hook};
}

/* A stand-in may need one argument more, an alignment or a heap, which takes the pointer's place.
 */
static void pass_to_stand_in(struct arguments passed, struct arguments *followed, struct stub *stub)
{
    for (int i = 0; i < HOOK_OPERANDS && passed.position[i]; i++) {
        int index = 0;

        while (index < 2 && followed->position[index] &&
               followed->position[index] != passed.position[i])
            index++;
        if (!followed->position[index]) {
            followed->position[index] = passed.position[i];
            stub->arguments[OPERAND_POINTER] = index;
        }
        for (int operand = 0; operand < HOOK_OPERANDS; operand++)
            if (stub->arguments[operand] == index)
                stub->hook.stand_in_operands[i] = operand;
    }
}

/* A second site is harmless to a free, and to a call that the first has wrapped. */
static bool find_sites(struct binary *binary, struct hooked_function *hooked, GArray *sites)
{
    if (find_hook_sites(binary, hooked, sites))
        return true;
    hooked->may_repeat = !hooked->is_left;
    return hooked->may_repeat && find_hook_sites(binary, hooked, sites);
}

static bool add_stubs(struct planner *p, uint64_t entry, const struct heap_function *function)
{
    bool allocates = function->op != HEAP_FREE;
    struct hooked_function hooked = {
        .callee = {entry, function->arguments, .stores_result = function->op == HEAP_POSIX_MEMALIGN,
                   .others = allocates ? p->allocating : p->releasing,
                   .is_other = is_allocator_import},
        .released = !allocates                         ? 0
                    : HEAP_HAS_OLD_BLOCK(function->op) ? 1
                                                       : -1,
        .allocates = allocates,
        .is_left = function->may_throw,
        .has_no_sites = function->may_throw && !function->stand_in.address,
        .avoided = p->probed};
    g_autoptr(GArray) sites = ARRAY_OF(struct hook_site);
    struct stub stub = stub_for(function);

    if (g_hash_table_contains(p->planned, GSIZE_TO_POINTER(entry)))
        return true;
    hooked.callee.count = MAX(stub.arguments[OPERAND_COUNT], 0);
    pass_to_stand_in(function->stand_in.arguments, &hooked.callee.arguments, &stub);
    if (!find_sites(p->binary, &hooked, sites))
        return false;
    add_address(p->planned, entry);
    stub.is_usual =
        g_str_has_suffix(function->name, "malloc") && function->arguments.position[0] == 1;
    stub.counts_down = allocates && sites->len && !hooked.may_repeat &&
                       function->op != HEAP_STRDUP &&
                       (function->may_throw || !may_pass_on(p, entry));
    FOR_EACH (const struct hook_site, site, sites) {
        struct stub each = stub;

        each.site = *site;
        if (site->has_product)
            each.arguments[OPERAND_COUNT] = NO_ARGUMENT;
        g_array_append_val(p->plan->stubs, each);
    }
    return true;
}

/* A function that is one jump has no room for both a hook and a probe, but its target has. */
static uint64_t body_of(const struct planner *p, uint64_t address,
                        const struct heap_function *function)
{
    /* An added argument may turn a free into something else. For these, it is a mere option. */
    const uint8_t *position = function->arguments.position;
    bool has_options = function->op == HEAP_MALLOC || function->op == HEAP_REALLOC;
    int kept = has_options && !function->may_throw ? MAX(position[0], position[2]) : 0;
    uint64_t target = thunk_target(p->binary, address, kept);

    return g_hash_table_contains(p->functions.by_address, GSIZE_TO_POINTER(target)) ? 0 : target;
}

static bool forget(struct planner *p, uint64_t address)
{
    bool allocated = g_hash_table_remove(p->allocating, GSIZE_TO_POINTER(address));

    return g_hash_table_remove(p->releasing, GSIZE_TO_POINTER(address)) || allocated;
}

/* Returns whether other functions can no longer leave their calls to it, or to its body. */
static bool plan_function(struct planner *p, uint64_t address, const struct heap_function *function)
{
    uint64_t body = body_of(p, address, function);

    if (body && add_stubs(p, body, function))
        return false;
    if (forget(p, body))
        return true;
    if (add_stubs(p, address, function))
        return false;
    if (function->op == HEAP_FREE)
        g_ptr_array_add(p->plan->unhooked, g_strdup(function->name));
    else if (!is_counted_by_callees(p, address, function))
        g_ptr_array_add(p->plan->missed, g_strdup(function->name));
    return forget(p, address);
}

/* Returns whether the plan holds: no function relies on one that turned out to have no hook. */
static bool plan_functions(struct planner *p, const GList *addresses)
{
    bool holds = true;

    g_hash_table_remove_all(p->planned);
    g_array_set_size(p->plan->stubs, 0);
    g_ptr_array_set_size(p->plan->unhooked, 0);
    g_ptr_array_set_size(p->plan->missed, 0);
    for (const GList *each = addresses; each; each = each->next)
        holds &= !plan_function(p, GPOINTER_TO_SIZE(each->data),
                                g_hash_table_lookup(p->functions.by_address, each->data));
    return holds;
}

/* ---- The file ---- */

static void classify(struct planner *p, uint64_t address, const struct heap_function *function)
{
    if (address && function->op != HEAP_FREE)
        add_address(p->allocating, address);
    if (address && function->op >= HEAP_FREE)
        add_address(p->releasing, address);
}

static int compare_pointers(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

/* The last hook goes in first and out last, so it should be one that runs, to undo the others. */
static int rank_of(const struct stub *stub)
{
    return stub->hook.kind == HOOK_FREE ? 0 : 1 + stub->is_usual;
}

static int compare_stubs(const void *a, const void *b)
{
    int order = rank_of(a) - rank_of(b);

    return order ? order : compare_starts(a, b);
}

/* A program with an allocator of its own may import dlsym for other reasons. */
static bool only_passes_on(const struct planner *p)
{
    return p->functions.is_interposer && may_pass_on(p, binary_function(p->binary, "malloc"));
}

bool plan_hooks(struct binary *binary, struct hook_plan *plan)
{
    g_autoptr(GHashTable) allocating = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) releasing = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) probed = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) planned = g_hash_table_new(NULL, NULL);
    struct planner p = {binary, find_heap_functions(binary), allocating, releasing, probed, planned,
                        plan};
    g_autoptr(GHashTable) all = p.functions.by_address;
    g_autoptr(GList) addresses = g_list_sort(g_hash_table_get_keys(all), compare_pointers);

    for (const GList *each = addresses; each; each = each->next) {
        uint64_t address = GPOINTER_TO_SIZE(each->data);
        const struct heap_function *function = g_hash_table_lookup(all, each->data);

        classify(&p, address, function);
        classify(&p, body_of(&p, address, function), function);
        note_probes(&p, address, function);
    }
    if (!addresses || only_passes_on(&p))
        return false;
    *plan = (struct hook_plan){ARRAY_OF(struct stub), g_ptr_array_new_with_free_func(g_free),
                               g_ptr_array_new_with_free_func(g_free)};
    for (int round = 1; !plan_functions(&p, addresses) && round < MAX_ROUNDS; round++)
        continue;
    g_array_sort(plan->stubs, compare_stubs);
    return true;
}
