#include "runtime/python/snapshot/nodes.h"

#include "processor.h"
#include "runtime/python/snapshot/values.h"

#define IMMORTAL_REFERENCES (INT32_MAX / 2)
#define INT_TAG_BITS 3
#define MAX_OBJECT_BYTES (1ULL << 44)

int32_t reference_count(const struct python_heap *heap, uint64_t first_word)
{
    /* A free list may be linked through this word. */
    if (heap->layout.has_flags_in_count ? (uint16_t)(first_word >> 32) : first_word >> 32)
        return 0;
    return (uint32_t)first_word >= IMMORTAL_REFERENCES
               ? NODE_MOST_REFERENCES
               : (int32_t)MIN((uint32_t)first_word, NODE_MOST_REFERENCES - 1);
}

bool is_surely_object(const struct node *node)
{
    return node->flags & NODE_OBJECT &&
           (node->references < LOWEST_ADDRESS || node->references == NODE_MOST_REFERENCES);
}

uint64_t object_size(const struct python_heap *heap, const struct python_type *type,
                     uint64_t address)
{
    uint64_t length = word_at(heap, address + OBJECT_LENGTH);
    uint64_t form = type->shape == SHAPE_STRING
                        ? string_form(heap, word_at(heap, address + heap->common.string_state))
                        : 0;

    if (type->flags & TYPE_IS_INT)
        length = heap->layout.has_tagged_ints ? length >> INT_TAG_BITS
                 : length >> 63               ? -length
                                              : length;
    /* Generators and frames have no length there. */
    if (type->shape == SHAPE_GENERATOR || type->shape == SHAPE_FRAME || length > MAX_OBJECT_BYTES)
        length = 0;
    if (!STRING_IS_COMPACT(form))
        return type->basic_size + length * type->item_size;
    return (STRING_IS_ASCII(form) ? heap->common.ascii_size : heap->common.compact_size) +
           (length + 1) * STRING_WIDTH(form);
}

static bool is_on_heap(const struct python_heap *heap, uint64_t address)
{
    const struct vma *mapping;

    if (address < PAGE_BYTES || address >> ADDRESS_BITS ||
        file_with_data_at(heap->scan->files, address))
        return false;
    /* The address may have been mapped since we looked. */
    mapping = space_mapping_at(heap->space, address);
    return !mapping || (mapping->is_anonymous && mapping->is_writable);
}

static bool is_mapped(struct python_heap *heap, struct range block)
{
    uint8_t last;

    return block.start < block.end && space_read(heap->space, block.end - 1, &last, 1);
}

static uint32_t add_found(struct python_heap *heap, uint64_t address, struct range block,
                          uint16_t flags)
{
    if (heap->may_find <= 0 || !is_mapped(heap, block))
        return NO_NODE;
    uint32_t node =
        graph_add(heap->graph, (struct series){.start = block.start, block.end - block.start, 1},
                  KIND_BUFFER, flags);

    heap->may_find--;
    if (node != NO_NODE)
        g_hash_table_insert(heap->found, GSIZE_TO_POINTER(address), GUINT_TO_POINTER(node + 1));
    return node;
}

static uint32_t known_node(const struct python_heap *heap, uint64_t address)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(heap->found, GSIZE_TO_POINTER(address))) - 1;
}

static uint32_t find_object(struct python_heap *heap, uint64_t address)
{
    if (address % 8 || !is_on_heap(heap, address))
        return NO_NODE;
    uint32_t node = known_node(heap, address);

    if (node != NO_NODE || !reference_count(heap, word_at(heap, address)))
        return node;
    const struct python_type *type = type_of(heap, address);

    if (!type)
        return NO_NODE;
    struct range block = {address - type->header, address + object_size(heap, type, address)};

    if ((node = add_found(heap, address, block, 0)) != NO_NODE)
        g_array_append_vals(heap->pending, &(struct pending_object){block, node}, 1);
    return node;
}

uint32_t node_of_object(struct python_heap *heap, uint64_t address)
{
    struct range block;
    uint32_t node = graph_find(heap->graph, address, &block);

    if (node == NO_NODE)
        return find_object(heap, address);
    /* The object was made after we read its pool, and may be the only way to older ones. */
    if (graph_node(heap->graph, node)->flags & NODE_FREE && heap->may_revive-- > 0)
        g_array_append_vals(heap->pending, &(struct pending_object){block, node}, 1);
    return node;
}

uint32_t node_of_word(struct python_heap *heap, uint64_t word, uint32_t *label)
{
    struct range block;
    uint32_t node = graph_find_tagged(heap->graph, &word, &block);

    if (node == NO_NODE)
        return find_object(heap, word);
    if (*label == LABEL_ITEM)
        *label = label_of_pointer(word, block);
    return node;
}

uint32_t node_of_table(struct python_heap *heap, uint64_t address, uint64_t size)
{
    struct range block;
    uint32_t index = graph_find(heap->graph, address, &block);

    if (index == NO_NODE && is_on_heap(heap, address) &&
        (index = known_node(heap, address)) == NO_NODE)
        return add_found(heap, address, (struct range){address, address + size}, NODE_TABLE);
    if (index == NO_NODE || is_surely_object(graph_node(heap->graph, index)))
        return NO_NODE;
    struct node *node = graph_node(heap->graph, index);

    node->flags = (node->flags & ~(NODE_FREE | NODE_OBJECT | NODE_SPARE | NODE_PART)) | NODE_TABLE;
    node->kind = KIND_BUFFER;
    node->edges = 0;
    return index;
}

uint32_t known_object(const struct python_heap *heap, uint64_t address)
{
    struct range block;
    uint32_t node = graph_find(heap->graph, address, &block);

    return node != NO_NODE && graph_node(heap->graph, node)->flags & NODE_OBJECT ? node : NO_NODE;
}

void add_root(struct python_heap *heap, GArray *roots, uint64_t address, uint32_t label)
{
    struct python_root root = {address ? node_of_object(heap, address) : NO_NODE, label, false};

    if (root.node != NO_NODE)
        g_array_append_val(roots, root);
}
