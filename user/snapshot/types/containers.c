/* Finds the blocks of a container, and which of their elements are in use. */
#include "snapshot/types/state.h"

#define WORD sizeof(uint64_t)
#define TABLE_ALIGNMENT 16
#define MANY_BUCKETS 1024
#define LLVM_CHUNK_BYTES 4096
#define LLVM_LEAST_CHUNK 16 /* elements */

struct container {
    struct visit *visit;
    const struct slot *slot;
    struct batch *batch;
    uint64_t size; /* of an element or a node */
    struct item item;
};

static uint64_t field(const struct container *container, int index)
{
    return visit_word(container->visit, container->slot->fields[index]);
}

static void offer(const struct container *container, struct item item)
{
    struct typed_walk *walk = container->visit->walk;
    const struct batch_key *key = &container->batch->key;
    bool is_leaf = !key->layout->slots->len || !item.count;

    if (item.node == NO_NODE && is_leaf)
        return;
    /* No one else can own it, and there is nothing in it to wait for. */
    if (item.node != NO_NODE && container->slot->hold == HOLD_OWNS && !key->is_doubtful && is_leaf)
        batch_claim(walk, container->batch, item.node);
    else
        batch_offer(walk, container->batch, item, slot_cost(container->visit, container->slot));
}

/* A stale container rarely has the very size of the block that is there now. */
static bool has_room(const struct container *container, uint64_t header, uint64_t used,
                     uint64_t capacity)
{
    uint64_t bytes = container->item.block.end - container->item.block.start,
             size = MAX(container->size, 1);

    if (container->item.into || used > UINT32_MAX || header > bytes ||
        used > (bytes - header) / size)
        return false;
    /* A string's capacity counts without its terminator, or with a flag. */
    return !container->batch->key.is_doubtful || !capacity || container->item.node == NO_NODE ||
           (capacity <= bytes / size + 1 && bytes <= most_for(header + (capacity + 1) * size));
}

static bool offer_run(const struct container *container, uint64_t header, uint64_t first,
                      uint64_t count, uint64_t capacity)
{
    struct item item = container->item;

    if (!has_room(container, header, first ? capacity : count, capacity) ||
        (first && (first >= capacity || count > capacity)) ||
        header + first * container->size > UINT32_MAX)
        return false;
    item.into = header + first * container->size;
    item.address += item.into;
    item.count = count;
    item.wrap = first && first + count > capacity ? capacity - first : 0;
    offer(container, item);
    return true;
}

static bool follow_vector(const struct container *vector)
{
    uint64_t start = vector->item.address, end = field(vector, 0), last = field(vector, 1);

    /* The debug data of a local variable may lack some of its words. */
    end = end ? end : start;
    return vector->size && end >= start && (end - start) % vector->size == 0 &&
           (!last || last >= end) &&
           offer_run(vector, 0, 0, (end - start) / vector->size,
                     last ? (last - start) / vector->size : 0);
}

static bool follow_counted(const struct container *container)
{
    uint64_t count = field(container, 0), header = container->slot->value;
    bool has_capacity = container->slot->fields[1] != NO_FIELD;

    return offer_run(container, header, 0, count, has_capacity ? field(container, 1) : count);
}

static bool follow_ring(const struct container *ring)
{
    uint64_t count = field(ring, 0), capacity = field(ring, 1), first = field(ring, 2);

    if (ring->slot->form == SLOT_OLD_RING)
        count = (count - first) & (capacity - 1);
    return offer_run(ring, 0, first, count, capacity);
}

/* Its elements lie backwards from the control bytes. */
static bool follow_table(const struct container *table)
{
    struct item item = table->item;
    uint64_t buckets = field(table, 0) + 1;

    if (item.node == NO_NODE && buckets <= UINT32_MAX / MAX(table->size, 1)) {
        item.into = buckets * table->size;
        item.block.start -= item.into;
    }

    if (!buckets || buckets & (buckets - 1) || buckets > table->item.block.end - item.address ||
        (table->size && buckets > item.into / table->size) ||
        item.into - buckets * table->size >= MAX(TABLE_ALIGNMENT, table->size))
        return false;
    item.count = buckets;
    offer(table, item);
    return true;
}

static bool find_part(struct container *container, uint64_t address)
{
    return find_item(container->visit->walk, address, &container->item);
}

/* A block of the container's that has no elements. */
static bool offer_index(const struct container *container, struct range used)
{
    struct item item = container->item;

    item.count = 0;
    if (item.into || used.start < item.address || used.start > used.end ||
        used.end > container->item.block.end)
        return false;
    offer(container, item);
    return true;
}

