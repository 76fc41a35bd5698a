/*
 * A running process's memory, read without changing it: only pages that are resident are read, so
 * none is brought in from swap or from a file, and none that a fork shares is copied.
 */
#pragma once

#include "error.h"
#include "target/memory/mappings.h"

#define VISITED_WORDS 8192

/* Gets the words at `address`: no more than VISITED_WORDS at a time. */
typedef void word_visitor(void *data, uint64_t address, const uint64_t *words, size_t count);

struct space *space_open(pid_t thread, GError **error);
void space_free(struct space *space);
/* The thread through which the process is read. */
pid_t space_thread(const struct space *space);
/* False once the process has ended or run another program. */
bool space_is_current(const struct space *space);
/* Reads the list of mappings again, if the space is current. */
bool space_refresh(struct space *space);

/* struct vma, by address. Valid until the next space_refresh(). */
const GArray *space_mappings(const struct space *space);
const struct vma *space_mapping_at(const struct space *space, uint64_t address);
/* A new descriptor for the mapping's file, or -1. */
int space_open_file(const struct space *space, const struct vma *mapping);

/* What cannot be read comes as zeros, and makes it return false. Pages are cached for a moment. */
bool space_read(struct space *space, uint64_t address, void *to, size_t size);
uint64_t space_word(struct space *space, uint64_t address);
void space_drop_cache(struct space *space);
/* Visits the whole words of the range that are resident. The visitor may read too. */
void space_visit(struct space *space, struct range range, word_visitor *visit, void *data);
/* The first resident address of the range, or its end. */
uint64_t space_next_resident(struct space *space, struct range range);
/* Likewise, among the multiples of `unit`. */
uint64_t space_next_aligned(struct space *space, struct range range, uint64_t unit);
int64_t space_resident_in(struct space *space, struct range range);

/*
 * Every walk is bounded by this: once many times the resident size has been read, as a damaged
 * heap can make us, all reads fail.
 */
bool space_is_exhausted(const struct space *space);
/*
 * Whether we may take `bytes` more of our own (headroom.h). Reading checks that by itself every few
 * milliseconds. A refusal lasts, and exhausts the space. `error` may be NULL.
 */
bool space_has_room(struct space *space, int64_t bytes, GError **error);
