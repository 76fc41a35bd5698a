/* The order of the walk: the nearest batch first, and each to its end. */
#include "profile/hash.h"
#include "snapshot/types/state.h"

#define MAX_BATCHES 100000
#define LEAST_LISTED 256
#define FEW_ROUNDS 8 /* as for the chains of a hash table */

static guint hash_batch(const void *key)
{
    return hash_words(key, sizeof(struct batch_key));
}

static gboolean same_batch(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct batch_key)) == 0;
}

static void free_batch(void *data)
{
    struct batch *batch = data;

    g_clear_pointer(&batch->items, g_array_unref);
    g_free(batch->bits);
    g_free(batch);
}

void batches_init(struct typed_walk *walk)
{
    walk->batches = g_hash_table_new_full(hash_batch, same_batch, free_batch, NULL);
    walk->queue = g_sequence_new(NULL);
}

struct batch *batch_for(struct typed_walk *walk, struct batch_key key)
{
    struct batch *batch = g_hash_table_lookup(walk->batches, &key);

    if (!batch && g_hash_table_size(walk->batches) < MAX_BATCHES)
        g_hash_table_add(walk->batches, batch = NEW(struct batch, .key = key));
    return batch;
}

static uint16_t kind_with(struct typed_walk *walk, const struct layout *layout, const char *suffix)
{
    g_autofree char *name = layout_name(layout), *whole = g_strconcat(name, suffix, NULL);

    return graph_kind(walk->graph, (struct kind){.name = whole});
}

uint16_t layout_kind(struct typed_walk *walk, struct layout *layout)
{
    return layout->kind ? layout->kind : (layout->kind = kind_with(walk, layout, ""));
}

uint16_t array_kind(struct typed_walk *walk, struct layout *element)
{
    return element->array_kind ? element->array_kind
                               : (element->array_kind = kind_with(walk, element, "[]"));
}

uint32_t path_after(struct typed_walk *walk, uint32_t from, const struct member *member)
{
    if (!member || walk->only_names)
        return from;
    from = path_after(walk, from, member->outer);
    /* The kind keeps apart the members of one name in different structs. */
    return paths_extend(walk->scan->trace.paths, from,
                        member->name ? graph_label(walk->graph, member->name, STYLE_MEMBER, false)
                                     : LABEL_ITEM,
                        layout_kind(walk, member->owner));
}

/* An object that a variable or a member points to goes by that name alone. */
uint32_t batch_path(struct typed_walk *walk, struct batch *batch)
{
    struct paths *paths = walk->scan->trace.paths;
    const struct batch_key *key = &batch->key;

    if (!batch->path && !walk->only_names)
        batch->path =
            key->is_step || (key->kind && paths_get(paths, key->from)->label == LABEL_ITEM)
                ? paths_extend(paths, key->from, LABEL_ITEM, key->kind)
                : key->from;
    return batch->path;
}

void batch_claim(struct typed_walk *walk, struct batch *batch, uint32_t index)
{
    struct node *node = graph_node(walk->graph, index);

    bits_add(walk->closed, index);
    if (!batch->key.kind) {
        if (!walk->only_names)
            trace_claim(&walk->scan->trace, index, batch_path(walk, batch));
        return;
    }
    node->kind = batch->key.kind;
    bits_add(walk->typed, index);
    if (walk->only_names)
        return;
    /* The trace's queue gets only those that still lead somewhere; see typed_walk_finish(). */
    node->path = batch_path(walk, batch);
    node->flags |= NODE_CLAIMED;
    walk->has_leftovers = true;
}

static int compare_batches(const void *one, const void *other, void *unused G_GNUC_UNUSED)
{
    const struct batch *a = one, *b = other;

    if (a->cost != b->cost)
        return a->cost < b->cost ? -1 : 1;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return a->turn < b->turn ? -1 : a->turn > b->turn;
}

static bool is_usual(const struct batch *batch, struct item item)
{
    return item.node != NO_NODE && item.count == batch->usual.count && !item.wrap &&
           item.into == batch->usual.into;
}

