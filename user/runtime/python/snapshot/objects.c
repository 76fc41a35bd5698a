#include "runtime/python/snapshot/objects.h"

#include "processor.h"
#include "runtime/python/snapshot/nodes.h"
#include "runtime/python/snapshot/pools.h"
#include "runtime/python/snapshot/references.h"
#include "runtime/python/snapshot/values.h"

#define COPIED_BYTES 256
#define DEBUG_GUARD 0xfdfdfdfdfdfdfdULL /* what debug hooks put just before a block */
#define LINK_FLAGS 3ULL
#define TRIES 3
#define MAX_PICK_BYTES 640 /* what any malloc gives for one byte more than a small block */

struct copy {
    struct range block;
    const uint8_t *bytes;
    uint64_t size;
};

static uint64_t copied_word(const struct copy *copy, uint64_t offset)
{
    uint64_t word = 0;

    if (offset + sizeof(word) <= copy->size)
        memcpy(&word, copy->bytes + offset, sizeof(word));
    return word;
}

static bool may_be_link(uint64_t word)
{
    return word >> ADDRESS_BITS == 0 && (word < 16 || word >= PAGE_BYTES);
}

/*
 * A buffer can look like an object: it may hold a pointer to a type, or have been an object's block
 * and be overwritten only in part.
 */
static bool is_lookalike(struct python_heap *heap, const struct copy *copy, uint64_t at,
                         const struct python_type *type)
{
    uint64_t count = copied_word(copy, at);

    if (type->flags & TYPE_HAS_GC && (!may_be_link(copied_word(copy, at - HEAD_LINK_BYTES)) ||
                                      !may_be_link(copied_word(copy, at - HEAD_LINK_BYTES + 8)) ||
                                      type->basic_size > copy->block.end - copy->block.start - at))
        return true;
    return count >= LOWEST_ADDRESS && count % 8 == 0 && reference_count(heap, count) &&
           type_of(heap, count);
}

/* The sampler has malloc serve the small blocks that it picks, and they outlast a profile. */
static bool may_be_small(const struct python_heap *heap, const struct copy *copy, bool is_pool)
{
    uint64_t size = copy->block.end - copy->block.start;

    return is_pool ||
           (size <= MAX_PICK_BYTES && (size > MAX_SMALL_SIZE || heap->scan->has_asked_sizes));
}

/* An object's type says how far into the block it should be. Returns its count of references. */
static int32_t recognise(const struct copy *copy, bool is_small, struct object *object)
{
    uint64_t padding = 0;

    /* A large block passes through two sets of hooks. */
    for (int i = 0; i < 2 && copied_word(copy, padding + 8) >> 8 == DEBUG_GUARD; i++)
        padding += DEBUG_PADDING;
    for (uint64_t at = padding; at <= padding + MAX_HEADER_BYTES; at += 16) {
        int32_t references = reference_count(object->heap, copied_word(copy, at));
        struct python_type *type = references || is_small
                                       ? type_at(object->heap, copied_word(copy, at + HEAD_TYPE))
                                       : NULL;

        if (!type || type->header != at - padding || is_lookalike(object->heap, copy, at, type))
            continue;
        /* A dead object's fields may point to a type too. */
        if (!references && object->type && object->type->has_free_list)
            continue;
        *object = (struct object){object->heap,
                                  type,
                                  copy->block.start + at,
                                  copy->block.end - copy->block.start - at,
                                  copy->bytes + at,
                                  copy->size - at,
                                  false};
        /* A buffer may have begun life as a dead object's block, and keep its header. */
        if (references || !at)
            return references;
    }
    return 0;
}

