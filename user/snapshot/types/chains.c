/*
 * A long list whose nodes lie in no order would take a read of the target for each. So all blocks
 * that could be its nodes are read once, by address, to learn which of their edges are links.
 */
#include "snapshot/types/state.h"

#define LEAST_ROUNDS 64 /* a tree has fewer levels */
#define LEAST_FAR_STEPS 1024
#define NODES_PER_FAR_STEP 512 /* a sweep of so many takes about as long */
#define MAX_LINKS 4

/* What is noted of a block: a bit for each of its first edges that is a link, and these. */
#define NOTED_EDGES 6
#define IS_NODE (1 << NOTED_EDGES)
#define HAS_MORE (2 << NOTED_EDGES) /* edges, so it must be visited */

struct chain {
    struct typed_walk *walk;
    struct batch *batch;
    uint64_t links[MAX_LINKS]; /* offsets */
    int link_count;
    uint8_t *notes;
};

static void find_links(struct chain *chain)
{
    const struct layout *layout = chain->batch->key.layout;

    FOR_EACH (const struct slot, slot, layout->slots)
        if (slot->target == layout && !slot->is_conditional && !slot->is_doubtful &&
            slot->hold != HOLD_UNKNOWN && (slot->is_inner || slot->form == SLOT_POINTER) &&
            chain->link_count < MAX_LINKS)
            chain->links[chain->link_count++] = slot->offset;
}

static uint8_t note_edges(const struct chain *chain, uint32_t node, uint64_t address)
{
    struct typed_walk *walk = chain->walk;
    uint32_t targets[MAX_LINKS];
    uint8_t note = IS_NODE;
    struct range block;
    int index = 0;

    for (int i = 0; i < chain->link_count; i++) {
        uint64_t word = space_word(walk->scan->space, address + chain->links[i]);
        uint32_t target = word ? graph_find(walk->graph, word, &block) : NO_NODE;

        targets[i] = target != NO_NODE && block.start == word ? target : NO_NODE;
    }
    FOR_EACH_EDGE (edge, walk->graph, node) {
        bool is_link = false;

        for (int i = 0; i < chain->link_count; i++)
            is_link |= edge.to == targets[i];
        note |= is_link && index < NOTED_EDGES ? 1 << index : HAS_MORE;
        index++;
    }
    return note;
}

static void note_blocks(struct chain *chain)
{
    struct typed_walk *walk = chain->walk;
    uint64_t size = chain->batch->key.layout->size;
    uint64_t most = most_for(size + (chain->batch->key.arrival == AS_PART ? sizeof(uint64_t) : 0));

    FOR_EACH_BLOCK (block, walk->graph)
        if ((uint64_t)block.size >= size && (uint64_t)block.size <= most &&
            is_open(walk, block.node) && graph_node(walk->graph, block.node)->kind == KIND_NATIVE &&
            has_edges(walk, block.node))
            chain->notes[block.node] = note_edges(chain, block.node, block.range.start);
}

static void flood(struct chain *chain, uint32_t first)
{
    struct typed_walk *walk = chain->walk;
    g_autoptr(GArray) stack = g_array_append_val(ARRAY_OF(uint32_t), first);

    while (stack->len) {
        uint32_t node = pop_node(stack);
        unsigned note = chain->notes[node], links = note % IS_NODE;

        chain->notes[node] = 0;
        if (note & IS_NODE && !(note & HAS_MORE))
            batch_claim(walk, chain->batch, node);
        else
            set_bit(chain->batch->bits, node);
        FOR_EACH_EDGE (edge, walk->graph, node) {
            if (!links)
                break;
            if (links & 1 && chain->notes[edge.to])
                g_array_append_val(stack, edge.to);
            else if (links & 1 && !has_bit(walk->typed, edge.to))
                set_bit(chain->batch->bits, edge.to);
            links >>= 1;
        }
    }
}

void chains_shorten(struct typed_walk *walk, struct batch *batch, uint64_t rounds)
{
    if (rounds < LEAST_ROUNDS || batch->bits || !batch->key.layout ||
        batch->far_steps <
            MAX(batch->patience, LEAST_FAR_STEPS + node_count(walk) / NODES_PER_FAR_STEP))
        return;
    struct chain chain = {.walk = walk, .batch = batch};

    batch->patience = 4 * batch->far_steps;
    find_links(&chain);
    if (!chain.link_count || batch->key.layout->has_vtable ||
        !space_has_room(walk->scan->space, node_count(walk), NULL))
        return;
    chain.notes = g_new0(uint8_t, node_count(walk));
    note_blocks(&chain);
    batch->bits = new_bits(walk);
    batch->usual = (struct item){.count = 1};
    FOR_EACH (const struct item, item, batch->items)
        if (item->node != NO_NODE && !item->into && chain.notes[item->node])
            flood(&chain, item->node);
    g_free(chain.notes);
}
