#include "snapshot/types/flatten.h"
#include "snapshot/types/state.h"

#define LEAST_SLOTS (1 << 24)
#define SLOTS_PER_WORD 4

struct root {
    struct layout *layout;
    uint32_t label, order;
    enum root_sort sort;
    struct range range;
    uint8_t *value;
};

static void clear_root(void *root)
{
    g_free(((struct root *)root)->value);
}

struct typed_walk *typed_walk_new(struct scan *scan)
{
    struct typed_walk *walk =
        NEW(struct typed_walk, scan, scan->graph, layouts_new(), ARRAY_OF(struct root),
            .classes = g_hash_table_new(NULL, NULL), .outside = g_hash_table_new(NULL, NULL),
            .typed = bits_new(scan->graph->nodes->len), .budget = LEAST_SLOTS);

    g_array_set_clear_func(walk->roots, clear_root);
    batches_init(walk);
    FOR_EACH (const struct vma, mapping, space_mappings(scan->space))
        walk->budget += SLOTS_PER_WORD * mapping->resident / (int64_t)sizeof(uint64_t);
    return walk;
}

void typed_walk_free(struct typed_walk *walk)
{
    if (!walk)
        return;
    layouts_free(walk->layouts);
    g_array_unref(walk->roots);
    g_hash_table_unref(walk->batches);
    g_sequence_free(walk->queue);
    g_hash_table_unref(walk->classes);
    g_hash_table_unref(walk->outside);
    g_free(walk->typed);
    g_free(walk->closed);
    g_free(walk);
}

uint64_t typed_size(struct debug_data *data, Dwarf_Die type)
{
    return library_size(type_behind(data, type));
}

void typed_walk_add_root(struct typed_walk *walk, const struct typed_root *root)
{
    struct layout *layout = layout_ready(
        walk->layouts, layout_of(walk->layouts, type_behind(root->data, root->type), 0));

    if (!layout || !layout->slots->len)
        return;
    uint64_t size = root->value ? MIN(root->value_size, layout->size) : layout->size;

    g_array_append_vals(
        walk->roots,
        &(struct root){layout,
                       graph_label(walk->graph, root->name, STYLE_NATIVE_ROOT, false),
                       walk->roots->len,
                       root->sort,
                       {root->address, root->address + size},
                       root->value ? g_memdup2(root->value, size) : NULL},
        1);
}

static int compare_roots(const void *one, const void *other)
{
    const struct root *a = one, *b = other;

    return a->sort != b->sort ? (int)a->sort - (int)b->sort : (int)a->order - (int)b->order;
}

static void visit_root(struct typed_walk *walk, const struct root *root)
{
    struct batch_key key = {
        root->layout, paths_extend(walk->scan->trace.paths, NO_PATH, root->label, KIND_NATIVE),
        .arrival = AS_VARIABLE, .is_doubtful = root->sort >= ROOT_LOCAL};
    struct visit visit = {walk,
                          batch_for(walk, key),
                          root->range.start,
                          .start = root->range.start,
                          .end = root->range.end,
                          .bytes = root->value};

    if (visit.batch)
        visit_elements(&visit, 1);
    visits_flush(walk);
}

static void note_closed(struct typed_walk *walk)
{
    unsigned flags = NODE_FREE | NODE_OBJECT | NODE_TABLE | NODE_SPARE | NODE_PART | NODE_UNLISTED |
                     NODE_SEALED | (walk->only_names ? 0 : NODE_CLAIMED) |
                     (walk->scan->trace.skips_older ? NODE_OLDER : 0);

    if (walk->is_current)
        return;
    walk->is_current = true;
    g_free(walk->closed);
    walk->closed = g_memdup2(walk->typed, node_count(walk) / 8 + 1);
    FOR_EACH (const struct node, node, walk->graph->nodes)
        if (node->flags & flags)
            bits_add(walk->closed, INDEX_OF(node));
}

void typed_walk_run(struct typed_walk *walk)
{
    if (!walk->roots->len)
        return;
    note_closed(walk);
    walk->cost = 0;
    g_array_sort(walk->roots, compare_roots);
    FOR_EACH (const struct root, root, walk->roots) {
        walk->rank = INDEX_OF(root);
        visit_root(walk, root);
    }
    g_array_set_size(walk->roots, 0);
    batches_run(walk, COST_UNKNOWN);
}

static bool leads_on(const struct typed_walk *walk, uint32_t node)
{
    uint32_t label;

    for (struct edge_cursor edges = graph_first_edge(walk->graph, node); edges.next;) {
        uint32_t to = edges_read(&edges, &label);

        if (!bits_have(walk->typed, to) && is_unclaimed(graph_node(walk->graph, to)))
            return true;
    }
    return false;
}

void typed_walk_finish(struct typed_walk *walk)
{
    batches_run(walk, UINT64_MAX);
    for (uint32_t node = 0; walk->has_leftovers && node < node_count(walk); node++)
        if (bits_have(walk->typed, node) && leads_on(walk, node))
            g_array_append_val(walk->scan->trace.queue, node);
    walk->has_leftovers = walk->is_current = false;
}

/* Most programs have no debug data, so each class is tried once. */
static void offer_described(struct typed_walk *walk, struct batch *batch)
{
    enum {
        UNTRIED,
        DESCRIBED,
        UNDESCRIBED
    };
    uint8_t kinds[UINT16_MAX + 1] = {UNTRIED};

    for (uint32_t node = 0; node < node_count(walk); node++) {
        if (!is_open(walk, node))
            continue;
        uint16_t kind = graph_node(walk->graph, node)->kind;

        if (kind == KIND_NATIVE || !has_edges(walk, node) || kinds[kind] == UNDESCRIBED)
            continue;
        struct range block = graph_block_of(walk->graph, node);

        if (kinds[kind] == UNTRIED)
            kinds[kind] = layout_of_class(walk, space_word(walk->scan->space, block.start))
                              ? DESCRIBED
                              : UNDESCRIBED;
        if (kinds[kind] == DESCRIBED)
            batch_offer(walk, batch, (struct item){block.start, block, node, .count = 1}, 0);
    }
}

void typed_walk_name_rest(struct typed_walk *walk)
{
    if (scan_has_objects(walk->scan))
        return;
    walk->only_names = true;
    note_closed(walk);
    g_hash_table_remove_all(walk->batches);
    memset(walk->recent, 0, sizeof(walk->recent));
    offer_described(walk, batch_for(walk, (struct batch_key){.arrival = AS_UNKNOWN}));
    batches_run(walk, UINT64_MAX);
}