/* Returns false if it was caught mid-change. */
static bool read_block(struct python_heap *heap, uint32_t index, const struct copy *copy,
                       bool is_pool)
{
    struct object object = {.heap = heap};
    bool is_small = may_be_small(heap, copy, is_pool);
    int32_t references = recognise(copy, is_small, &object);
    struct node *node = graph_node(heap->graph, index);
    struct node as_object = {.references = references, .flags = NODE_OBJECT};

    if (!object.type ||
        (node->flags & NODE_TABLE && (!references || !is_surely_object(&as_object))))
        return true;
    if (!references) {
        node->flags |= object.type->has_free_list && is_small ? NODE_SPARE : 0;
        node->kind = node->flags & NODE_SPARE ? KIND_SPARE : node->kind;
        return true;
    }
    node->flags = (node->flags & ~(NODE_FREE | NODE_TABLE | NODE_PART)) | NODE_OBJECT;
    if (object.type->flags & (TYPE_IS_STRING | TYPE_IS_BYTES))
        node->flags |= NODE_TEXT;
    node->header = (object.address - copy->block.start) / 16;
    node->references = references;
    node->kind = object.type->kind;
    graph_open_edges(heap->graph, index);
    add_references(&object);
    graph_close_edges(heap->graph);
    return !object.is_torn;
}

static void read_alone(struct python_heap *heap, uint32_t node, struct range block)
{
    uint8_t bytes[COPIED_BYTES];
    struct copy copy = {block, bytes, MIN(block.end - block.start, sizeof(bytes))};

    for (int i = 0; i < TRIES; i++) {
        space_read(heap->space, block.start, bytes, copy.size);
        if (read_block(heap, node, &copy, false))
            return;
        space_drop_cache(heap->space);
    }
    heap->scan->torn_bytes += (int64_t)copy.size;
}

static void read_pool(struct python_heap *heap, const struct series *blocks, struct pool *pool)
{
    bool is_whole = pool_read(heap, blocks, pool);

    heap->scan->torn_bytes += is_whole ? 0 : heap->common.pool_bytes;
    for (uint32_t i = 0, node = blocks->first; i < blocks->count; i++, node++) {
        struct copy copy = {block_in(blocks, i),
                            pool->bytes + heap->common.pool_header + i * blocks->size,
                            blocks->size};

        if (pool->is_free[i])
            graph_node(heap->graph, node)->flags |= NODE_FREE;
        /* An object shows by its count that it lives, whatever a torn free list says. */
        if ((!pool->is_free[i] || !is_whole) && !read_block(heap, node, &copy, true))
            read_alone(heap, node, copy.block);
    }
}

void objects_read_listed(struct python_heap *heap)
{
    struct pool pool;

    for (guint i = 0; i < heap->graph->sorted; i++) {
        /* A copy, as the array may grow. */
        struct series blocks = g_array_index(heap->graph->series, struct series, i);

        if (blocks.is_pool)
            read_pool(heap, &blocks, &pool);
        for (uint32_t k = 0; !blocks.is_pool && k < blocks.count; k++)
            read_alone(heap, blocks.first + k, block_in(&blocks, k));
    }
}

void objects_read_pending(struct python_heap *heap)
{
    while (heap->pending->len) {
        struct pending_object next =
            g_array_index(heap->pending, struct pending_object, heap->pending->len - 1);
        uint16_t flags = graph_node(heap->graph, next.node)->flags;

        g_array_set_size(heap->pending, heap->pending->len - 1);
        if (flags & NODE_FREE)
            space_drop_cache(heap->space);
        if (!(flags & NODE_OBJECT))
            read_alone(heap, next.node, next.block);
    }
}

void objects_mark_frozen(struct python_heap *heap, uint64_t interpreter)
{
    uint64_t head = interpreter + heap->common.interp_gc_stats - heap->layout.frozen_to_stats;
    uint64_t last = head, link = word_at(heap, head) & ~LINK_FLAGS;
    uint16_t last_kind = KIND_NATIVE, frozen_kind = KIND_NATIVE;
    struct range block;

    /* Each link must point back, so the walk cannot go in a circle. */
    for (; link != head && (word_at(heap, link + 8) & ~LINK_FLAGS) == last;
         last = link, link = word_at(heap, link) & ~LINK_FLAGS) {
        uint32_t index = graph_find(heap->graph, link, &block);
        struct node *node = index == NO_NODE ? NULL : graph_node(heap->graph, index);

        if (!node || !(node->flags & NODE_OBJECT) || node->kind == KIND_UNKNOWN)
            continue;
        if (node->kind != last_kind) {
            struct kind kind = *graph_kind_at(heap->graph, last_kind = node->kind);

            kind.opacity = HIDES_ALL;
            frozen_kind = graph_kind(heap->graph, kind);
        }
        node->kind = frozen_kind;
    }
}
