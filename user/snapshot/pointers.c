#include "snapshot/pointers.h"

#include "graph/free_links.h"
#include "snapshot/detours.h"
#include "snapshot/slabs.h"
#include "snapshot/vector_ends.h"
#include "target/memory/ranges.h"

/* Swift keeps flags in a pointer's top byte, and a side table's address shifted right. */
#define SWIFT_ADDRESS_BITS 56
#define SWIFT_HAS_SIDE_TABLE 3
#define SWIFT_SIDE_TABLE_SHIFT 3

#define FREE_LINK_WORDS 4
#define WINDOW_WORDS 1024
/* With fewer series, all that a search reads is in the cache anyway. */
#define SERIES_TO_PREFETCH 8192
#define NEARBY_BYTES 65536

struct reading_words {
    struct scan *scan;
    pointer_visitor *visit;
    void *data;
    uint64_t start;     /* of all that is read */
    uint64_t before[2]; /* the last two words */
    GArray *detours;    /* or NULL */
};

/*
 * A block that was freed since it was listed begins with its allocator's links. Where blocks have
 * headers, those point to the last word of a block that is no concern of theirs.
 */
static bool is_free_link(const struct reading_words *reading, const struct pointer *pointer)
{
    struct scan *scan = reading->scan;

    return pointer->word == pointer->block.end - 8 && pointer->word % 16 == 0 && scan->has_run &&
           !scan->listed &&
           pointer->address - reading->start < FREE_LINK_WORDS * sizeof(uint64_t) &&
           ranges_contain(scan->heap_ranges, reading->start) &&
           !ranges_contain(scan->runtime_ranges, reading->start) &&
           (!heaps_block_at(scan->heaps, reading->start).end ||
            space_word(scan->space, pointer->address) != pointer->word);
}

/* C++'s `new T[0]` gives the address past a block that holds only its length. */
static void visit_if_empty_array(const struct reading_words *reading, const struct pointer *next)
{
    const uint64_t length_bytes = sizeof(uint64_t);
    struct pointer array = {.address = next->address, .word = next->word - length_bytes};

    if (next->word % length_bytes ||
        (next->node != NO_NODE &&
         (next->word != next->block.start ||
          (next->block.end - next->word != length_bytes && next->word % PAGE_BYTES))))
        return;
    array.node = graph_find(reading->scan->graph, array.word, &array.block);
    array.label = LABEL_PAST_LENGTH;
    if (array.node != NO_NODE && array.block.start == array.word && array.block.end == next->word &&
        space_word(reading->scan->space, array.word) == 0)
        reading->visit(reading->data, &array);
}

static void visit_if_pointer(const struct reading_words *reading, uint64_t word, uint64_t address)
{
    struct pointer pointer;

    pointer.address = address;
    pointer.word = word;
    pointer.node = graph_find_tagged(reading->scan->graph, &pointer.word, &pointer.block);
    visit_if_empty_array(reading, &pointer);
    if (pointer.node == NO_NODE && reading->detours && reading->detours->len < MAX_DETOURS &&
        word % 8 == 0 && ranges_contain(reading->scan->heap_ranges, word))
        g_array_append_vals(reading->detours, &(struct detour){address, word}, 1);
    if (pointer.node == NO_NODE || is_free_link(reading, &pointer) ||
        (word % PAGE_BYTES == 0 && heaps_own_word(reading->scan->heaps, address)))
        return;
    pointer.label = label_of_pointer(pointer.word, pointer.block);
    reading->visit(reading->data, &pointer);
}

static void visit_untagged(const struct reading_words *reading, uint64_t word, uint64_t address)
{
    if (reading->scan->has_swift && word >> SWIFT_ADDRESS_BITS) {
        bool may_be_side_table = word >> 62 == SWIFT_HAS_SIDE_TABLE;

        word &= (1ULL << SWIFT_ADDRESS_BITS) - 1;
        if (may_be_side_table && word >> 44 == 0)
            visit_if_pointer(reading, word << SWIFT_SIDE_TABLE_SHIFT, address);
    }
    visit_if_pointer(reading, word, address);
}

void visit_pointer(struct scan *scan, uint64_t word, uint64_t address, pointer_visitor *visit,
                   void *data)
{
    visit_untagged(&(struct reading_words){scan, visit, .data = data}, word, address);
}

/*
 * `words` has the two words before the pointer, the pointer itself, and the next. Returns whether
 * the pointer completes a vector.
 */
static bool visit_word(const struct reading_words *reading, uint64_t address, const uint64_t *words)
{
    struct scan *scan = reading->scan;

    if (ends_vector(scan, words[0], words[1], words[2]))
        return true;
    /* A full vector has its end twice. */
    if (words[3] != words[2] || !ends_vector(scan, words[1], words[2], words[2]))
        visit_untagged(reading, words[2], address);
    return false;
}

static void visit_words(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct reading_words *reading = data;
    const struct scan *scan = reading->scan;
    uint64_t older = reading->before[0], last = reading->before[1];

    for (size_t i = 0; i < count; i++) {
        bool completes_vector =
            words[i] >= PAGE_BYTES && (graph_may_find(scan->graph, words[i]) || scan->has_swift) &&
            visit_word(reading, address + 8 * i,
                       (uint64_t[]){older, last, words[i], i + 1 < count ? words[i + 1] : 0});

        /* The words of one vector do not begin another. */
        older = completes_vector ? 0 : last;
        last = completes_vector ? 0 : words[i];
    }
    reading->before[0] = older;
    reading->before[1] = last;
}

void visit_pointers(struct scan *scan, struct range range, pointer_visitor *visit, void *data)
{
    space_visit(scan->space, range, visit_words,
                &(struct reading_words){scan, visit, data, .start = range.start});
}

