/* A set of numbers, such as nodes, in a bit each. */
#pragma once

#include "containers.h"

/* For the numbers below `count`. Free it with g_free(). */
static inline uint8_t *bits_new(size_t count)
{
    return g_malloc0(count / 8 + 1);
}

static inline bool bits_have(const uint8_t *bits, size_t number)
{
    return bits[number / 8] >> number % 8 & 1;
}

static inline void bits_add(uint8_t *bits, size_t number)
{
    bits[number / 8] |= 1 << number % 8;
}
