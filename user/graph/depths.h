/*
 * For each native block, how many steps a trace took to it from a root or an object, not counting
 * links between peers. A pointer to a block of less depth leads back up its structure.
 */
#pragma once

#include "containers.h"

#define MOST_DEPTH 15

struct depths {
    uint8_t *pairs; /* of four bits each; pages that stay zero take no memory */
    uint32_t count;
};

static inline unsigned depth_of(const struct depths *depths, uint32_t node)
{
    return node < depths->count ? depths->pairs[node / 2] >> node % 2 * 4 & MOST_DEPTH : 0;
}

/* Once for each node. The first call fixes the count of nodes. */
static inline void depth_set(struct depths *depths, uint32_t count, uint32_t node, unsigned depth)
{
    if (!depths->pairs)
        *depths = (struct depths){g_malloc0(count / 2 + 1), count};
    if (depth && node < depths->count)
        depths->pairs[node / 2] |= MIN(depth, MOST_DEPTH) << node % 2 * 4;
}
