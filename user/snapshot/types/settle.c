/* A pointer's type is only a claim. The block must bear it out, or it gets a holder but no type. */
#include "snapshot/types/state.h"

#define MAX_CONTROL_BYTES 64 /* before the object of make_shared */
#define ELEMENTS_CHECKED 2
#define WORD sizeof(uint64_t)

struct arriving {
    struct typed_walk *walk;
    struct batch *batch;
    struct item item;
};

static bool is_plausible_at(const struct arriving *arriving, uint64_t offset)
{
    struct visit visit = visit_of(arriving->walk, arriving->batch, &arriving->item);

    return is_plausible(&visit, offset);
}

/* Whether it is the first of a list or a tree, which is a container like any other. */
static bool leads_to_peer(const struct arriving *arriving)
{
    const struct layout *layout = arriving->batch->key.layout;
    struct visit visit = visit_of(arriving->walk, arriving->batch, &arriving->item);
    struct item peer;

    FOR_EACH (const struct slot, slot, layout->slots)
        if (slot->form == SLOT_POINTER && slot->target == layout &&
            find_item(arriving->walk, visit_word(&visit, slot->offset), &peer) &&
            peer.node != arriving->item.node)
            return true;
    return false;
}

static void take(struct arriving *arriving)
{
    struct batch_key key = arriving->batch->key;
    struct item item = arriving->item;
    bool has_more = needs_visit(arriving->walk, key.layout, item.node);

    if (has_more && key.layout->has_links && !key.is_step && leads_to_peer(arriving)) {
        key.is_step = true;
        arriving->batch = batch_for(arriving->walk, key) ?: arriving->batch;
    }
    batch_claim(arriving->walk, arriving->batch, item.node);
    if (has_more)
        visit_item(arriving->walk, arriving->batch, &item);
}

static bool take_as(struct arriving *arriving, struct batch_key key)
{
    arriving->batch = batch_for(arriving->walk, key);
    if (arriving->batch)
        take(arriving);
    return true;
}

/* ---- Objects with vtables ---- */

static bool may_follow_control_block(const struct arriving *arriving, uint64_t address)
{
    return address - arriving->item.block.start <= MAX_CONTROL_BYTES &&
           graph_node(arriving->walk->graph, arriving->item.node)->kind != KIND_NATIVE;
}

static bool take_by_class(struct arriving *arriving, uint64_t vtable,
                          const struct rtti_class *class)
{
    uint64_t top = arriving->item.address + class->offset_to_top;
    struct batch_key key = arriving->batch->key;

    if (top != arriving->item.block.start &&
        (key.arrival != AS_SHARED || !may_follow_control_block(arriving, top)))
        return false;
    struct layout *layout = has_edges(arriving->walk, arriving->item.node)
                                ? layout_of_class(arriving->walk, vtable)
                                : NULL;

    key.is_step &= layout == key.layout;
    /* Without a definition of the class, the pointer's own type still has some of its members. */
    if (layout) {
        key.layout = layout;
        arriving->item.address = top;
    }
    if (key.layout && key.layout->size > arriving->item.block.end - arriving->item.address)
        return false;
    key.kind = class->kind;
    return take_as(arriving, key);
}

/* For a pointer into the middle of an object, such as to a base whose vtable we cannot name. */
static bool take_by_first_word(struct arriving *arriving)
{
    struct batch_key key = arriving->batch->key;
    uint64_t vtable = space_word(arriving->walk->scan->space, arriving->item.block.start);
    const struct rtti_class *class = rtti_class_of(arriving->walk->scan->rtti, vtable);
    struct arriving whole = *arriving;

    key.layout = NULL;
    whole.batch = batch_for(arriving->walk, key);
    whole.item.address = whole.item.block.start;
    return class && whole.batch && take_by_class(&whole, vtable, class);
}

/* ---- Other objects ---- */

