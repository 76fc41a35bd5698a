#include "why/witnesses.h"

#include "target/procfs.h"

#define KEPT_WORDS 16
#define MOST_WITNESSES 65536
#define OBJECT_HEAD_WORDS 2      /* its count of references changes, and its type tells little */
#define LEAST_ALLOCS 4           /* from which to tell whether a stack's blocks last */
#define LEAST_BUFFER (128 << 10) /* whose successor is looked for */
#define MOST_BUFFERS 4096
#define LEAST_ALIKE_WORDS 8
#define FATES_IN_ADVANCE 2.0  /* of lasting blocks, so that a few deaths say little */
#define MISSES_IN_ADVANCE 2.0 /* of temporaries, so that a few finds say little */
#define MOST_HEADER 64        /* by which a block may begin before the address that its maker got */

struct witness {
    uint64_t address, size, row;
    int64_t bytes;
    pid_t pid;
    uint32_t node;  /* in the last scan of its process */
    uint8_t looks;  /* that found it, up to two */
    bool was_freed; /* so only a successor can stand for it */
    bool is_absent; /* a buffer, which may have moved during the last look */
    uint64_t words[KEPT_WORDS];
};

struct buffer {
    uint32_t node;
    uint64_t size, words[KEPT_WORDS];
};

struct witnesses {
    GArray *all;
    guint confirmed;
    GHashTable *fates; /* by the maker's row */
};

/* Of a stack's witnesses. */
struct fates {
    int found, missed; /* by their first look */
    int lasted, died;  /* of those found */
};

struct witnesses *witnesses_new(void)
{
    return NEW(struct witnesses, ARRAY_OF(struct witness), 0,
               g_hash_table_new_full(NULL, NULL, NULL, g_free));
}

void witnesses_free(struct witnesses *all)
{
    g_array_unref(all->all);
    g_hash_table_unref(all->fates);
    g_free(all);
}

static size_t kept_bytes(const struct witness *witness)
{
    return MIN(witness->size, sizeof(witness->words));
}

void witnesses_read(struct witnesses *all, pid_t pid, const GArray *blocks, guint most)
{
    pid_t thread = proc_live_thread(pid, 0);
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
            proc_read_memory(thread, witness.address, witness.words, kept_bytes(&witness)))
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

static struct fates *fates_of(struct witnesses *all, const struct witness *witness)
{
    struct fates *fates = g_hash_table_lookup(all->fates, GSIZE_TO_POINTER(witness->row));

    if (!fates)
        g_hash_table_insert(all->fates, GSIZE_TO_POINTER(witness->row),
                            fates = g_new0(struct fates, 1));
    return fates;
}

static void note_death(struct witnesses *all, const struct witness *witness)
{
    if (witness->is_absent)
        return;
    fates_of(all, witness)->missed += witness->looks == 0;
    fates_of(all, witness)->lasted -= witness->looks > 1;
    fates_of(all, witness)->died += witness->looks > 0;
}

/* The sort is stable, so the last at each address is the newest. */
static void drop_replaced(struct witnesses *all)
{
    guint kept = 0;

    g_array_sort(all->all, compare_places);
    FOR_EACH (const struct witness, witness, all->all) {
        if (INDEX_OF(witness) + 1 == all->all->len || compare_places(witness, witness + 1))
            g_array_index(all->all, struct witness, kept++) = *witness;
        else
            note_death(all, witness);
    }
    g_array_set_size(all->all, kept);
}

void witnesses_confirm(struct witnesses *all, GHashTable *rows)
{
    guint kept = all->confirmed;

    for (guint i = all->confirmed; i < all->all->len; i++) {
        struct witness *witness = &g_array_index(all->all, struct witness, i);

        witness->was_freed =
            GPOINTER_TO_SIZE(g_hash_table_lookup(rows, GSIZE_TO_POINTER(witness->address))) !=
            witness->row;
        if (!witness->was_freed || witness->size >= LEAST_BUFFER)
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

/* A larger block that begins with the same bytes: the buffer has grown, and was moved for that. */
static uint32_t find_successor(const struct witness *witness, const GArray *buffers)
{
    FOR_EACH (const struct buffer, buffer, buffers) {
        int alike = 0;

        for (size_t i = 0; i < KEPT_WORDS; i++)
            alike += buffer->words[i] && buffer->words[i] == witness->words[i];
        if (alike >= LEAST_ALIKE_WORDS && buffer->size > witness->size + PAGE_BYTES)
            return buffer->node;
    }
    return NO_NODE;
}

static GArray *list_buffers(const struct scan *scan)
{
    GArray *buffers = ARRAY_OF(struct buffer);

    FOR_EACH_BLOCK (block, scan->graph) {
        if (block.size < LEAST_BUFFER || graph_node(scan->graph, block.node)->flags & NODE_FREE)
            continue;
        struct buffer buffer = {block.node, block.size, {0}};

        if (buffers->len < MOST_BUFFERS &&
            space_read(scan->space, block.range.start, buffer.words, sizeof(buffer.words)))
            g_array_append_val(buffers, buffer);
    }
    return buffers;
}

/* Drops the process's small witnesses that are gone, and notes the others' nodes. */
static void look_for(struct witnesses *all, const struct run *run, const struct scan *scan)
{
    g_autoptr(GArray) buffers = NULL;
    guint kept = 0;

    FOR_EACH (struct witness, witness, all->all) {
        if (witness->pid == scan->request->pid) {
            const struct sample *maker = steer_sample(run, witness->row);
            bool is_there =
                maker && !witness->was_freed && find(witness, maker, scan, &witness->node);

            if (maker && !is_there && witness->size >= LEAST_BUFFER) {
                buffers = buffers ? buffers : list_buffers(scan);
                witness->node = find_successor(witness, buffers);
                is_there = witness->node != NO_NODE;
            }
            if (!is_there) {
                note_death(all, witness);
                witness->is_absent = witness->was_freed = true;
                if (maker && witness->size >= LEAST_BUFFER)
                    g_array_index(all->all, struct witness, kept++) = *witness;
                continue;
            }
            witness->is_absent = false;
            fates_of(all, witness)->found += witness->looks == 0;
            fates_of(all, witness)->lasted += witness->looks == 1;
            witness->looks = MIN(witness->looks + 1, 2);
        }
        g_array_index(all->all, struct witness, kept++) = *witness;
    }
    all->confirmed = g_array_set_size(all->all, kept)->len;
}

/*
 * A window ends in the middle of some request, whose temporaries then die unseen. Other code that
 * reads the same data may put equal blocks at a few of their addresses, and keep those.
 */
static double chance_of_same(const struct witness *witness, const struct sample *maker,
                             const struct fates *fates)
{
    double found = fates->found / (fates->found + fates->missed + MISSES_IN_ADVANCE);

    return witness->size >= LEAST_BUFFER || makes_lasting_blocks(maker) ? 1 : found * found;
}

void witnesses_visit(struct witnesses *all, const struct run *run, const struct scan *scan,
                     witness_visitor *visit, void *data)
{
    drop_replaced(all);
    look_for(all, run, scan);
    FOR_EACH (const struct witness, witness, all->all) {
        if (witness->pid != scan->request->pid || witness->is_absent)
            continue;
        const struct sample *maker = steer_sample(run, witness->row);
        const struct fates *fates = fates_of(all, witness);
        double lasting =
            (fates->lasted + FATES_IN_ADVANCE) / (fates->lasted + fates->died + FATES_IN_ADVANCE);

        visit(data, maker, witness->node, witness->bytes,
              (struct credibility){lasting * lasting, chance_of_same(witness, maker, fates)});
    }
}