/* The elements from index `first` on, in chunks whose addresses are at `places`. */
static bool follow_chunks(const struct container *deque, struct range places, uint64_t per_chunk,
                          uint64_t first, uint64_t count)
{
    struct typed_walk *walk = deque->visit->walk;
    struct container chunk = *deque;

    if (!per_chunk || !offer_index(deque, places))
        return false;
    for (uint64_t at = places.start; at < places.end && --walk->budget > 0; at += WORD) {
        uint64_t skipped = MIN(first, per_chunk), used = MIN(count, per_chunk - skipped);

        if (find_part(&chunk, space_word(walk->scan->space, at)))
            offer_run(&chunk, 0, used ? skipped : 0, used, per_chunk);
        first -= skipped;
        count -= used;
    }
    return true;
}

static bool follow_gnu_deque(const struct container *deque)
{
    struct range places = {field(deque, 0), field(deque, 1) + WORD};
    uint64_t size = MAX(deque->size, 1), per_chunk = (field(deque, 5) - field(deque, 4)) / size;
    uint64_t first = (field(deque, 2) - field(deque, 4)) / size;
    uint64_t last_chunk = space_word(deque->visit->walk->scan->space, field(deque, 1));
    uint64_t end =
        (field(deque, 1) - places.start) / WORD * per_chunk + (field(deque, 3) - last_chunk) / size;

    return end >= first && follow_chunks(deque, places, per_chunk, first, end - first);
}

static bool follow_llvm_deque(const struct container *deque)
{
    return deque->size && follow_chunks(deque, (struct range){field(deque, 0), field(deque, 1)},
                                        MAX(LLVM_CHUNK_BYTES / deque->size, LLVM_LEAST_CHUNK),
                                        field(deque, 2), field(deque, 3));
}

/* A node may keep a hash after its element. */
static bool follow_node(const struct container *node)
{
    uint64_t bytes = node->item.block.end - node->item.block.start;

    if (node->item.into || bytes < node->size ||
        (node->batch->key.is_doubtful && node->item.node != NO_NODE &&
         bytes > most_for(node->size + WORD)))
        return false;
    offer(node, node->item);
    return true;
}

static void follow_bucket_words(void *data, uint64_t address G_GNUC_UNUSED, const uint64_t *words,
                                size_t count)
{
    struct container node = *(struct container *)data;

    for (size_t i = 0; i < count; i++) {
        if (i % MAX_WAITING == 0)
            prefetch_blocks(node.visit->walk, words + i, count - i);
        if (words[i] && find_part(&node, words[i]))
            follow_node(&node);
    }
}

/* The nodes are one list, in no order. The buckets cut it up, so that it can be read by address. */
static bool follow_buckets(struct container *table)
{
    uint64_t count = field(table, 0);
    struct range used = {table->item.address, table->item.address + count * WORD};

    if (count > UINT32_MAX || !offer_index(table, used))
        return false;
    if (count >= MANY_BUCKETS)
        space_visit(table->visit->walk->scan->space, used, follow_bucket_words, table);
    return true;
}

static bool follow_trait(struct container *object)
{
    struct typed_walk *walk = object->visit->walk;
    struct batch_key key = object->batch->key;

    key.layout = layout_of_trait(walk, field(object, 0));
    if (!key.layout)
        return false;
    key.kind = layout_kind(walk, key.layout);
    key.is_step = false;
    object->size = key.layout->size;
    object->batch = batch_for(walk, key);
    return object->batch &&
           offer_run(object,
                     object->slot->value ? align_up(object->slot->value, key.layout->alignment) : 0,
                     0, 1, 1);
}

static bool follow_form(struct container *container)
{
    switch (container->slot->form) {
    case SLOT_NODE:
        return follow_node(container);
    case SLOT_TRAIT:
        return follow_trait(container);
    case SLOT_VECTOR:
        return follow_vector(container);
    case SLOT_COUNTED:
        return follow_counted(container);
    case SLOT_RING:
    case SLOT_OLD_RING:
        return follow_ring(container);
    case SLOT_GNU_DEQUE:
        return follow_gnu_deque(container);
    case SLOT_LLVM_DEQUE:
        return follow_llvm_deque(container);
    case SLOT_BUCKETS:
        return follow_buckets(container);
    case SLOT_TABLE:
        return follow_table(container);
    default:
        return false;
    }
}

/* A list or a table that grew meanwhile still leads to the blocks that we know. */
static bool may_be_newer(struct container *container)
{
    const struct slot *slot = container->slot;
    const struct batch_key *from = &container->visit->batch->key;
    bool is_node = slot->form == SLOT_NODE;

    /* A list's last node leads back to the list, which must not pass for a node. */
    if (slot->hold != HOLD_OWNS || slot->is_doubtful ||
        (is_node && !slot->is_inner && from->arrival == AS_NEWER))
        return false;
    return as_newer(container->visit->walk, &container->item, is_node);
}

void follow_container(struct visit *visit, const struct slot *slot, uint64_t pointer)
{
    struct container container = {.visit = visit, .slot = slot};

    if ((!find_part(&container, pointer) && !may_be_newer(&container)) ||
        !(container.batch = child_batch(visit, slot)))
        return;
    struct batch *batch = container.batch;

    container.size = batch->key.layout->size;
    if (!follow_form(&container))
        batch_demote(visit->walk, batch, container.item);
}
