#include "snapshot/variables.h"

#include "binary/debug/variables.h"
#include "snapshot/root_places.h"
#include "snapshot/roots.h"

static void release_variable(void *data)
{
    struct variable *variable = data;

    g_free((char *)variable->root.name);
    g_free((void *)variable->root.value);
    g_clear_pointer(&variable->words, g_array_unref);
}

GArray *variables_new(void)
{
    GArray *variables = ARRAY_OF(struct variable);

    g_array_set_clear_func(variables, release_variable);
    return variables;
}

static void walk_rank(struct scan *scan, const GArray *variables, enum root_rank rank)
{
    bool has_any = false;

    FOR_EACH (const struct variable, variable, variables) {
        if (variable->rank != rank || !variable->root.data)
            continue;
        if (!scan->walk)
            scan->walk = typed_walk_new(scan);
        typed_walk_add_root(scan->walk, &variable->root);
        has_any = true;
    }
    if (has_any)
        typed_walk_run(scan->walk);
}

/*
 * One stale word could take a whole structure, so typed pointers go before untyped words. But a
 * worker's plain pointer waits, as a global may keep its target through a void pointer. So does the
 * main thread's in a profile, where older blocks have no types.
 */
static enum root_rank turn_of(const struct scan *scan, enum root_rank rank)
{
    enum root_rank first_late =
        scan->request->has_older_blocks ? RANK_MAIN_THREAD : RANK_OTHER_THREAD;

    return rank < first_late ? RANK_OWNER : rank < RANK_LIBC ? first_late : rank;
}

void variables_claim_typed(struct scan *scan, const GArray *variables, enum root_rank turn)
{
    for (enum root_rank rank = turn; rank < RANK_COUNT; rank++)
        if (turn_of(scan, rank) == turn)
            walk_rank(scan, variables, rank);
    if (scan->walk)
        typed_walk_finish(scan->walk);
}

void variables_offer(struct scan *scan, const GArray *variables, enum root_rank rank)
{
    FOR_EACH (const struct variable, variable, variables)
        if (variable->rank == rank)
            roots_offer(scan, variable->root.name, variable->words, variable->place);
}

struct debug_data *debug_data_of(struct scan *scan, struct loaded_file *file)
{
    struct binary *binary = file_is_runtime(file) ? NULL : file_binary(scan->space, file);

    if (!binary || binary->variables)
        return binary ? variables_data(binary->variables) : NULL;
    int64_t bytes = (int64_t)binary_dwarf_bytes(binary->debug ? binary->debug : binary);
    struct debug_data *data = bytes && space_has_room(scan->space, bytes, NULL)
                                  ? type_store_open(scan->request->known->types, binary)
                                  : NULL;

    if (data)
        binary->variables = variable_index_new(binary, data);
    return data;
}
