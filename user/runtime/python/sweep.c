/*
 * In older builds and in JIT code, an object that goes to a free list passes no site. Blocks
 * returned to the allocator have left the ledger, so a block still in the ledger whose object has
 * no references must be on a free list.
 */
#include <string.h>

#include "processor.h"
#include "runtime/python/process.h"

struct object {
    uint64_t address;
    struct block_key block;
};

struct sweep {
    const struct names *names;
    const struct image *image;
    unsigned padding;
    GHashTable *offsets; /* the key of a row of objects -> where they start in their blocks */
    GArray *objects;
};

static void note_row(void *data, const void *key, const void *value)
{
    struct sweep *sweep = data;
    const struct row *row = value;
    const struct type_name *type = names_type(sweep->names, row->type);

    if (row->image == sweep->image->id && row->origin == ORIGIN_PYTHON && type)
        g_hash_table_insert(sweep->offsets, GSIZE_TO_POINTER(*(const uint64_t *)key),
                            GUINT_TO_POINTER(type->header + sweep->padding));
}

static void note_block(void *data, const void *raw_key, const void *value)
{
    struct sweep *sweep = data;
    const struct block_key *key = raw_key;
    const struct block *block = value;
    void *offset;

    if (block->size <= MAX_SMALL_SIZE &&
        g_hash_table_lookup_extended(sweep->offsets, GSIZE_TO_POINTER(block->row), NULL, &offset))
        g_array_append_vals(sweep->objects,
                            &(struct object){key->address + GPOINTER_TO_UINT(offset), *key}, 1);
}

/* From 3.14, a free list is linked through the word that held the count of references. */
static bool is_unreferenced(uint64_t first_word)
{
    return first_word == 0 || (uint16_t)(first_word >> 32) != 0;
}

static bool free_unreferenced(struct ledger *ledger, const struct sweep *sweep)
{
    const struct image *image = sweep->image;
    uint64_t page[PAGE_BYTES / 8], page_start = 0;

    FOR_EACH (const struct object, object, sweep->objects) {
        uint64_t into = object->address % PAGE_BYTES;

        if (object->address - into != page_start) {
            page_start = object->address - into;
            if (!image_read(image, page_start, page, sizeof(page)))
                return false;
        }
        if (is_unreferenced(page[into / 8]) && !ledger_free_block(ledger, &object->block))
            return false;
    }
    return true;
}

bool sweep_free_lists(const struct context *context, const struct names *names,
                      const struct image *image, unsigned padding)
{
    g_autoptr(GHashTable) offsets = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) objects = ARRAY_OF(struct object);
    struct sweep sweep = {names, image, padding, offsets, objects};

    ledger_read_rows(context->ledger, false, note_row, &sweep);
    if (g_hash_table_size(offsets))
        ledger_read_blocks(context->ledger, note_block, &sweep);
    g_array_sort(objects, compare_starts);
    return free_unreferenced(context->ledger, &sweep);
}
