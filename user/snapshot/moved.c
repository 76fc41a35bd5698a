#include "snapshot/moved.h"

#define LEAST_TABLE 16384
#define MAX_OWNER 1024 /* an object between the root and its table */
#define TRIES 8

static uint64_t size_of(struct range range)
{
    return range.end - range.start;
}

/* A word that leads to no block in use, unless to a small one that we know, may be out of date. */
static bool may_be_outdated(struct scan *scan, uint64_t word)
{
    struct range known;

    return graph_find(scan->graph, word, &known) == NO_NODE ||
           (known.start == word && size_of(known) >= LEAST_TABLE);
}

static void follow(struct scan *scan, uint64_t address, bool is_root, table_visitor *visit,
                   void *data)
{
    uint64_t word = space_word(scan->space, address), visited = 0;

    for (int i = 0; i < TRIES && word >= PAGE_BYTES && word % 16 == 0; i++) {
        struct range block = heaps_block_at(scan->heaps, word);

        if (size_of(block) >= LEAST_TABLE) {
            visit(data, block);
        } else if (size_of(block) || !is_root || !may_be_outdated(scan, word)) {
            for (uint64_t at = block.start;
                 is_root && size_of(block) <= MAX_OWNER && at < block.end; at += 8)
                follow(scan, at, false, visit, data);
            return;
        }
        visited = word;
        space_drop_cache(scan->space);
        if ((word = space_word(scan->space, address)) == visited && (size_of(block) || i))
            return;
    }
}

void moved_visit_tables(struct scan *scan, uint64_t address, table_visitor *visit, void *data)
{
    follow(scan, address, true, visit, data);
}
