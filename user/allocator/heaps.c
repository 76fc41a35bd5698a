#include "allocator/heaps.h"

#include "binary/elf/symbols.h"

struct walked_heap {
    const struct heap_walker *walker;
    void *state;
    GArray *covered; /* the set of ranges of this heap and of those before it */
};

struct heaps {
    GArray *walked;      /* struct walked_heap */
    GPtrArray *unwalked; /* struct allocator, in the order of the files that have them */
    GArray *foreign;     /* the set of ranges that were accounted for before any walk */
};

static bool is_library_of(const struct allocator *allocator, const struct loaded_file *file)
{
    for (const char *const *host = allocator->hosts; *host; host++)
        if (g_pattern_match_simple(*host, file->path))
            return true;
    return allocator->library && g_str_has_prefix(file->name, allocator->library);
}

bool allocator_is_used_in(const struct allocator *allocator, const struct space *space,
                          struct loaded_file *file)
{
    if (!file->is_program)
        return is_library_of(allocator, file);
    struct binary *binary = file_binary(space, file);

    /* CPython brings a mimalloc along that it does not use. */
    return binary && !binary_function(binary, "Py_GetVersion") &&
           allocator_is_in(allocator, binary);
}

static GPtrArray *recognise(const struct space *space, const GArray *files)
{
    GPtrArray *used = g_ptr_array_new();

    FOR_EACH (struct loaded_file, file, files)
        FOR_EACH_ALLOCATOR (allocator)
            if (!allocator->is_default && allocator_is_used_in(allocator, space, file) &&
                !g_ptr_array_find(used, allocator, NULL))
                g_ptr_array_add(used, (void *)allocator);
    return used;
}

/* Each allocator has a call of its own to give memory back; the one that gives most is advised. */
static void walk_heap(struct walked_heap *heap, struct heap_sink *sink)
{
    struct heap_usage before = sink->usage;

    sink->usage.trimmable = 0;
    heap->walker->walk(heap->state, sink);
    ranges_sort(sink->covered);
    heap->covered = g_array_copy(sink->covered);
    if (sink->usage.trimmable <= before.trimmable) {
        sink->usage.trimmable = before.trimmable;
        sink->usage.trim_call = before.trim_call;
    }
}

struct heaps *heaps_walk(const GArray *files, struct heap_sink *sink)
{
    struct heaps *heaps = NEW(struct heaps, ARRAY_OF(struct walked_heap),
                              recognise(sink->space, files), g_array_copy(sink->covered));

    FOR_EACH_ALLOCATOR (allocator) {
        const struct heap_walker *walker = allocator->walker;
        struct walked_heap heap = {walker, walker ? walker->find(sink->space, files) : NULL, NULL};

        if (!heap.state)
            continue;
        walk_heap(&heap, sink);
        g_array_append_val(heaps->walked, heap);
        g_ptr_array_remove(heaps->unwalked, (void *)allocator);
        if (walker->has_unknown_copy && walker->has_unknown_copy(heap.state))
            g_ptr_array_add(heaps->unwalked, (void *)allocator);
    }
    return heaps;
}

void heaps_free(struct heaps *heaps)
{
    FOR_EACH (const struct walked_heap, heap, heaps->walked) {
        heap->walker->release(heap->state);
        g_array_unref(heap->covered);
    }
    g_array_unref(heaps->foreign);
    g_array_unref(heaps->walked);
    g_ptr_array_unref(heaps->unwalked);
    g_free(heaps);
}

bool heaps_any_walked(const struct heaps *heaps)
{
    return heaps->walked->len > 0;
}

const char *heaps_unwalked(const struct heaps *heaps)
{
    const struct allocator *first = heaps->unwalked->len ? heaps->unwalked->pdata[0] : NULL;

    if (!first || !first->walker)
        return first ? first->name : NULL;
    g_autofree char *name = g_strconcat(first->name, " of an unknown version or build", NULL);

    return g_intern_string(name);
}

/* Only the owner of the memory is asked, as glibc would take a neighbour's data for a header. */
struct range heaps_block_at(const struct heaps *heaps, uint64_t address)
{
    if (ranges_contain(heaps->foreign, address))
        return (struct range){0};
    FOR_EACH (const struct walked_heap, heap, heaps->walked)
        if (ranges_contain(heap->covered, address))
            return heap->walker->block_at(heap->state, address);
    /* Any heap may have grown since its walk. */
    FOR_EACH (const struct walked_heap, heap, heaps->walked) {
        struct range block = heap->walker->block_at(heap->state, address);

        if (block.end)
            return block;
    }
    return (struct range){0};
}

bool heaps_own_word(const struct heaps *heaps, uint64_t address)
{
    FOR_EACH (const struct walked_heap, heap, heaps->walked)
        if (heap->walker->owns_word && heap->walker->owns_word(heap->state, address))
            return true;
    return false;
}
