#include "snapshot/shapes.h"

#define READ_BYTES 16384
#define SIZE_STEP 16  /* by which the sizes of small blocks differ */
#define LEAST_TABLE 8 /* pointers to blocks of one size */

struct shape {
    struct scan *scan;
    struct range block;
    guint pointers;
    guint alike; /* to blocks of the same size as the one before */
    uint64_t last_size;
    bool is_node;
};

static uint64_t class_of(struct range block)
{
    return size_class(block.end - block.start);
}

/* The next node has its own link in the same place. */
static bool goes_on(const struct shape *shape, const struct pointer *link)
{
    uint64_t word =
        space_word(shape->scan->space, link->block.start + (link->address - shape->block.start));
    struct range next;

    return class_of(link->block) == class_of(shape->block) &&
           graph_find(shape->scan->graph, word, &next) != NO_NODE &&
           next.start != link->block.start && class_of(next) == class_of(shape->block);
}

static void add_pointer(void *data, const struct pointer *pointer)
{
    struct shape *shape = data;

    if (pointer->block.start == shape->block.start)
        return;
    shape->pointers++;
    shape->alike += class_of(pointer->block) == shape->last_size;
    shape->last_size = class_of(pointer->block);
    shape->is_node = shape->is_node || goes_on(shape, pointer);
}

bool is_head_of_structure(struct scan *scan, uint64_t word)
{
    struct shape shape = {.scan = scan};
    uint32_t node = graph_find(scan->graph, word, &shape.block);

    if (node == NO_NODE || shape.block.start != word || !graph_node(scan->graph, node)->edges)
        return false;
    visit_pointers(scan, (struct range){word, MIN(shape.block.end, word + READ_BYTES)}, add_pointer,
                   &shape);
    return shape.pointers && !shape.is_node &&
           (shape.alike + 1 < LEAST_TABLE || shape.alike < shape.pointers / 2);
}

bool is_block_for(struct scan *scan, uint64_t word, uint64_t size)
{
    struct range block;

    return graph_find(scan->graph, word, &block) != NO_NODE && block.start == word &&
           block.end - word >= size && block.end - word - size <= MAX(size / 4, SIZE_STEP);
}
