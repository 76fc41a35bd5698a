/* Which words of native memory are taken for pointers to blocks. */
#pragma once

#include "snapshot/scan.h"

struct pointer {
    uint64_t address; /* of the word itself */
    uint64_t word;
    uint32_t node, label;
    struct range block;
};

/* Such a root waits for the block's owner: even the first value in a pool lies past a header. */
static inline bool points_inside(const struct pointer *pointer)
{
    return pointer->label == LABEL_INTERIOR || pointer->label == LABEL_PAST_HEADER;
}

typedef void pointer_visitor(void *data, const struct pointer *pointer);

void visit_pointer(struct scan *scan, uint64_t word, uint64_t address, pointer_visitor *visit,
                   void *data);
void visit_pointers(struct scan *scan, struct range range, pointer_visitor *visit, void *data);
/* Likewise in words that were copied. A pointer's address is then its offset. */
void visit_pointers_in(struct scan *scan, const uint64_t *words, size_t count,
                       pointer_visitor *visit, void *data);
/* Gives edges to each block that is no object, nor an object's table, and a kind if it has a
 * vtable. */
void pointers_link_blocks(struct scan *scan);
