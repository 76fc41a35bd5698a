#include "snapshot/detours.h"

#include "snapshot/roots.h"

#define MAX_LINK_BYTES 1024

void detours_claim(struct scan *scan, uint32_t label)
{
    space_drop_cache(scan->space);
    FOR_EACH (const struct detour, detour, scan->detours) {
        uint64_t word = space_word(scan->space, detour->address);
        struct range block;

        /* An unchanged word dangles, or points to a block that has been listed as newer. */
        if (word == detour->word)
            continue;
        roots_claim_range(scan, (struct range){detour->address, detour->address + 8}, label);
        if (!word || graph_find(scan->graph, word, &block) != NO_NODE)
            continue;
        block = heaps_block_at(scan->heaps, word);
        if (block.end && block.end - block.start <= MAX_LINK_BYTES)
            roots_claim_range(scan, block, label);
    }
}
