/* The pages that a snapshot has counted so far, so that one that its targets share counts once. */
#pragma once

#include "target/memory/space.h"

struct counted_pages *counted_pages_new(void);
void counted_pages_free(struct counted_pages *counted);

/*
 * Takes a resident page with its entry in pagemap. Returns false if the page was there already.
 * Without frame numbers, a page of a file is known by its place in the file, and an anonymous one
 * by its address and content.
 */
bool counted_pages_add(struct counted_pages *counted, struct space *space,
                       const struct vma *mapping, uint64_t address, uint64_t entry);