void visit_pointers_in(struct scan *scan, const uint64_t *words, size_t count,
                       pointer_visitor *visit, void *data)
{
    visit_words(&(struct reading_words){scan, visit, .data = data}, 0, words, count);
}

/* ---- Linking ---- */

struct linking {
    struct scan *scan;
    struct reading_words reading;
    uint32_t from;
    uint64_t size_class;
    uint64_t last_word; /* an address: the word is stale if an allocator's rounding added it */
    struct free_links free_links;
    GArray *slabs; /* struct possible_slab */

    /* Small blocks are read many at a time. */
    struct range window;
    uint64_t words[WINDOW_WORDS];
};

/* Two bools, of which the first is true, make such a word with the stale bytes of their padding. */
static bool may_be_flags(uint64_t word)
{
    return (word & 0xfeff) == 1;
}

static void add_edge(void *data, const struct pointer *pointer)
{
    const struct linking *linking = data;
    struct graph *graph = linking->scan->graph;
    /* Without objects, the node need not be fetched. */
    bool is_peer =
        classes_are_alike(size_class(pointer->block.end - pointer->block.start),
                          linking->size_class) &&
        !(linking->scan->runtime.reader && graph_node(graph, pointer->node)->flags & NODE_OBJECT);

    if (pointer->node == linking->from)
        return;
    if (may_be_flags(pointer->word) && !(graph_node(graph, pointer->node)->flags & NODE_OBJECT))
        graph_add_edge(graph, pointer->node, LABEL_INTERIOR);
    else if (is_peer)
        graph_add_edge(graph, pointer->node, LABEL_PEER);
    else if (pointer->label == LABEL_INTERIOR && pointer->address == linking->last_word)
        graph_add_edge(graph, pointer->node, LABEL_DOUBTFUL);
    else
        graph_add_edge(graph, pointer->node, pointer->label);
}

static void prefetch_targets(const struct graph *graph, uint64_t address, const uint64_t *words,
                             size_t count)
{
    uint64_t far[VISITED_WORDS];
    size_t found = 0;

    if (graph->series->len < SERIES_TO_PREFETCH)
        return;
    for (size_t i = 0; i < count; i++) {
        far[found] = words[i];
        found += (words[i] >> ADDRESS_BITS == 0) & graph_may_find(graph, words[i]) &
                 (words[i] - address + NEARBY_BYTES > 2 * NEARBY_BYTES);
    }
    series_prefetch(graph->places, far, found);
}

static void link_part(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct linking *linking = data;

    prefetch_targets(linking->scan->graph, address, words, count);
    visit_words(&linking->reading, address, words, count);
}

/* The words of a block that fits the window. The next blocks lie before `limit`. */
static const uint64_t *words_of(struct linking *linking, struct range block, uint64_t limit)
{
    struct range *window = &linking->window;

    if (block.start < window->start || block.end > window->end) {
        *window = (struct range){block.start, MIN(block.start + sizeof(linking->words), limit)};
        space_read(linking->scan->space, window->start, linking->words,
                   window->end - window->start);
        prefetch_targets(linking->scan->graph, window->start, linking->words,
                         (window->end - window->start) / 8);
    }
    return linking->words + (block.start - window->start) / 8;
}

static void note_class(struct linking *linking, struct range block, uint64_t first_word)
{
    struct node *node = graph_node(linking->scan->graph, linking->from);

    if (first_word < PAGE_BYTES || first_word >> ADDRESS_BITS || node->kind != KIND_NATIVE)
        return;
    node->kind = rtti_note_object(linking->scan->rtti, first_word, block.end - block.start);
    if (node->kind != KIND_NATIVE && block.end - block.start >= LEAST_SLAB_BYTES)
        g_array_append_vals(linking->slabs,
                            &(struct possible_slab){linking->from, first_word, block}, 1);
}

static void link_block(struct linking *linking, uint32_t node, struct range block, uint64_t limit)
{
    struct scan *scan = linking->scan;
    struct range whole = {align_up(block.start, 8), block.end & ~7ULL};

    if (whole.start >= whole.end)
        return;
    const uint64_t *words =
        whole.end - whole.start > PAGE_BYTES ? NULL : words_of(linking, whole, limit);
    uint64_t first_word = words ? *words : space_word(scan->space, whole.start);

    linking->from = node;
    linking->last_word = whole.end - 8;
    linking->size_class = size_class(block.end - block.start);
    linking->reading = (struct reading_words){scan, add_edge, linking, block.start,
                                              .detours = scan->has_run ? scan->detours : NULL};
    note_class(linking, block, first_word);
    graph_open_edges(scan->graph, node);
    if (words)
        visit_words(&linking->reading, whole.start, words, (whole.end - whole.start) / 8);
    else
        space_visit(scan->space, whole, link_part, linking);
    graph_close_edges(scan->graph);
    if (block.end - block.start >= LEAST_WITH_FREE_LINK)
        free_links_note(&linking->free_links, node, first_word);
}

void pointers_link_blocks(struct scan *scan)
{
    g_autoptr(GArray) slabs = ARRAY_OF(struct possible_slab);
    struct linking linking = {scan, .free_links = free_links_new(scan->graph), .slabs = slabs};

    scan->linked_nodes = scan->graph->nodes->len;
    FOR_EACH (const struct series, series, scan->graph->series) {
        uint64_t limit = block_in(series, series->count - 1).end;

        for (uint32_t i = 0, node = series->first; i < series->count; i++, node++)
            if (!(graph_node(scan->graph, node)->flags &
                  (NODE_FREE | NODE_OBJECT | NODE_TABLE | NODE_SPARE)))
                link_block(&linking, node, block_in(series, i), limit);
    }
    free_links_finish(&linking.free_links);
    slabs_drop_classes(scan, slabs);
}
