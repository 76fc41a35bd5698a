/* The objects of CPython, read from outside. */
#include "profile/installed.h"
#include "runtime/python/snapshot/arenas.h"
#include "runtime/python/snapshot/frames.h"
#include "runtime/python/snapshot/nodes.h"
#include "runtime/python/snapshot/objects.h"
#include "runtime/python/snapshot/pools.h"
#include "runtime/python/snapshot/values.h"
#include "runtime/python/snapshot/vocabulary.h"

#define MAX_INTERPRETERS 1024
#define MAX_MODULES (1 << 20)
#define MAX_REVIVED 100000

struct python_root {
    uint32_t node, label;
};

static struct python_heap *heap_new(struct runtime_heap *scan, const struct build *build)
{
    struct python_heap *heap = g_new0(struct python_heap, 1);

    heap->scan = scan;
    heap->space = scan->space;
    heap->graph = scan->graph;
    heap->common = build->shared.layout;
    heap->layout = build->cpython->objects;
    heap->layout.interp_modules = build->interp_modules;
    heap->runtime = scan->file->bias + build->shared.runtime;
    heap->modules = ARRAY_OF(struct python_module);
    heap->module_of_globals = g_hash_table_new(NULL, NULL);
    heap->own_modules = g_hash_table_new(g_str_hash, g_str_equal);
    heap->locals = ARRAY_OF(struct python_root);
    heap->types = g_hash_table_new_full(NULL, NULL, NULL, type_free);
    heap->attribute_labels = g_hash_table_new(NULL, NULL);
    heap->codes = g_hash_table_new_full(NULL, NULL, NULL, code_free);
    heap->codes_read = g_hash_table_new(NULL, NULL);
    heap->found = g_hash_table_new(NULL, NULL);
    heap->pending = ARRAY_OF(struct pending_object);
    heap->dict_kind = graph_kind(heap->graph, (struct kind){.name = "dict"});
    heap->may_revive = MAX_REVIVED;
    FOR_EACH (const struct vma, mapping, space_mappings(scan->space))
        heap->may_find += mapping->resident / HEAD_BYTES;
    return heap;
}

static void *open_heap(struct runtime_heap *scan)
{
    FOR_EACH (struct loaded_file, file, scan->files) {
        struct binary *binary = file->is_program || g_str_has_prefix(file->name, "libpython")
                                    ? file_binary(scan->space, file)
                                    : NULL;
        struct build build;

        if (!binary || !build_identify_layout(binary, &build))
            continue;
        scan->file = file;
        scan->is_only_runtime = g_regex_match_simple("^(lib)?python", file->name, G_REGEX_RAW, 0);
        scan->problem = build.problem ? build_advice(&build) : NULL;
        return build.problem ? NULL : heap_new(scan, &build);
    }
    return NULL;
}

static void close_heap(void *state)
{
    struct python_heap *heap = state;

    g_array_unref(heap->modules);
    g_hash_table_unref(heap->module_of_globals);
    g_hash_table_unref(heap->own_modules);
    g_array_unref(heap->locals);
    g_hash_table_unref(heap->types);
    g_hash_table_unref(heap->attribute_labels);
    g_hash_table_unref(heap->codes);
    g_hash_table_unref(heap->codes_read);
    g_hash_table_unref(heap->found);
    g_array_unref(heap->pending);
    g_free(heap);
}

static void list_blocks(void *state)
{
    pools_list(state);
}

static void check_blocks(void *state)
{
    struct python_heap *heap = state;

    heap->scan->torn_bytes += python_arenas_missing(heap);
}

static void add_module(void *data, uint64_t key G_GNUC_UNUSED, uint64_t address)
{
    struct python_heap *heap = data;
    uint64_t globals = word_at(heap, address + heap->layout.module_dict);

    if (!has_shape(heap, address, SHAPE_MODULE) ||
        g_hash_table_contains(heap->module_of_globals, GSIZE_TO_POINTER(globals)))
        return;
    g_autofree char *name = read_identifier(heap, dict_lookup(heap, globals, "__name__"), true);
    g_autofree char *file = read_name(heap, dict_lookup(heap, globals, "__file__"));
    struct function code = {.module = "", .file = file, .interpreted = true};
    bool is_own = file ? !is_installed(&code) : g_strcmp0(name, "__main__") == 0;
    struct python_module module = {
        address, globals, graph_label(heap->graph, name ? name : "[module]", STYLE_MODULE, is_own),
        NO_NODE};

    g_hash_table_insert(heap->module_of_globals, GSIZE_TO_POINTER(globals),
                        GUINT_TO_POINTER(module.label));
    if (is_own)
        g_hash_table_add(heap->own_modules,
                         (char *)graph_label_at(heap->graph, module.label)->text);
    g_array_append_val(heap->modules, module);
}

