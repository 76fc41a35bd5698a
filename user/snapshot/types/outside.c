/* Values that are in none of the graph's blocks, but lead to some. */
#include "snapshot/stacks.h"
#include "snapshot/types/state.h"

#define MAX_OUTSIDE 65536

/* Its size is not known. */
static bool as_outside(struct item *item, uint64_t end)
{
    *item = (struct item){item->address, {item->address, end}, NO_NODE, .count = 1};
    return true;
}

bool as_newer(struct typed_walk *walk, struct item *item, bool must_be_in_heap)
{
    const struct scan *scan = walk->scan;

    if (!scan->has_run || walk->only_names || scan->listed ||
        (item->node != NO_NODE && bits_have(walk->typed, item->node)) ||
        (item->node != NO_NODE && !(graph_node(walk->graph, item->node)->flags & NODE_FREE)))
        return false;
    const struct vma *mapping = space_mapping_at(scan->space, item->address);

    return mapping && mapping->is_anonymous &&
           (!must_be_in_heap || ranges_contain(scan->heap_ranges, item->address) ||
            ranges_contain(scan->heap_ranges, mapping->range.start)) &&
           !stack_at(scan->stacks, item->address) && as_outside(item, mapping->range.end);
}

/* The frame that has the object may lack debug data, or a place for its variable. */
bool as_on_stack(struct typed_walk *walk, struct item *item)
{
    const struct thread_stack *stack = item->node == NO_NODE && !walk->only_names
                                           ? stack_at(walk->scan->stacks, item->address)
                                           : NULL;

    if (stack)
        FOR_EACH (const struct thread_state, thread, walk->scan->threads)
            if (thread->stack_pointer >= stack->range.start &&
                thread->stack_pointer <= item->address)
                return as_outside(item, stack->range.end);
    return false;
}

void outside_visit(struct typed_walk *walk, const struct batch *batch, struct item item)
{
    struct batch_key key = batch->key;
    bool is_on_stack = stack_at(walk->scan->stacks, item.address);

    if (!key.layout->slots->len || g_hash_table_size(walk->outside) >= MAX_OUTSIDE ||
        !g_hash_table_add(walk->outside, GSIZE_TO_POINTER(item.address ^ key.layout->size << 48)))
        return;
    if (key.arrival != AS_PART) {
        item.block.end = MIN(item.block.end, item.address + key.layout->size);
        key.is_step |= key.layout->has_links && !is_on_stack;
    }
    key.arrival = is_on_stack ? AS_VARIABLE : AS_NEWER;
    key.is_doubtful = true;

    struct visit visit = visit_of(walk, batch_for(walk, key), &item);

    if (visit.batch && (key.is_table || is_plausible(&visit, 0)))
        visit_item(walk, visit.batch, &item);
}
