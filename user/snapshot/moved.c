#include "snapshot/moved.h"

#include "snapshot/glibc/heap.h"

#define LEAST_TABLE 16384
#define MAX_OWNER 1024 /* an object between the root and its table */
#define TRIES 4

static void follow(struct scan *scan, uint64_t address, bool may_be_owner, table_visitor *visit,
                   void *data)
{
    uint64_t word = space_word(scan->space, address), visited = 0;

    for (int i = 0; i < TRIES && word != visited && word >= PAGE_BYTES; i++) {
        struct range block = glibc_block_at(scan->space, word);

        if (block.end - block.start < LEAST_TABLE) {
            for (uint64_t at = block.start;
                 may_be_owner && block.end - block.start <= MAX_OWNER && at < block.end; at += 8)
                follow(scan, at, false, visit, data);
            return;
        }
        visit(data, block);
        visited = word;
        space_drop_cache(scan->space);
        word = space_word(scan->space, address);
    }
}

void moved_visit_tables(struct scan *scan, uint64_t address, table_visitor *visit, void *data)
{
    follow(scan, address, true, visit, data);
}