static void add_local(void *data, uint64_t value, uint32_t label, bool is_sure G_GNUC_UNUSED)
{
    struct python_heap *heap = data;
    struct python_root root = {value ? node_of_object(heap, value) : NO_NODE, label};

    if (root.node != NO_NODE)
        g_array_append_val(heap->locals, root);
}

static GArray *list_interpreters(const struct python_heap *heap)
{
    GArray *all = ARRAY_OF(uint64_t);

    for (uint64_t each = word_at(heap, heap->runtime + heap->common.runtime_interpreters);
         each && all->len < MAX_INTERPRETERS; each = word_at(heap, each + heap->common.interp_next))
        g_array_append_val(all, each);
    return all;
}

static void read_objects(void *state)
{
    struct python_heap *heap = state;
    g_autoptr(GArray) interpreters = list_interpreters(heap);
    struct runtime_heap *scan = heap->scan;

    FOR_EACH (const uint64_t, each, interpreters)
        read_dict(heap, word_at(heap, *each + heap->layout.interp_modules), MAX_MODULES, add_module,
                  heap);
    objects_read_listed(heap);
    FOR_EACH (struct python_module, module, heap->modules)
        module->node = node_of_object(heap, module->address);
    FOR_EACH (const uint64_t, each, interpreters)
        visit_running_frames(heap, *each, add_local, heap);
    ranges_sort(scan->covered);
    objects_read_pending(heap);
    vocabulary_add_sources(heap);
    if (g_hash_table_size(heap->found) > heap->graph->nodes->len / 2)
        scan->unwalked_allocator = "mimalloc, or another allocator in place of Python's own";
    graph_sort(heap->graph);
    FOR_EACH (const uint64_t, each, interpreters)
        objects_mark_frozen(heap, *each);
}

enum runner {
    RUNS_LOOP,
    RUNS_OWN_CODE,
    RUNS_INSTALLED_CODE
};

static enum runner runner_of(const struct label *local)
{
    if (g_str_has_prefix(local->text, "asyncio.runners:") ||
        g_str_has_prefix(local->text, "asyncio.base_events:"))
        return RUNS_LOOP;
    return local->is_own ? RUNS_OWN_CODE : RUNS_INSTALLED_CODE;
}

static void claim_locals(struct python_heap *heap, struct trace *trace, enum runner runner)
{
    FOR_EACH (const struct python_root, root, heap->locals)
        if (runner_of(graph_label_at(heap->graph, root->label)) == runner &&
            graph_node(heap->graph, root->node)->flags & NODE_OBJECT)
            trace_named_root(trace, root->node, root->label);
}

/*
 * sys.modules has each module after those that it imports, but for __main__. So in that order,
 * a variable goes by the name that it was defined under.
 */
static void claim(void *state, struct trace *trace)
{
    struct python_heap *heap = state;
    uint32_t main = graph_label(heap->graph, "__main__", STYLE_MODULE, true);

    for (int is_main = 0; is_main < 2; is_main++)
        FOR_EACH (const struct python_module, module, heap->modules)
            if (module->node != NO_NODE && (module->label == main) == is_main)
                trace_named_root(trace, module->node, module->label);
    /* Or else any lock or task that refers to the event loop would get all that waits in it. */
    claim_locals(heap, trace, RUNS_LOOP);
    trace_spread(trace, REACH_NAMES);
    trace_spread(trace, REACH_OWN_OBJECTS);
    for (enum runner runner = RUNS_OWN_CODE; runner <= RUNS_INSTALLED_CODE; runner++) {
        claim_locals(heap, trace, runner);
        trace_spread(trace, REACH_NAMES);
    }
    trace_spread(trace, REACH_OWN_OBJECTS);
    trace_spread(trace, REACH_OBJECTS);
}

const struct object_reader python_reader = {
    .title = "Python",
    .trait = TRAIT_PYTHON,
    .area = AREA_PYTHON,
    .free_area = AREA_PYTHON_FREE,
    .open = open_heap,
    .list_blocks = list_blocks,
    .check_blocks = check_blocks,
    .read_objects = read_objects,
    .claim = claim,
    .close = close_heap,
};
