#include "snapshot/census.h"

#include "profile/group.h"
#include "profile/hash.h"
#include "snapshot/block_list.h"
#include "target/memory/overlap.h"

#define RECENT_SAMPLES 256

/* It has no padding, so that it compares as bytes. */
struct sample_key {
    uint32_t path;
    uint16_t kind;
    uint8_t size_class;
    uint8_t is_table;
};

struct census {
    const struct scan *scan;
    struct profile *profile;
    struct profile_process *process;
    unsigned measured;
    struct overlap counted, repeated, copied;
    struct block_cursor parents;
    GHashTable *stacks;  /* by path */
    GHashTable *samples; /* by struct sample_key, as a word */
    struct {
        uint64_t key;
        struct sample *sample;
    } recent[RECENT_SAMPLES];
};

static struct stack *stack_of(struct census *census, uint32_t path)
{
    const struct graph *graph = census->scan->graph;
    struct stack *stack = g_hash_table_lookup(census->stacks, GUINT_TO_POINTER(path));

    if (stack)
        return stack;
    g_autoptr(GPtrArray) frames = g_ptr_array_new();

    for (uint32_t at = path; at; at = paths_get(census->scan->trace.paths, at)->parent) {
        const struct path *step = paths_get(census->scan->trace.paths, at);
        const char *name = graph_label_at(graph, step->label)->text;

        name = name ? name + (*name == ' ') : graph_kind_at(graph, step->kind)->name;
        if (name && *name)
            g_ptr_array_add(frames, (void *)profile_placeholder(census->profile, name));
    }
    stack = profile_stack(census->profile, frames, false);
    g_hash_table_insert(census->stacks, GUINT_TO_POINTER(path), stack);
    return stack;
}

static struct sample *sample_for(struct census *census, struct sample_key key)
{
    struct profile *profile = census->profile;
    uint64_t word;

    memcpy(&word, &key, sizeof(word));

    typeof(census->recent[0]) *recent = &census->recent[hash_words(&word, 8) % RECENT_SAMPLES];

    if (recent->key == word)
        return recent->sample;
    struct sample *sample = g_hash_table_lookup(census->samples, GSIZE_TO_POINTER(word));

    if (!sample) {
        sample = profile_add_sample_at(profile, census->process, stack_of(census, key.path));
        sample->type = profile_string(
            profile,
            key.is_table ? TABLE_TYPE : graph_kind_at(census->scan->graph, key.kind)->name);
        sample->holder =
            profile_string(profile, paths_get(census->scan->trace.paths, key.path)->holder);
        sample->size = 1ULL << key.size_class;
        sample->counters.measured = census->measured;
        g_hash_table_insert(census->samples, GSIZE_TO_POINTER(word), sample);
    }
    recent->key = word;
    return recent->sample = sample;
}

static guint hash_pointer(const void *word)
{
    return hash_words(&word, sizeof(word));
}

/*
 * What a target shares with an earlier one is retained there, and so are the untouched pages of an
 * inherited block. A leak counts in each process, as the earlier one may still hold the block.
 */
static void count_pages(struct census *census, const struct graph_block *block, bool is_retained,
                        struct counters *counters)
{
    bool is_inherited = census->parents.list && block_list_has(&census->parents, block->range);
    int64_t counted = overlap_with(&census->counted, block->range);

    counters->value[RESIDENT_BYTES] += counted;
    if (is_inherited || !census->parents.list)
        counters->value[COPIED_BYTES] += overlap_with(&census->copied, block->range);
    if (is_retained && counters->measured & HAS(RETAINED_BYTES))
        counters->value[RETAINED_BYTES] -= is_inherited
                                               ? (int64_t)block->size - counted
                                               : overlap_with(&census->repeated, block->range);
}

/* An object's table adds its bytes to the object's type, but is no second object of that type. */
static void add_block(struct census *census, const struct graph_block *block)
{
    const struct node *node = graph_node(census->scan->graph, block->node);
    struct verdict verdict = scan_verdict(census->scan, block->node);

    if (!verdict.holder)
        return;
    struct sample_key key = {paths_get(census->scan->trace.paths, node->path)->shown, node->kind,
                             block->size > 1 ? MIN(g_bit_storage(block->size - 1), 62) : 0, false};
    struct counters *counters = &sample_for(census, key)->counters;
    bool is_part = node->flags & NODE_PART;

    verdict_count(verdict, !is_part, (int64_t)block->size, counters);
    count_pages(census, block, verdict.is_retained, counters);
    if (is_part)
        verdict_count(
            verdict, 1, 0,
            &sample_for(census, (struct sample_key){key.path, 0, key.size_class, true})->counters);
}

void census_take(const struct scan *scan, const struct page_sets *pages,
                 const GByteArray *parents_blocks, struct profile *profile,
                 struct profile_process *process)
{
    g_autoptr(GHashTable) stacks = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) samples = g_hash_table_new(hash_pointer, NULL);
    struct census census = {scan,
                            profile,
                            process,
                            holder_counters(true) & ~(pages->copied ? 0 : HAS(COPIED_BYTES)),
                            .counted.set = pages->counted,
                            .repeated.set = pages->repeated,
                            .copied.set = pages->copied,
                            .parents.list = parents_blocks,
                            .stacks = stacks,
                            .samples = samples};

    profile->data.measured |= census.measured;
    FOR_EACH_BLOCK (block, scan->graph)
        add_block(&census, &block);
}