void batch_offer(struct typed_walk *walk, struct batch *batch, struct item item, unsigned cost)
{
    if (!batch)
        return;
    if (!batch->is_queued) {
        batch->is_queued = true;
        batch->cost = walk->cost + cost;
        batch->rank = walk->rank;
        batch->turn = walk->turns++;
        g_sequence_insert_sorted(walk->queue, batch, compare_batches, NULL);
    }
    if (!batch->items)
        batch->items = ARRAY_OF(struct item);
    /* Beyond this, a bit for each node takes less memory than the list. */
    if (!batch->bits && batch->items->len > LEAST_LISTED + node_count(walk) / (8 * sizeof(item))) {
        batch->bits = bits_new(node_count(walk));
        batch->usual = item;
    }
    if (batch->bits && is_usual(batch, item))
        bits_add(batch->bits, item.node);
    else
        g_array_append_val(batch->items, item);
}

void batch_demote(struct typed_walk *walk, const struct batch *batch, struct item item)
{
    /* A pointer that may be stale, and is not to a block's start, is left to the trace. */
    if (item.node == NO_NODE || walk->only_names || (batch->key.is_doubtful && item.into))
        return;
    batch_offer(walk,
                batch_for(walk, (struct batch_key){.from = batch->key.from, .arrival = AS_UNKNOWN}),
                (struct item){item.address, item.block, item.node, 1, 0, item.into}, COST_UNKNOWN);
}

static struct item usual_item(struct typed_walk *walk, const struct batch *batch, uint32_t node)
{
    struct item item = batch->usual;

    item.node = node;
    item.block = graph_block_of(walk->graph, node);
    item.address = item.block.start + item.into;
    return item;
}

/* Takes out the first node that is in the byte. */
static uint32_t take_bit(uint8_t *bits, uint32_t byte)
{
    uint32_t node = byte * 8 + __builtin_ctz(bits[byte]);

    bits[byte] &= bits[byte] - 1;
    return node;
}

/* Bits that are set meanwhile further on are part of this sweep, and the others of the next. */
static void sweep(struct typed_walk *walk, struct batch *batch)
{
    for (uint32_t byte = 0; byte <= node_count(walk) / 8; byte++) {
        while (batch->bits[byte]) {
            uint32_t node = take_bit(batch->bits, byte);

            if (is_open(walk, node))
                settle(walk, batch, usual_item(walk, batch, node));
        }
    }
    visits_flush(walk);
}

/* Once the bits are few, a list serves better. */
static void list_if_few(struct typed_walk *walk, struct batch *batch)
{
    uint32_t used = 0;

    for (uint32_t byte = 0; byte <= node_count(walk) / 8; byte++)
        used += batch->bits[byte] != 0;
    if (used > LEAST_LISTED)
        return;
    for (uint32_t byte = 0; byte <= node_count(walk) / 8; byte++) {
        while (batch->bits[byte]) {
            struct item item = usual_item(walk, batch, take_bit(batch->bits, byte));

            g_array_append_val(batch->items, item);
        }
    }
    g_clear_pointer(&batch->bits, g_free);
}

static void run_batch(struct typed_walk *walk, struct batch *batch)
{
    g_autoptr(GArray) spare = ARRAY_OF(struct item);
    uint64_t last = 0;

    for (uint64_t rounds = 0; batch->items->len || batch->bits; rounds++) {
        chains_shorten(walk, batch);

        GArray *items = batch->items;

        batch->items = spare;
        if (items->len > 1)
            g_array_sort(items, compare_starts);
        FOR_EACH (const struct item, item, items) {
            /* A wide round is a level of a tree, and the next levels lie all over the heap. */
            bool is_far =
                items->len > LEAST_LISTED || item->address - last + PAGE_BYTES > 2 * PAGE_BYTES;

            batch->far_steps += rounds >= FEW_ROUNDS && is_far;
            last = item->address;
            settle(walk, batch, *item);
        }
        visits_flush(walk);
        spare = g_array_set_size(items, 0);
        if (batch->bits) {
            sweep(walk, batch);
            list_if_few(walk, batch);
        }
    }
    g_clear_pointer(&batch->items, g_array_unref);
    batch->is_queued = false;
}

void batches_run(struct typed_walk *walk, uint64_t limit)
{
    while (!g_sequence_is_empty(walk->queue)) {
        GSequenceIter *first = g_sequence_get_begin_iter(walk->queue);
        struct batch *batch = g_sequence_get(first);

        if (batch->cost >= limit)
            return;
        g_sequence_remove(first);
        walk->cost = batch->cost;
        walk->rank = batch->rank;
        run_batch(walk, batch);
    }
}
