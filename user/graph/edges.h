/*
 * A graph's edges, as bytes. An edge is a number: the distance to its target, a code for its label,
 * and whether it is its node's last. A label that has no code follows, as another number.
 */
#pragma once

#include "graph/column.h"
#include "graph/names.h"

#define EDGE_GROUP 8 /* nodes, whose lists are found from one word */
/* So many distances are from the node. Later ones are from the target before, as in an array. */
#define EDGES_FROM_NODE 8
#define GROUP_IS_WIDE 1

enum edge_code {
    CODE_ITEM,
    CODE_POINTER,
    CODE_PEER,
    CODE_OTHER
};

struct edge_store {
    struct column *bytes;
    /*
     * An even offset in `bytes`, to which each node of the group adds its own small one. Where that
     * does not reach, the group is wide, and the rest of its word numbers a row of `wide`.
     */
    struct column *groups, *wide;

    /* The list that is being written. */
    uint32_t node, origin, count;
    uint32_t begun, last; /* offsets of edges */
};

struct edge_cursor {
    const uint8_t *next; /* NULL after the last */
    uint32_t origin, count;
};

/* A number's two low bits give its length: 1, 2, 4 or 5 bytes. */
static inline uint64_t edges_read_number(const uint8_t **next)
{
    uint64_t word;

    memcpy(&word, *next, sizeof(word));

    unsigned length = 1 + (word & 3) + (word >> 1 & 1);

    *next += length;
    return word << (64 - 8 * length) >> (66 - 8 * length);
}

/* Returns the next edge's target. The cursor must have an edge left. */
static inline uint32_t edges_read(struct edge_cursor *cursor, uint32_t *label)
{
    static const uint8_t labels[] = {
        [CODE_ITEM] = LABEL_ITEM, [CODE_POINTER] = LABEL_POINTER, [CODE_PEER] = LABEL_PEER};
    uint64_t number = edges_read_number(&cursor->next);
    uint32_t code = number >> 1 & 3, distance = number >> 3;
    uint32_t to = cursor->origin + ((distance >> 1) ^ -(distance & 1));

    *label = code == CODE_OTHER ? edges_read_number(&cursor->next) : labels[code];
    if (++cursor->count >= EDGES_FROM_NODE)
        cursor->origin = to;
    if (number & 1)
        cursor->next = NULL;
    return to;
}
