/* From an address that an object holds to a node. One that no allocator listed is added. */
#pragma once

#include "runtime/python/snapshot/types.h"

#define LOWEST_ADDRESS 0x400000 /* of a program that is not position-independent */

/* Its block has still to be read. */
struct pending_object {
    struct range block;
    uint32_t node;
};

/* 0 if the word is no count of references, as in a dead object. */
int32_t reference_count(const struct python_heap *heap, uint64_t first_word);
/* How long an object is that has a length. */
uint64_t object_size(const struct python_heap *heap, const struct python_type *type,
                     uint64_t address);

/* Each returns NO_NODE for what is static. */
uint32_t node_of_object(struct python_heap *heap, uint64_t address);
/* For a word that need not be a reference. Replaces LABEL_ITEM with the label of the pointer. */
uint32_t node_of_word(struct python_heap *heap, uint64_t word, uint32_t *label);
uint32_t node_of_table(struct python_heap *heap, uint64_t address, uint64_t size);
/* Adds no node, so it also serves while roots claim. */
uint32_t known_object(const struct python_heap *heap, uint64_t address);
/* Appends a struct python_root, unless the object is static or the address is 0. */
void add_root(struct python_heap *heap, GArray *roots, uint64_t address, uint32_t label);
/* A table of pointers can look like an object, whose count is then really an address. */
bool is_surely_object(const struct node *node);
