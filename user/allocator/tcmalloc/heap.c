#include "allocator/tcmalloc/heap.h"

#include "allocator/tcmalloc/state.h"
#include "binary/elf/symbols.h"

struct copies {
    GArray *known; /* struct copy */
    bool has_unknown;
};

bool tcmalloc_is_debugging(struct binary *binary)
{
    return binary_symbol(binary, "_ZN11MallocBlock10alloc_map_E") != NULL;
}

static bool add_copy(struct copies *copies, struct space *space, struct loaded_file *file,
                     uint64_t central)
{
    struct binary *binary = file_binary(space, file);
    struct copy copy = {
        space, {file->code, file->data.end}, central, .thread_caches = ARRAY_OF(uint64_t)};
    bool is_known = !(binary && tcmalloc_is_debugging(binary)) && layout_read(&copy, file) &&
                    caches_find(&copy, file);

    if (is_known)
        g_array_append_val(copies->known, copy);
    else
        g_array_unref(copy.thread_caches);
    return is_known;
}

static void release(void *heap)
{
    struct copies *copies = heap;

    FOR_EACH (const struct copy, copy, copies->known)
        g_array_unref(copy->thread_caches);
    g_array_unref(copies->known);
    g_free(copies);
}

static void *find(struct space *space, const GArray *files)
{
    struct copies *copies = NEW(struct copies, .known = ARRAY_OF(struct copy));
    bool has_shape = false;

    FOR_EACH (struct loaded_file, file, files) {
        uint64_t central = layout_find_central(space, file);

        has_shape |= central != 0;
        copies->has_unknown |= central ? !add_copy(copies, space, file, central)
                                       : g_str_has_prefix(file->name, TCMALLOC_LIBRARY);
    }
    if (!has_shape)
        g_clear_pointer(&copies, release);
    return copies;
}

static void walk_copy(const struct copy *copy, struct heap_sink *sink)
{
    g_autoptr(GArray) records = ARRAY_OF(struct range);
    g_autoptr(GArray) cached = caches_list_blocks(copy, records, sink);

    spans_walk(copy, cached, records, sink);
    ranges_sort(records);
    FOR_EACH (const struct range, range, records)
        sink_cover(sink, *range);
    /* The slots that are out of use still point to blocks. */
    ranges_add(sink->covered,
               (struct range){copy->central,
                              copy->central + copy->class_count * sizeof(struct central_list)});
}

static void walk(void *heap, struct heap_sink *sink)
{
    FOR_EACH (const struct copy, copy, ((struct copies *)heap)->known)
        walk_copy(copy, sink);
}

static struct range block_at(void *heap, uint64_t address)
{
    FOR_EACH (const struct copy, copy, ((struct copies *)heap)->known) {
        struct range block = spans_block_at(copy, address);

        if (block.end)
            return block;
    }
    return (struct range){0};
}

static bool has_unknown_copy(void *heap)
{
    return ((struct copies *)heap)->has_unknown;
}

const struct heap_walker tcmalloc_walker = {
    .find = find,
    .walk = walk,
    .block_at = block_at,
    .release = release,
    .has_unknown_copy = has_unknown_copy,
};
