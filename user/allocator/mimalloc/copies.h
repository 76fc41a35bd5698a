/* The copies of mimalloc that a process has loaded, of any version, with or without symbols. */
#pragma once

#include "target/memory/files.h"

struct copy {
    struct loaded_file *file;
    uint64_t queues; /* of the main thread's heap: one of pages for each size class */
    bool has_pages;  /* in those queues */
};

/* A new array of struct copy, in the order of their files. Reads initialised variables only. */
GArray *copies_find(struct space *space, const GArray *files);
/* Whether the main thread's heap has the word, as it has the cookie of version 2. */
bool copy_has_word(struct space *space, const struct copy *copy, uint64_t word);

/* Gets a variable's address and its value. */
typedef void variable_visitor(void *data, uint64_t address, uint64_t word);
/* Visits the variables of the copy's file that may point to one of mimalloc's own records. */
void copy_visit_pointers(struct space *space, const struct copy *copy, variable_visitor *visit,
                         void *data);
