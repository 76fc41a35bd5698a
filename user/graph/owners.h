/* The counts of owners that C++'s shared_ptr and Rust's Rc and Arc keep, found without types. */
#pragma once

#include "graph/graph.h"
#include "target/memory/space.h"

/* If the edge is the first word of a shared_ptr or a weak_ptr: its control block. Else NO_NODE. */
uint32_t control_block_of(const struct graph *graph, const struct edge_list *edge);
bool control_block_has_several_owners(struct graph *graph, struct space *space, uint32_t node);
/* Whether the block begins like that of an Rc or Arc with several owners and no Weak. */
bool is_cloned_arc(struct graph *graph, struct space *space, uint32_t node);
