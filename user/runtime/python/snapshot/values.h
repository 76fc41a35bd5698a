/* Strings and dicts. */
#pragma once

#include "runtime/python/snapshot/state.h"

#define TYPE_FLAGS 168
#define IS_BYTES (1ULL << 27)
#define IS_STRING (1ULL << 28)
#define STRING_STATE 32
#define STRING_WIDTH(state) ((state) >> 2 & 7)
#define STRING_IS_COMPACT(state) ((state) >> 5 & 1)
#define STRING_IS_ASCII(state) ((state) >> 6 & 1)

#define DICT_KEYS 32
#define DICT_VALUES 40

struct dict_keys {
    uint64_t entries, count;
    uint64_t entry_size;
    uint64_t size; /* of the table */
};

typedef void entry_reader(void *data, uint64_t key, uint64_t value);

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
