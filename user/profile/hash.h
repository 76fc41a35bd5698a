/* For hash tables whose keys are compared byte by byte. */
#pragma once

#include <string.h>

#include "containers.h"

/* `size` is a multiple of 8. */
static inline guint hash_words(const void *data, size_t size)
{
    guint64 hash = 0, word;

    for (size_t at = 0; at < size; at += sizeof(word)) {
        memcpy(&word, (const char *)data + at, sizeof(word));
        hash = (hash ^ word ^ hash >> 32) * G_GUINT64_CONSTANT(0x9e3779b97f4a7c15);
    }
    return (guint)(hash >> 32);
}
