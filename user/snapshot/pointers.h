/* Which words of native memory are taken for pointers to blocks. */
#pragma once

#include "snapshot/scan.h"

/* `label` is that of label_of_pointer(), and `address` where the word is. */
typedef void pointer_visitor(void *data, uint32_t node, uint32_t label, uint64_t address);

void visit_pointer(struct scan *scan, uint64_t word, uint64_t address, pointer_visitor *visit,
                   void *data);
void visit_pointers(struct scan *scan, struct range range, pointer_visitor *visit, void *data);
/* Gives edges to each block that is no object, nor an object's table. */
void pointers_link_blocks(struct scan *scan);
