#include "runtime/python/snapshot/roots.h"

#include "graph/object_marks.h"
#include "runtime/python/snapshot/contexts.h"
#include "runtime/python/snapshot/keys.h"

enum runner {
    RUNS_LOOP,
    RUNS_OWN_CODE,
    RUNS_INSTALLED_CODE,
    RAN_EARLIER /* the slot is stale, as references from objects explain the count */
};

static enum runner runner_of(const struct trace *trace, const struct python_root *root)
{
    const struct label *local = graph_label_at(trace->graph, root->label);

    if (root->is_guess && !object_has_mark(trace, root->node, MARK_HELD_NATIVELY))
        return RAN_EARLIER;
    if (g_str_has_prefix(local->text, "asyncio.runners:") ||
        g_str_has_prefix(local->text, "asyncio.base_events:"))
        return RUNS_LOOP;
    return local->is_own ? RUNS_OWN_CODE : RUNS_INSTALLED_CODE;
}

static void claim_locals(struct python_heap *heap, struct trace *trace, enum runner runner)
{
    FOR_EACH (const struct python_root, root, heap->locals)
        if (runner_of(trace, root) == runner &&
            graph_node(heap->graph, root->node)->flags & NODE_OBJECT)
            trace_named_root(trace, root->node, root->label);
}

/*
 * sys.modules has each module after those that it imports, but for __main__. So in that order,
 * a variable goes by the name that it was defined under.
 */
static void claim_modules(struct python_heap *heap, struct trace *trace)
{
    uint32_t main = graph_label(heap->graph, "__main__", STYLE_MODULE, true);

    for (int is_main = 0; is_main < 2; is_main++)
        FOR_EACH (const struct python_module, module, heap->modules)
            if (module->node != NO_NODE && (module->label == main) == is_main)
                trace_named_root(trace, module->node, module->label);
}

static void claim_registered(struct python_heap *heap, struct trace *trace)
{
    FOR_EACH (const struct python_root, root, heap->registered)
        if (graph_node(heap->graph, root->node)->flags & NODE_OBJECT)
            trace_root(trace, root->node, root->label);
}

static void spread_own_names(struct python_heap *heap, struct trace *trace)
{
    keys_spread_names(heap, trace);
    contexts_claim_values(heap, trace);
}

void python_roots_claim(struct python_heap *heap, struct trace *trace)
{
    object_marks_begin(trace);
    claim_modules(heap, trace);
    /* Or else any lock or task that refers to the event loop would get all that waits in it. */
    claim_locals(heap, trace, RUNS_LOOP);
    spread_own_names(heap, trace);
    trace_spread(trace, REACH_OWN_OBJECTS);
    claim_locals(heap, trace, RUNS_OWN_CODE);
    spread_own_names(heap, trace);
    claim_locals(heap, trace, RUNS_INSTALLED_CODE);
    trace_spread(trace, REACH_NAMES);
    trace_spread(trace, REACH_OWN_OBJECTS);
    claim_registered(heap, trace);
    trace_spread(trace, REACH_OBJECTS);
    /* A count may have been read at another moment than the references. */
    claim_locals(heap, trace, RAN_EARLIER);
    trace_spread(trace, REACH_OBJECTS);
}
