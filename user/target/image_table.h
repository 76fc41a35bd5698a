/* What a part of the collector keeps for each image, out of the others' sight. */
#pragma once

#include "target/image.h"

/* `free_value` releases what the part kept. Free the table with g_hash_table_unref(). */
static inline GHashTable *image_table_new(GDestroyNotify free_value)
{
    return g_hash_table_new_full(NULL, NULL, NULL, free_value);
}

/* NULL if nothing is kept for the image. */
static inline void *image_table_find(GHashTable *table, const struct image *image)
{
    return g_hash_table_lookup(table, GUINT_TO_POINTER(image->id));
}

static inline void *image_table_put(GHashTable *table, const struct image *image, void *value)
{
    g_hash_table_insert(table, GUINT_TO_POINTER(image->id), value);
    return value;
}

/* The image's value, which begins as `size` zero bytes. */
static inline void *image_table_get(GHashTable *table, const struct image *image, size_t size)
{
    void *value = image_table_find(table, image);

    return value ? value : image_table_put(table, image, g_malloc0(size));
}

static inline void image_table_remove(GHashTable *table, const struct image *image)
{
    g_hash_table_remove(table, GUINT_TO_POINTER(image->id));
}