/* new[] keeps the number of objects before them, if they have destructors. */
static bool take_counted_array(struct arriving *arriving)
{
    uint64_t size = arriving->batch->key.layout->size,
             room = arriving->item.block.end - arriving->item.address;
    uint64_t count = space_word(arriving->walk->scan->space, arriving->item.address - WORD);

    if (!count || count > MIN(room / size, UINT32_MAX) ||
        arriving->item.block.end - arriving->item.block.start >
            most_for(arriving->item.into + count * size))
        return false;
    struct batch_key key = arriving->batch->key;

    arriving->item.count = count;
    key.kind = array_kind(arriving->walk, key.layout);
    key.arrival = AS_PART;
    key.is_step = true;
    return take_as(arriving, key);
}

/* It is an array, or else the head of something larger. */
static bool take_oversized(struct arriving *arriving)
{
    struct batch_key key = arriving->batch->key;
    uint64_t size = key.layout->size,
             count = (arriving->item.block.end - arriving->item.block.start) / size;
    bool is_array = count > 1;

    if (!is_plausible_at(arriving, 0))
        return false;
    for (uint64_t i = 1; i < MIN(count, ELEMENTS_CHECKED); i++)
        is_array &= is_plausible_at(arriving, i * size);
    if (!is_array && key.is_doubtful)
        return false;
    key.is_step = is_array;
    key.arrival = is_array ? AS_ARRAY : AS_OBJECT;
    key.kind = is_array ? array_kind(arriving->walk, key.layout) : key.kind;
    arriving->item.count = is_array ? MIN(count, UINT32_MAX) : 1;
    return take_as(arriving, key);
}

static bool take_by_type(struct arriving *arriving)
{
    struct batch_key key = arriving->batch->key;
    struct item item = arriving->item;
    uint64_t bytes = arriving->item.block.end - arriving->item.block.start;

    if (!key.layout->size)
        return false;
    bool is_shared = key.arrival == AS_SHARED && may_follow_control_block(arriving, item.address);
    bool is_filled = bytes <= most_for(item.into + key.layout->size) || key.layout->is_open_ended;

    if (item.into + key.layout->size > bytes)
        return false;
    if (item.into && !(is_shared && is_filled))
        return !is_shared && !key.layout->is_scalar &&
               (item.into == WORD || item.into == 2 * WORD) && take_counted_array(arriving);
    if (key.arrival == AS_ARRAY || (key.layout->is_scalar && bytes >= 2 * key.layout->size))
        return take_oversized(arriving);
    if (!is_filled && key.arrival != AS_EXACT) {
        key.arrival = AS_ARRAY;
        batch_offer(arriving->walk, batch_for(arriving->walk, key), item, COST_ARRAY);
        return true;
    }
    if (!is_filled || (key.is_doubtful && !is_plausible_at(arriving, 0)))
        return false;
    take(arriving);
    return true;
}

static bool take_object(struct arriving *arriving)
{
    const struct scan *scan = arriving->walk->scan;
    const struct layout *layout = arriving->batch->key.layout;
    bool has_class = graph_node(scan->graph, arriving->item.node)->kind != KIND_NATIVE;
    uint64_t vtable = has_class || (layout && layout->is_polymorphic)
                          ? space_word(scan->space, arriving->item.address)
                          : 0;
    const struct rtti_class *class = vtable ? rtti_class_of(scan->rtti, vtable) : NULL;

    if (class && (!layout || !layout->size || layout->is_polymorphic))
        return take_by_class(arriving, vtable, class);
    if (has_class && arriving->item.into && (!layout || layout->is_polymorphic))
        return take_by_first_word(arriving);
    if (!layout || (class && !layout->has_vtable) ||
        (layout->is_polymorphic && !file_at(scan->files, vtable)))
        return false;
    return take_by_type(arriving);
}

void settle(struct typed_walk *walk, struct batch *batch, struct item item)
{
    struct arriving arriving = {.walk = walk, .batch = batch, .item = item};

    if (item.node == NO_NODE) {
        outside_visit(walk, batch, item);
        return;
    }
    if (!is_open(walk, item.node))
        return;
    if (batch->key.arrival == AS_PART)
        take(&arriving);
    else if (take_object(&arriving))
        return;
    else if (batch->key.arrival == AS_UNKNOWN)
        batch_claim(walk, batch, item.node);
    else
        batch_demote(walk, batch, item);
}
