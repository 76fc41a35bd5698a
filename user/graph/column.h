/*
 * An array that may grow to gigabytes. Unlike a GArray's, its memory is never copied, comes in huge
 * pages, and goes back to the system when freed. FOR_EACH() and g_array_index() work on it.
 */
#pragma once

#include "containers.h"

struct column {
    char *data;
    guint len;
    size_t element_size, mapped;
};

#define COLUMN_OF(type) NEW(struct column, .element_size = sizeof(type))

void column_free(struct column *column);
void column_grow(struct column *column, size_t bytes);

/* Makes room for `count` more elements, and returns the first. New room is zeroed. */
static inline void *column_reserve(struct column *column, size_t count)
{
    size_t bytes = (column->len + count) * column->element_size;

    if (bytes > column->mapped)
        column_grow(column, bytes);
    return column->data + column->len * column->element_size;
}

static inline void *column_append(struct column *column, guint count)
{
    void *first = column_reserve(column, count);

    column->len += count;
    return first;
}
