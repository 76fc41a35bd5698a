#include "runtime/python/snapshot/keys.h"

#include "runtime/python/snapshot/nodes.h"
#include "runtime/python/snapshot/values.h"
#include "runtime/python/snapshot/vocabulary.h"

#define MAX_KEYS 256 /* a dict with more is a table of data */
#define MAX_NESTING 6
#define MAX_NAMED_OBJECTS (1 << 18)
#define MAX_BASES 32
#define VARIABLE_DEPTH 2 /* a module, and one attribute */

struct keyed_dict {
    struct python_heap *heap;
    struct trace *trace;
    uint32_t path;
    bool knows_owner;
    /* Whether the object that has the dict as an attribute offers the entries as its own. */
    bool as_attributes, as_items;
    bool has_claimed;
};

static bool method_uses(struct python_heap *heap, uint64_t type, const char *name, uint32_t label)
{
    for (int i = 0; i < MAX_BASES && word_at(heap, type + TYPE_FLAGS) & TYPE_IS_HEAP;
         i++, type = word_at(heap, type + TYPE_BASE)) {
        uint64_t method = dict_lookup(heap, word_at(heap, type + TYPE_DICT), name);

        if (method)
            return has_shape(heap, method, SHAPE_FUNCTION) &&
                   code_uses(heap, word_at(heap, method + heap->layout.function_code), label);
    }
    return false;
}

static void learn_owner(struct keyed_dict *dict)
{
    const struct path *path = paths_get(dict->trace->paths, dict->path);
    uint16_t kind = paths_get(dict->trace->paths, path->parent)->kind;

    if (dict->knows_owner || !path->parent)
        return;
    dict->knows_owner = true;
    FOR_EACH_VALUE (const struct python_type, type, dict->heap->types) {
        if (graph_kind_at(dict->heap->graph, type->kind)->name !=
            graph_kind_at(dict->heap->graph, kind)->name)
            continue;
        dict->as_attributes |= method_uses(dict->heap, type->address, "__getattr__", path->label);
        dict->as_items |= method_uses(dict->heap, type->address, "__getitem__", path->label);
    }
}

/* The program's variable that has a key such as aiohttp's AppKey, or NULL. */
static const char *variable_of(const struct keyed_dict *dict, uint64_t key)
{
    struct python_heap *heap = dict->heap;
    uint32_t index = known_object(heap, key);
    const struct node *node = index == NO_NODE ? NULL : graph_node(heap->graph, index);

    if (!node || is_unclaimed(node) || !has_shape(heap, key, SHAPE_OTHER))
        return NULL;
    const struct path *path = paths_get(dict->trace->paths, node->path);

    return path->is_own && path->is_named && path->depth == VARIABLE_DEPTH
               ? graph_label_at(heap->graph, path->label)->text
               : NULL;
}

/* LABEL_ITEM for a key that may be data. */
static uint32_t subscript_label(const struct keyed_dict *dict, uint64_t key)
{
    g_autofree char *literal = vocabulary_literal(dict->heap, key);
    const char *variable = !literal && dict->as_items ? variable_of(dict, key) : NULL;
    g_autofree char *text = literal    ? g_strdup_printf("[\"%s\"]", literal)
                            : variable ? g_strdup_printf("[%s]", variable)
                                       : NULL;

    return text ? graph_label(dict->heap->graph, text, STYLE_REMARK, false) : LABEL_ITEM;
}

static void claim_entry(void *data, uint64_t key, uint64_t value)
{
    struct keyed_dict *dict = data;
    struct graph *graph = dict->heap->graph;
    struct paths *paths = dict->trace->paths;
    uint32_t node = known_object(dict->heap, value);

    if (node == NO_NODE || !is_unclaimed(graph_node(graph, node)))
        return;
    learn_owner(dict);

    uint32_t label = dict->as_attributes ? attribute_label(dict->heap, key) : LABEL_ITEM;
    bool is_attribute = label != LABEL_ITEM && !graph_label_at(graph, label)->may_be_data;
    uint32_t from =
        is_attribute || dict->as_items ? paths_get(paths, dict->path)->parent : dict->path;

    if (!is_attribute && (label = subscript_label(dict, key)) == LABEL_ITEM)
        return;
    trace_claim(dict->trace, node, paths_extend(paths, from, label, graph_node(graph, node)->kind));
    dict->has_claimed = true;
}

static bool has_own_name(const struct trace *trace, const struct node *node)
{
    if ((node->flags & (NODE_CLAIMED | NODE_OBJECT | NODE_NAMESPACE)) !=
        (NODE_CLAIMED | NODE_OBJECT))
        return false;
    const struct path *path = paths_get(trace->paths, node->path);

    return path->is_named && path->is_own && !path->is_recursive &&
           !paths_get(trace->paths, path->parent)->is_recursive;
}

/* Returns whether it claimed any value. `done` has the nodes that earlier calls have looked at. */
static bool claim_by_keys(struct python_heap *heap, struct trace *trace, GHashTable *done)
{
    g_autoptr(GArray) named = ARRAY_OF(struct pending_object);
    bool has_claimed = false;

    /* Listed first, so that attributes are followed before the keys of a dict within a dict. */
    FOR_EACH_BLOCK (block, heap->graph)
        if (has_own_name(trace, graph_node(heap->graph, block.node)) &&
            g_hash_table_size(done) < MAX_NAMED_OBJECTS &&
            g_hash_table_add(done, GUINT_TO_POINTER(block.node)))
            g_array_append_vals(named, &(struct pending_object){block.range, block.node}, 1);
    FOR_EACH (const struct pending_object, each, named) {
        const struct node *node = graph_node(heap->graph, each->node);
        uint64_t address = each->block.start + 16 * (uint64_t)node->header;
        struct keyed_dict dict = {heap, trace, .path = node->path};

        if (has_shape(heap, address, SHAPE_DICT))
            read_dict(heap, address, MAX_KEYS, claim_entry, &dict);
        has_claimed |= dict.has_claimed;
    }
    return has_claimed;
}

void keys_spread_names(struct python_heap *heap, struct trace *trace)
{
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
    int nesting = 0;

    do
        trace_spread(trace, REACH_NAMES);
    while (nesting++ < MAX_NESTING && claim_by_keys(heap, trace, done));
}
