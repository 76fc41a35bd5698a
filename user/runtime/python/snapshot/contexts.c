#include "runtime/python/snapshot/contexts.h"

#include "graph/object_marks.h"
#include "runtime/python/snapshot/nodes.h"

#define MAX_NODE_WORDS 64

void contexts_note_values(const struct object *object)
{
    struct python_heap *heap = object->heap;
    uint64_t words[MAX_NODE_WORDS];
    uint64_t length = word_at(heap, object->address + OBJECT_LENGTH);
    uint64_t count = MIN(length, MAX_NODE_WORDS);

    space_read(heap->space, object->address + object->type->basic_size, words, 8 * count);
    /* A pair without a variable leads to another node. */
    for (uint64_t i = 0; i + 1 < count; i += 2)
        if (words[i])
            g_array_append_vals(heap->context_values,
                                &(struct context_value){object->address, words[i], words[i + 1]},
                                1);
}

void contexts_claim_values(struct python_heap *heap, struct trace *trace)
{
    FOR_EACH (const struct context_value, each, heap->context_values) {
        uint32_t owner = known_object(heap, each->owner), value = known_object(heap, each->value);
        uint32_t variable = known_object(heap, each->variable);

        if (owner == NO_NODE || value == NO_NODE || variable == NO_NODE ||
            is_unclaimed(graph_node(heap->graph, variable)))
            continue;
        object_set_mark(trace, owner, MARK_LENDS);
        if (is_unclaimed(graph_node(heap->graph, value)))
            trace_claim(trace, value,
                        paths_extend(trace->paths, graph_node(heap->graph, variable)->path,
                                     LABEL_ITEM, graph_node(heap->graph, value)->kind));
    }
}
