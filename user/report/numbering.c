#include "report/numbering.h"

void numbering_init(struct numbering *numbering)
{
    *numbering = (struct numbering){g_ptr_array_new(), g_hash_table_new(NULL, NULL)};
}

void numbering_release(struct numbering *numbering)
{
    g_ptr_array_unref(numbering->items);
    g_hash_table_unref(numbering->positions);
}

guint number_of(struct numbering *numbering, const void *item)
{
    guint position = GPOINTER_TO_UINT(g_hash_table_lookup(numbering->positions, item));

    if (!position) {
        g_ptr_array_add(numbering->items, (void *)item);
        position = numbering->items->len;
        g_hash_table_insert(numbering->positions, (void *)item, GUINT_TO_POINTER(position));
    }
    return position - 1;
}
