/*
 * A large list or tree whose nodes lie in no order would take a read of the target for each. So all
 * blocks that could be its nodes are read once, by address, to learn which of their edges are
 * links.
 */
#include "graph/prefetch.h"
#include "snapshot/types/state.h"

#define LEAST_FAR_STEPS 1024
#define NODES_PER_FAR_STEP 1024 /* a sweep of so many takes about as long */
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
    bool has_more; /* slots than those */
    uint8_t *notes;

    /* Blocks whose links are read, and still to be looked up. */
    uint32_t nodes[MAX_WAITING];
    uint64_t words[MAX_WAITING];
    int waiting;
};

static void find_links(struct chain *chain)
{
    const struct layout *layout = chain->batch->key.layout;

    FOR_EACH (const struct slot, slot, layout->slots)
        if (slot->target == layout && !slot->is_conditional && !slot->is_doubtful &&
            slot->hold != HOLD_UNKNOWN && (slot->is_inner || slot->form == SLOT_POINTER) &&
            chain->link_count < MAX_LINKS)
            chain->links[chain->link_count++] = slot->offset;
    chain->has_more = layout->slots->len > (guint)chain->link_count;
}

static uint8_t note_edges(const struct chain *chain, uint32_t node, const uint64_t *links)
{
    struct graph *graph = chain->walk->graph;
    uint32_t targets[MAX_LINKS], label;
    uint8_t note = IS_NODE;
    struct range block;

    for (int i = 0; i < chain->link_count; i++) {
        uint32_t target = links[i] ? graph_find(graph, links[i], &block) : NO_NODE;

        targets[i] = target != NO_NODE && block.start == links[i] ? target : NO_NODE;
    }
    for (struct edge_cursor edges = graph_first_edge(graph, node); edges.next;) {
        uint32_t index = edges.count, to = edges_read(&edges, &label);
        bool is_link = false;

        for (int i = 0; i < chain->link_count; i++)
            is_link |= to == targets[i];
        if (is_link && index < NOTED_EDGES)
            note |= 1 << index;
        else if (is_link || chain->has_more)
            note |= HAS_MORE;
    }
    return note;
}

static void note_waiting(struct chain *chain)
{
    prefetch_blocks(chain->walk, chain->words, (size_t)chain->waiting * chain->link_count);
    for (int i = 0; i < chain->waiting; i++)
        chain->notes[chain->nodes[i]] =
            note_edges(chain, chain->nodes[i], &chain->words[(size_t)i * chain->link_count]);
    chain->waiting = 0;
}

static void note_blocks(struct chain *chain)
{
    struct typed_walk *walk = chain->walk;
    uint64_t size = chain->batch->key.layout->size;
    uint64_t most = most_for(size + (chain->batch->key.arrival == AS_PART ? sizeof(uint64_t) : 0));

    FOR_EACH_BLOCK (block, walk->graph) {
        if ((uint64_t)block.size < size || (uint64_t)block.size > most ||
            !is_open(walk, block.node) ||
            graph_node(walk->graph, block.node)->kind != KIND_NATIVE ||
            !has_edges(walk, block.node))
            continue;
        for (int i = 0; i < chain->link_count; i++)
            chain->words[chain->waiting * chain->link_count + i] =
                space_word(walk->scan->space, block.range.start + chain->links[i]);
        chain->nodes[chain->waiting++] = block.node;
        if ((chain->waiting + 1) * chain->link_count > MAX_WAITING)
            note_waiting(chain);
    }
    note_waiting(chain);
}

static void push(const struct chain *chain, GArray *stack, uint32_t node)
{
    prefetch(&chain->notes[node]);
    prefetch(graph_node(chain->walk->graph, node));
    prefetch(graph_group(chain->walk->graph, node));
    g_array_append_val(stack, node);
}

/* A block with more than links is left to the batch's next sweep. */
static void take_node(struct chain *chain, GArray *stack, uint32_t node)
{
    struct typed_walk *walk = chain->walk;
    unsigned note = chain->notes[node];
    uint32_t label;

    if (!is_open(walk, node) || bits_have(chain->batch->bits, node))
        return;
    if (note & IS_NODE && !(note & HAS_MORE))
        batch_claim(walk, chain->batch, node);
    else
        bits_add(chain->batch->bits, node);

    struct edge_cursor edges = graph_first_edge(walk->graph, node);

    for (unsigned links = note % IS_NODE; links && edges.next; links >>= 1) {
        uint32_t to = edges_read(&edges, &label);

        if (links & 1)
            push(chain, stack, to);
    }
}

static void flood(struct chain *chain, GArray *stack)
{
    while (stack->len) {
        uint32_t nodes[MAX_WAITING], count = 0;

        for (; count < MAX_WAITING && stack->len; count++) {
            nodes[count] = pop_node(stack);
            prefetch(graph_first_edge(chain->walk->graph, nodes[count]).next);
        }
        for (uint32_t i = 0; i < count; i++)
            take_node(chain, stack, nodes[i]);
    }
}

void chains_shorten(struct typed_walk *walk, struct batch *batch)
{
    if (batch->far_steps <
            MAX(batch->patience, LEAST_FAR_STEPS + node_count(walk) / NODES_PER_FAR_STEP) ||
        batch->bits || !batch->key.layout)
        return;
    struct chain chain = {.walk = walk, .batch = batch};

    batch->patience = 4 * batch->far_steps;
    find_links(&chain);
    if (!chain.link_count || batch->key.layout->has_vtable ||
        !space_has_room(walk->scan->space, node_count(walk), NULL))
        return;
    g_autoptr(GArray) stack = ARRAY_OF(uint32_t);

    chain.notes = g_new0(uint8_t, node_count(walk));
    note_blocks(&chain);
    batch->bits = bits_new(node_count(walk));
    batch->usual = (struct item){.count = 1};
    FOR_EACH (const struct item, item, batch->items)
        if (item->node != NO_NODE && !item->into && item->count && chain.notes[item->node])
            push(&chain, stack, item->node);
    flood(&chain, stack);
    g_free(chain.notes);
}
