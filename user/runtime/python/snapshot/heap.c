/* The objects of CPython, read from outside. */
#include "profile/installed.h"
#include "runtime/python/snapshot/arenas.h"
#include "runtime/python/snapshot/frames.h"
#include "runtime/python/snapshot/nodes.h"
#include "runtime/python/snapshot/objects.h"
#include "runtime/python/snapshot/pools.h"
#include "runtime/python/snapshot/registries.h"
#include "runtime/python/snapshot/roots.h"
#include "runtime/python/snapshot/values.h"
#include "runtime/python/snapshot/vocabulary.h"

#define MAX_INTERPRETERS 1024
#define MAX_MODULES (1 << 20)
#define MAX_REVIVED 100000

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
    heap->registered = ARRAY_OF(struct python_root);
    heap->greenlets = ARRAY_OF(uint64_t);
    heap->context_values = ARRAY_OF(struct context_value);
    heap->literals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    heap->types = g_hash_table_new_full(NULL, NULL, NULL, type_free);
    heap->attribute_labels = g_hash_table_new(NULL, NULL);
    heap->codes = g_hash_table_new_full(NULL, NULL, NULL, code_free);
    heap->codes_read = g_hash_table_new(NULL, NULL);
    heap->wait_positions = g_hash_table_new(NULL, NULL);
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
    g_array_unref(heap->registered);
    g_array_unref(heap->greenlets);
    g_array_unref(heap->context_values);
    g_hash_table_unref(heap->literals);
    g_hash_table_unref(heap->types);
    g_hash_table_unref(heap->attribute_labels);
    g_hash_table_unref(heap->codes);
    g_hash_table_unref(heap->codes_read);
    g_hash_table_unref(heap->wait_positions);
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

static void add_local(void *data, uint64_t value, uint32_t label, bool is_sure)
{
    struct python_heap *heap = data;
    guint index = heap->locals->len;

    add_root(heap, heap->locals, value, label);
    if (index < heap->locals->len)
        g_array_index(heap->locals, struct python_root, index).is_guess = !is_sure;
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
    FOR_EACH (const uint64_t, each, interpreters) {
        visit_running_frames(heap, *each, add_local, heap);
        registries_list(heap, *each);
    }
    registries_list_signal_handlers(heap);
    objects_read_pending(heap);
    visit_suspended_frames(heap, add_local, heap);
    ranges_sort(scan->covered);
    objects_read_pending(heap);
    vocabulary_add_sources(heap);
    if (g_hash_table_size(heap->found) > heap->graph->nodes->len / 2)
        scan->unwalked_allocator = "mimalloc, or another allocator in place of Python's own";
    graph_sort(heap->graph);
    FOR_EACH (const uint64_t, each, interpreters)
        objects_mark_frozen(heap, *each);
}

static void claim(void *state, struct trace *trace)
{
    python_roots_claim(state, trace);
}

const struct object_reader python_reader = {
    .title = "Python",
    .trait = TRAIT_PYTHON,
    .area = AREA_PYTHON,
    .free_area = AREA_PYTHON_FREE,
    .task_type = "_asyncio.Task",
    .open = open_heap,
    .list_blocks = list_blocks,
    .check_blocks = check_blocks,
    .read_objects = read_objects,
    .claim = claim,
    .close = close_heap,
};
