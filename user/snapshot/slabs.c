#include "snapshot/slabs.h"

#define HEAD_WORDS 2048  /* that are read of a block */
#define LEAST_OBJECTS 8  /* of its first class, that a slab has room for */
#define MOST_MEASURED 16 /* blocks of one class */
#define WORD sizeof(uint64_t)

struct head {
    uint64_t words[HEAD_WORDS];
    size_t count;
};

static void read_head(struct scan *scan, const struct possible_slab *slab, struct head *head)
{
    head->count = MIN((slab->block.end - slab->block.start) / WORD, HEAD_WORDS);
    if (!space_read(scan->space, slab->block.start, head->words, head->count * WORD))
        head->count = 0;
}

/* No object contains one of its own class, so each ends before its vtable comes again. */
static void measure_objects(struct scan *scan, const struct possible_slab *slab)
{
    g_autoptr(GHashTable) last_places = g_hash_table_new(NULL, NULL);
    struct head head;

    read_head(scan, slab, &head);
    for (uint64_t *word = head.words; word < head.words + head.count; word++) {
        if (!rtti_class_of(scan->rtti, *word))
            continue;
        const uint64_t *last = g_hash_table_lookup(last_places, GSIZE_TO_POINTER(*word));

        if (last)
            rtti_note_object(scan->rtti, *word, (word - last) * WORD);
        g_hash_table_insert(last_places, GSIZE_TO_POINTER(*word), word);
    }
}

static void measure_classes(struct scan *scan, const GArray *blocks)
{
    g_autoptr(GHashTable) measured = g_hash_table_new(NULL, NULL);

    FOR_EACH (const struct possible_slab, slab, blocks) {
        void *class = GSIZE_TO_POINTER(slab->vtable);
        guint count = GPOINTER_TO_UINT(g_hash_table_lookup(measured, class));

        if (count < MOST_MEASURED) {
            g_hash_table_insert(measured, class, GUINT_TO_POINTER(count + 1));
            measure_objects(scan, slab);
        }
    }
}

/* Whether the first word comes again, and always after the same distance. */
static bool is_array(const struct head *head)
{
    size_t stride = 0, repeats = 0;

    for (size_t i = 1; i < head->count; i++) {
        if (head->words[i] != head->words[0])
            continue;
        stride = stride ?: i;
        if (i != ++repeats * stride)
            return false;
    }
    return repeats;
}

/* An object that is followed by its own buffer is large too, but no other objects follow it. */
static bool is_slab(struct scan *scan, const struct possible_slab *slab)
{
    uint64_t object_bytes = rtti_class_of(scan->rtti, slab->vtable)->most_bytes;
    struct head head;

    if ((slab->block.end - slab->block.start) / LEAST_OBJECTS < object_bytes)
        return false;
    read_head(scan, slab, &head);
    for (size_t i = object_bytes / WORD; i < head.count; i++)
        if (rtti_class_of(scan->rtti, head.words[i]))
            return !is_array(&head);
    return false;
}

void slabs_drop_classes(struct scan *scan, const GArray *blocks)
{
    measure_classes(scan, blocks);
    FOR_EACH (const struct possible_slab, slab, blocks)
        if (is_slab(scan, slab))
            graph_node(scan->graph, slab->node)->kind = KIND_NATIVE;
}
