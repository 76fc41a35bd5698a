#include "why/evidence.h"

#include "snapshot/stacks.h"
#include "why/whole.h"

/* The first toucher of a smaller block's page is whoever found the heap used up. */
#define LEAST_TOUCHED_BLOCK (256 << 10)

struct gathering {
    const struct scan *scan;
    struct profile *snapshot;
    GHashTable *stacks; /* the run's -> the snapshot's */
    GArray *evidence;
};

static struct stack *copy_stack(const struct gathering *gathering, const struct stack *stack)
{
    struct profile *profile = gathering->snapshot;
    struct stack *copy = g_hash_table_lookup(gathering->stacks, stack);

    if (copy)
        return copy;
    g_autoptr(GPtrArray) frames = g_ptr_array_sized_new(stack->depth);

    for (guint i = 0; i < stack->depth; i++) {
        struct frame frame = *stack->frames[i];

        frame.function = profile_function(profile, *frame.function);
        g_ptr_array_add(frames, (void *)profile_frame_at(profile, frame));
    }
    copy = profile_stack(profile, frames, stack->truncated);
    g_hash_table_insert(gathering->stacks, (void *)stack, copy);
    return copy;
}

/* NULL if no block is there. */
static const char *row_of_node(const struct scan *scan, uint32_t node, bool is_copied)
{
    const char *holder = scan_verdict(scan, node).holder;
    g_autofree char *row = holder ? whole_row_of_block(holder, scan->collected, is_copied) : NULL;
    g_autofree char *safe = row ? printable(row) : NULL;

    return g_intern_string(safe);
}

static void add_block(void *data, const struct sample *maker, uint32_t node, int64_t bytes,
                      struct credibility credibility)
{
    const struct gathering *gathering = data;
    struct graph *graph = gathering->scan->graph;
    struct evidence evidence = {.holder = g_intern_string(HOLDER_ANONYMOUS),
                                .making = {copy_stack(gathering, maker->stack), bytes, false},
                                .credibility = credibility};

    if (node != NO_NODE) {
        struct range block = graph_block_of(graph, node);

        evidence.holder = row_of_node(gathering->scan, node, false);
        evidence.type = g_intern_string(graph_kind_at(graph, graph_node(graph, node)->kind)->name);
        evidence.size_class = size_class_of(block.end - block.start);
    }
    g_array_append_val(gathering->evidence, evidence);
}

static bool is_in_stack(const struct scan *scan, uint64_t address)
{
    FOR_EACH (const struct thread_stack, stack, scan->stacks)
        if (address >= stack->range.start && address < stack->range.end)
            return true;
    return false;
}

/* NULL where the first touch says nothing of who is to blame. */
static const char *row_of_page(const struct scan *scan, const char *type, uint64_t address)
{
    struct range block;
    uint32_t node = graph_find(scan->graph, address, &block);
    bool is_copied = g_strcmp0(type, COPIED_PAGE_TYPE) == 0;

    if (g_strcmp0(type, SHARED_PAGE_TYPE) == 0)
        return g_intern_string(ROW_SHARED);
    if (node != NO_NODE)
        return is_copied || block.end - block.start >= LEAST_TOUCHED_BLOCK
                   ? row_of_node(scan, node, is_copied)
                   : NULL;
    if (is_copied || scan->collected || scan->unwalked_allocator ||
        ranges_contain(scan->heap_ranges, address) || is_in_stack(scan, address))
        return NULL;
    return g_intern_string(HOLDER_ANONYMOUS);
}

static void add_pages(const struct gathering *gathering, struct run *run)
{
    g_autoptr(GArray) runs = steer_list_pages(run, gathering->scan->request->pid);

    FOR_EACH (const struct live_block, pages, runs) {
        const struct sample *toucher = steer_sample(run, pages->row);
        uint64_t address = (pages->range.start + pages->range.end) / 2 - PAGE_BYTES / 4;
        const char *row = toucher ? row_of_page(gathering->scan, toucher->type, address) : NULL;

        if (row)
            g_array_append_vals(gathering->evidence,
                                &(struct evidence){row,
                                                   .making = {copy_stack(gathering, toucher->stack),
                                                              pages->bytes, true},
                                                   .credibility = {1, 1}},
                                1);
    }
}

void evidence_gather(const struct observations *seen, const struct scan *scan,
                     struct profile *snapshot, GArray *evidence)
{
    g_autoptr(GHashTable) stacks = g_hash_table_new(NULL, NULL);
    struct gathering gathering = {scan, snapshot, stacks, evidence};

    if (seen->run)
        witnesses_visit(seen->witnesses, seen->run, scan, add_block, &gathering);
    if (seen->follows_pages)
        add_pages(&gathering, seen->run);
}
