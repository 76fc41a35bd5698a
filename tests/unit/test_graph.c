/* A graph's compact storage, against plain arrays of the same blocks and edges. */
#include "graph/trace.h"

#include "unit.h"

#define HEAP_START ((1ULL << 40) - 300000) /* so that the heap lies in two regions */
#define BLOCKS 20000

struct edge {
    uint32_t to, label;
};

static uint32_t add_block(struct graph *graph, GArray *truth, struct range block, uint16_t gap)
{
    g_array_append_val(truth, block);
    return graph_add(graph, (struct series){block.start, block.end - block.start, 1, .gap = gap},
                     KIND_NATIVE, 0);
}

/* Runs of equal blocks, of mixed ones and of large ones, with holes of all sizes. */
static GArray *add_heap(struct graph *graph, GRand *chance, uint16_t gap)
{
    GArray *truth = ARRAY_OF(struct range);

    for (uint64_t at = HEAP_START; truth->len < BLOCKS;) {
        int style = g_rand_int_range(chance, 0, 16);
        uint64_t size = 0;

        for (int i = g_rand_int_range(chance, 1, 150); i > 0; i--) {
            if (!size || style % 2)
                size = 8 * (uint64_t)g_rand_int_range(chance, 1, style == 1 ? 70000 : 20);
            add_block(graph, truth, (struct range){at, at + size}, gap);
            at += size + gap;
            if (style > 7 && g_rand_boolean(chance))
                at += 8 * (uint64_t)g_rand_int_range(chance, 1, style > 13 ? 600 : 20);
        }
    }
    return truth;
}

static void check_blocks(struct graph *graph, const GArray *truth)
{
    guint count = 0;
    uint64_t last_end = 0;
    struct range found;

    FOR_EACH_BLOCK (block, graph) {
        const struct range *expected = &g_array_index(truth, struct range, block.node);

        assert_memory_equal(&block.range, expected, sizeof(*expected));
        assert_true(block.range.start >= last_end);
        if (block.range.start > last_end) {
            assert_int_equal(graph_find(graph, last_end, &found), NO_NODE);
            assert_int_equal(graph_find(graph, block.range.start - 1, &found), NO_NODE);
        }
        assert_int_equal(graph_find(graph, expected->start, &found), block.node);
        assert_int_equal(graph_find(graph, expected->end - 1, &found), block.node);
        assert_memory_equal(&found, expected, sizeof(found));
        last_end = block.range.end;
        count++;
    }
    assert_int_equal(count, truth->len);
    assert_int_equal(graph_find(graph, last_end, &found), NO_NODE);
    for (guint i = 0; i < 2 * count; i++) {
        uint32_t node = i < count ? i : i * 7919 % count;

        found = graph_block_of(graph, node);
        assert_memory_equal(&found, &g_array_index(truth, struct range, node), sizeof(found));
    }
}

static void each_address_finds_its_block(void **state G_GNUC_UNUSED)
{
    for (uint16_t gap = 0; gap <= 8; gap += 8) {
        g_autoptr(GRand) chance = g_rand_new_with_seed(gap);
        struct graph *graph = graph_new();
        g_autoptr(GArray) truth = add_heap(graph, chance, gap);

        graph_sort(graph);
        check_blocks(graph, truth);
        assert_in_range(graph->series->len, 1, BLOCKS / 10);
        graph_free(graph);
    }
}

static void a_block_added_into_a_hole_hides_no_other(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    struct graph *graph = graph_new();
    g_autoptr(GArray) truth = add_heap(graph, chance, 0);

    graph_sort(graph);
    for (guint i = 1, count = truth->len; i < count; i++) {
        struct range hole = {g_array_index(truth, struct range, i - 1).end,
                             g_array_index(truth, struct range, i).start};

        if (hole.start < hole.end && i % 1000 < 500)
            add_block(graph, truth, hole, 0);
    }
    graph_sort(graph);
    check_blocks(graph, truth);
    graph_free(graph);
}

static GArray *add_edges(struct graph *graph, GRand *chance, uint32_t node)
{
    GArray *edges = ARRAY_OF(struct edge);

    graph_open_edges(graph, node);
    for (int i = g_rand_int_range(chance, 0, node % 50 ? 4 : 200); i > 0; i--) {
        uint32_t reach = 1U << g_rand_int_range(chance, 0, 31);
        struct edge edge = {(node + g_rand_int(chance) % reach - reach / 2) % (1U << 30),
                            g_rand_int(chance) % (i % 3 ? LABEL_PEER + 1 : 1U << 31)};

        graph_add_edge(graph, edge.to, edge.label);
        g_array_append_val(edges, edge);
    }
    graph_close_edges(graph);
    return edges;
}

static void edges_come_back_as_added_in_any_order(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(2);
    struct graph *graph = graph_new();
    static GArray *truth[BLOCKS];

    graph_add(graph, (struct series){HEAP_START, 16, .count = BLOCKS}, KIND_NATIVE, 0);
    for (uint32_t i = 0; i < BLOCKS + BLOCKS / 20; i++) {
        uint32_t node = i < BLOCKS ? i : g_rand_int(chance) % BLOCKS;

        g_clear_pointer(&truth[node], g_array_unref);
        truth[node] = add_edges(graph, chance, node);
    }
    for (uint32_t node = 0; node < BLOCKS; node++) {
        struct edge_cursor list = graph_first_edge(graph, node);
        uint32_t label;

        FOR_EACH (const struct edge, edge, truth[node]) {
            assert_non_null(list.next);
            assert_int_equal(edges_read(&list, &label), edge->to);
            assert_int_equal(label, edge->label);
        }
        assert_null(list.next);
        g_array_unref(truth[node]);
    }
    graph_free(graph);
}

static void a_root_in_the_middle_of_a_list_gives_way_to_its_head(void **state G_GNUC_UNUSED)
{
    struct graph *graph = graph_new();
    struct trace trace = trace_new(graph);
    uint32_t stale = graph_label(graph, "stale", STYLE_NATIVE_ROOT, false);
    uint32_t head = graph_label(graph, "head", STYLE_NATIVE_ROOT, false);

    graph_add(graph, (struct series){HEAP_START, 32, .count = BLOCKS}, KIND_NATIVE, 0);
    graph_sort(graph);
    for (uint32_t node = 0; node + 1 < BLOCKS; node++) {
        graph_open_edges(graph, node);
        graph_add_edge(graph, node + 1, LABEL_PEER);
        graph_close_edges(graph);
    }
    trace_offer_root(&trace, BLOCKS / 2, stale);
    trace_offer_root(&trace, 0, head);
    trace_spread(&trace, REACH_ALL);
    FOR_EACH (const struct node, node, graph->nodes)
        assert_int_equal(paths_get(trace.paths, node->path)->root_label, head);
    trace_release(&trace);
    graph_free(graph);
}

RUN_TESTS(TEST(each_address_finds_its_block), TEST(a_block_added_into_a_hole_hides_no_other),
          TEST(edges_come_back_as_added_in_any_order),
          TEST(a_root_in_the_middle_of_a_list_gives_way_to_its_head))
