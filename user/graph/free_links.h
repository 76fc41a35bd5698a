/*
 * Some allocators chain free blocks of one size by their first words, and a program that leaves
 * that word unwritten, or writes only a byte of it, keeps the link. A list's link looks the same,
 * but leads to the start of a block that begins with another link or with NULL.
 */
#pragma once

#include "graph/graph.h"

/* A smaller block often owns one of its own size by chance. */
#define LEAST_WITH_FREE_LINK 256

struct free_links {
    struct graph *graph;
    uint8_t *in_list; /* a bit for each block that begins as an element of a list would */
    GArray *links;    /* the nodes whose first word points to the start of a peer */
};

static inline bool is_free_link_edge(const struct node *from, const struct edge_list *edge)
{
    return from->flags & NODE_FREE_LINK && edge->at.count == 1;
}

struct free_links free_links_new(struct graph *graph);
/* For a block that has its edges. */
void free_links_note(struct free_links *links, uint32_t node, uint64_t first_word);
/* Gives NODE_FREE_LINK to the blocks whose link is no list's, and releases `links`. */
void free_links_finish(struct free_links *links);
