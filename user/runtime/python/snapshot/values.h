/* Strings and dicts. */
#pragma once

#include "runtime/python/snapshot/state.h"

struct dict_keys {
    uint64_t entries, count;
    uint64_t entry_size;
    uint64_t size; /* of the table */
};

typedef void entry_reader(void *data, uint64_t key, uint64_t value);

/* What STRING_WIDTH() and the like take, from the word at string_state. */
static inline uint64_t string_form(const struct python_heap *heap, uint64_t state)
{
    return state >> heap->common.string_form_shift;
}

/* A new string; NULL if the object is no str, or too long for a name. */
char *read_name(const struct python_heap *heap, uint64_t address);
/* As above, but only an identifier or, with `dots`, several with dots between. */
char *read_identifier(const struct python_heap *heap, uint64_t address, bool dots);
char *read_c_name(const struct python_heap *heap, uint64_t address);
/* For the attribute that this str names; LABEL_ITEM unless it is an identifier. */
uint32_t attribute_label(struct python_heap *heap, uint64_t address);

bool read_keys(const struct python_heap *heap, uint64_t address, struct dict_keys *keys);
/* `values` is a split dict's, or 0. False if part of the table could not be read. */
bool read_entries(const struct python_heap *heap, const struct dict_keys *keys, uint64_t values,
                  entry_reader *read, void *data);
/* Does nothing, and returns false, if the dict has more than `most` entries. */
bool read_dict(const struct python_heap *heap, uint64_t dict, uint64_t most, entry_reader *read,
               void *data);
/* The value for the key that is this identifier, or 0. */
uint64_t dict_lookup(struct python_heap *heap, uint64_t dict, const char *name);
