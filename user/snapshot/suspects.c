#include "snapshot/suspects.h"

#include "profile/hash.h"

#define HASHED_BYTES 256
/* The more pointers we are seen to miss, the more looks must pass without a miss. */
#define MANY_CLEARED 32
#define QUIET_LOOKS_AFTER_FEW 2
#define QUIET_LOOKS_AFTER_MANY 4
#define FEW_PER_VANISHED 4

struct suspect {
    uint64_t start;
    guint hash, size;
};

static struct suspect describe(struct scan *scan, struct range block)
{
    uint64_t words[HASHED_BYTES / 8];
    size_t size = MIN((block.end - block.start) & ~7ULL, sizeof(words));

    space_read(scan->space, block.start, words, size);
    return (struct suspect){block.start, hash_words(words, size),
                            MIN(block.end - block.start, G_MAXUINT)};
}

static GArray *list_unclaimed(struct scan *scan)
{
    GArray *all = ARRAY_OF(struct suspect);

    FOR_EACH (const struct series, series, scan->graph->series)
        for (uint32_t i = 0; i < series->count; i++)
            if (is_unclaimed(graph_node(scan->graph, series->first + i)))
                g_array_append_vals(all, (struct suspect[]){describe(scan, block_in(series, i))},
                                    1);
    g_array_sort(all, compare_starts);
    return all;
}

static void keep_confirmed(struct suspects *suspects, struct scan *scan)
{
    guint kept = 0;
    int64_t bytes = 0;
    struct range block;

    suspects->cleared = 0;
    FOR_EACH (const struct suspect, suspect, suspects->all) {
        uint32_t index = graph_find(scan->graph, suspect->start, &block);

        if (index == NO_NODE || block.start != suspect->start ||
            graph_node(scan->graph, index)->flags & NODE_FREE ||
            describe(scan, block).hash != suspect->hash)
            continue;
        if (is_unclaimed(graph_node(scan->graph, index))) {
            g_array_index(suspects->all, struct suspect, kept++) = *suspect;
            bytes += suspect->size;
        } else {
            suspects->cleared++;
        }
    }
    g_array_set_size(suspects->all, bytes < scan->request->trifle_bytes ? 0 : kept);
}

bool suspects_update(struct suspects *suspects, struct scan *scan)
{
    if (!suspects->all) {
        *suspects = (struct suspects){list_unclaimed(scan), .quiet_looks_needed = 1};
        return suspects->all->len;
    }
    guint before = suspects->all->len;

    keep_confirmed(suspects, scan);
    /* Among many short-lived blocks, a few are by chance back at the same address, unchanged. */
    if (suspects->all->len <= FEW_PER_VANISHED * ((size_t)before - suspects->all->len + 1))
        suspects->quiet_looks_needed = QUIET_LOOKS_AFTER_MANY;
    suspects->quiet_looks = suspects->cleared ? 0 : suspects->quiet_looks + 1;
    if (suspects->cleared)
        suspects->quiet_looks_needed =
            MAX(suspects->quiet_looks_needed,
                suspects->cleared < MANY_CLEARED ? QUIET_LOOKS_AFTER_FEW : QUIET_LOOKS_AFTER_MANY);
    return suspects->all->len && suspects->quiet_looks < suspects->quiet_looks_needed;
}

void suspects_finish(struct suspects *suspects, struct scan *scan)
{
    g_autoptr(GArray) all = g_steal_pointer(&suspects->all);
    uint32_t label = scan_verdict_label(scan, HOLDER_UNSETTLED);

    /* We ran out of looks while a good part of them was still being cleared. */
    if (all->len && suspects->cleared > all->len / 100) {
        scan->is_restless = true;
        g_array_set_size(all, 0);
    }
    FOR_EACH (const struct series, series, scan->graph->series) {
        for (uint32_t i = 0; i < series->count; i++) {
            uint64_t start = block_in(series, i).start;

            if (!is_unclaimed(graph_node(scan->graph, series->first + i)))
                continue;
            const struct suspect *suspect = last_starting_by(all, start);

            if (!suspect || suspect->start != start)
                trace_root(&scan->trace, series->first + i, label);
        }
    }
    trace_spread(&scan->trace, REACH_ALL);
}
