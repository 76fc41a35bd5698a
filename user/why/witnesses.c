#include "why/witnesses.h"

#include "target/procfs.h"

#define KEPT_WORDS 16
#define MOST_WITNESSES 65536
#define OBJECT_HEAD_WORDS 2 /* its count of references changes, and its type tells little */
#define LEAST_ALLOCS 4      /* from which to tell whether a stack's blocks last */
#define MOST_HEADER 64      /* by which a block may begin before the address that its maker got */

struct witness {
    uint64_t address, size, row;
    int64_t bytes;
    pid_t pid;
    uint64_t words[KEPT_WORDS];
};

struct witnesses {
    GArray *all;
    guint confirmed;
};

struct witnesses *witnesses_new(void)
{
    return NEW(struct witnesses, ARRAY_OF(struct witness), 0);
}

void witnesses_free(struct witnesses *all)
{
    g_array_unref(all->all);
    g_free(all);
}

static size_t kept_bytes(const struct witness *witness)
{
    return MIN(witness->size, sizeof(witness->words));
}

void witnesses_read(struct witnesses *all, pid_t pid, const GArray *blocks, guint most)
{
    double total = 1;

    FOR_EACH (const struct live_block, block, blocks)
        total += (double)block->bytes;
    FOR_EACH (const struct live_block, block, blocks) {
        /* Half are chosen by their bytes, and half by their number. */
        double chance =
            blocks->len <= most
                ? 1
                : MIN(most / 2.0 * ((double)block->bytes / total + 1.0 / blocks->len), 1);
        struct witness witness = {block->range.start, block->bytes, block->row,
                                  (int64_t)((double)block->bytes / chance), .pid = pid};

        if (g_random_double() < chance && witness.size &&
            proc_read_memory(pid, witness.address, witness.words, kept_bytes(&witness)))
            g_array_append_val(all->all, witness);
    }
}

static int compare_places(const void *a, const void *b)
{
    const struct witness *x = a, *y = b;

    return x->pid != y->pid ? x->pid - y->pid : compare_starts(a, b);
}

static void thin_out(GArray *all)
{
    guint kept = 0;

    FOR_EACH (struct witness, witness, all) {
        witness->bytes *= 2;
        if (g_random_boolean())
            g_array_index(all, struct witness, kept++) = *witness;
    }
    g_array_set_size(all, kept);
}

/* The sort is stable, so the last at each address is the newest. */
static void drop_replaced(GArray *all)
{
    guint kept = 0;

    g_array_sort(all, compare_places);
    FOR_EACH (const struct witness, witness, all)
        if (INDEX_OF(witness) + 1 == all->len || compare_places(witness, witness + 1))
            g_array_index(all, struct witness, kept++) = *witness;
    g_array_set_size(all, kept);
}

void witnesses_confirm(struct witnesses *all, GHashTable *rows)
{
    guint kept = all->confirmed;

    for (guint i = all->confirmed; i < all->all->len; i++) {
        const struct witness *witness = &g_array_index(all->all, struct witness, i);

        if (GPOINTER_TO_SIZE(g_hash_table_lookup(rows, GSIZE_TO_POINTER(witness->address))) ==
            witness->row)
            g_array_index(all->all, struct witness, kept++) = *witness;
    }
    g_array_set_size(all->all, kept);
    if (kept > MOST_WITNESSES)
        thin_out(all->all);
    all->confirmed = all->all->len;
}

/* The blocks of a stack that makes temporaries get no benefit of the doubt. */
static bool makes_lasting_blocks(const struct sample *maker)
{
    const int64_t *value = maker->counters.value;

    return value[ALLOCS] >= LEAST_ALLOCS && value[FREES] <= value[ALLOCS] / 2;
}

/* A node of a list or a tree has new neighbours by now. */
static bool is_unchanged(const struct witness *witness, struct space *space, size_t first_word,
                         bool may_differ)
{
    uint64_t words[KEPT_WORDS] = {0};
    int alike = 0, different = 0;

    if (!space_read(space, witness->address, words, kept_bytes(witness)))
        return false;
    for (size_t i = first_word; i < KEPT_WORDS; i++) {
        alike += words[i] && words[i] == witness->words[i];
        different += words[i] != witness->words[i];
    }
    return may_differ ? alike >= different : !different && (alike || !first_word);
}

static bool fits(const struct witness *witness, struct range block)
{
    uint64_t size = block.end - witness->address;

    return witness->address - block.start <= MAX(MOST_HEADER, witness->size) &&
           size >= witness->size && size <= 2 * witness->size + MOST_HEADER;
}

/* False if the witness is gone. */
static bool find(const struct witness *witness, const struct sample *maker, const struct scan *scan,
                 uint32_t *index)
{
    struct range block;
    size_t first_word = 0;

    *index = graph_find(scan->graph, witness->address, &block);
    if (*index != NO_NODE) {
        const struct node *node = graph_node(scan->graph, *index);

        if (node->flags & (NODE_FREE | NODE_SPARE) || !fits(witness, block))
            return false;
        first_word = node->flags & NODE_OBJECT ? 2U * node->header + OBJECT_HEAD_WORDS : 0;
    } else if (!scan->unwalked_allocator || ranges_contain(scan->heap_ranges, witness->address)) {
        return false;
    }
    return is_unchanged(witness, scan->space, first_word, makes_lasting_blocks(maker));
}

void witnesses_visit(struct witnesses *all, const struct run *run, const struct scan *scan,
                     witness_visitor *visit, void *data)
{
    guint kept = 0;

    drop_replaced(all->all);
    FOR_EACH (const struct witness, witness, all->all) {
        if (witness->pid == scan->request->pid) {
            const struct sample *maker = steer_sample(run, witness->row);
            uint32_t node;

            if (!maker || !find(witness, maker, scan, &node))
                continue;
            visit(data, maker, node, witness->bytes);
        }
        g_array_index(all->all, struct witness, kept++) = *witness;
    }
    all->confirmed = g_array_set_size(all->all, kept)->len;
}
