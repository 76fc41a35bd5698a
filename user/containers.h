/* GLib's containers, with types. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define ARRAY_OF(type) g_array_new(FALSE, FALSE, sizeof(type))
#define ZEROS_OF(type, count) g_array_set_size(g_array_new(FALSE, TRUE, sizeof(type)), count)
/* A struct on the heap, from its initializers. */
#define NEW(type, ...) ((type *)g_memdup2(&(type){__VA_ARGS__}, sizeof(type)))

/* clang-format off */
/* Each declares `type *item`, for the elements of a GArray, a GPtrArray or a table's values. */
#define FOR_EACH(type, item, array) \
    FOR_EACH_AT(type, item, array, &g_array_index(array, type, INDEX_OF(item)))
#define FOR_EACH_POINTER(type, item, array) \
    FOR_EACH_AT(type, item, array, (array)->pdata[INDEX_OF(item)])
#define FOR_EACH_VALUE(type, item, table)                               \
    for (type *item, *item##_at = iterate(&(GHashTableIter){0}, table); \
         g_hash_table_iter_next((void *)item##_at, NULL, (void **)&item);)

/* By index, so that the array may grow meanwhile. It is in a pointer, as a `for` has one type. */
#define FOR_EACH_AT(type, item, array, element)                                                  \
    for (type *item, *item##_at = NULL; INDEX_OF(item) < (array)->len && (item = element, true); \
         item##_at = GSIZE_TO_POINTER(INDEX_OF(item) + 1))
#define INDEX_OF(item) GPOINTER_TO_SIZE(item##_at)
/* clang-format on */

static inline void *iterate(GHashTableIter *iterator, GHashTable *table)
{
    g_hash_table_iter_init(iterator, table);
    return iterator;
}
