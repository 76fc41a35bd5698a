/* What a type says about where its objects keep references. */
#pragma once

#include "runtime/python/snapshot/state.h"

/* The built-in type whose layout its objects begin with. */
enum shape {
    SHAPE_OTHER,
    SHAPE_LEAF,
    SHAPE_STRING,
    SHAPE_TUPLE,
    SHAPE_LIST,
    SHAPE_DICT,
    SHAPE_SET,
    SHAPE_DEQUE,
    SHAPE_BYTE_ARRAY,
    SHAPE_ARRAY, /* NumPy's */
    SHAPE_WEAK_REFERENCE,
    SHAPE_CELL,
    SHAPE_FUNCTION,
    SHAPE_CODE,
    SHAPE_GENERATOR,
    SHAPE_FRAME,
    SHAPE_MODULE,
    SHAPE_TYPE,
    SHAPE_GREENLET,
    SHAPE_CONTEXT_NODE,
    SHAPE_CONTEXT_VARIABLE,
    SHAPE_COUNT
};

/* A word that its shape does not explain. With LABEL_ITEM, it need not be a reference. */
struct field {
    uint32_t offset, label;
};

struct python_type {
    uint64_t address, flags;
    uint64_t basic_size, item_size;
    int64_t dict_offset;
    uint32_t header;      /* bytes in the block before an object */
    uint32_t least_items; /* a named tuple of C's has more than its length says */
    enum shape shape;
    uint16_t kind;
    bool has_free_list;
    bool is_local; /* defined in a function, so that perhaps only its objects hold it */
    uint64_t objects;
    GArray *fields;
    GArray *value_labels; /* uint32_t, for the attributes that its objects keep without a dict */
};

/* NULL if there is none. */
struct python_type *type_at(struct python_heap *heap, uint64_t address);
struct python_type *type_of(struct python_heap *heap, uint64_t object);
bool has_shape(struct python_heap *heap, uint64_t object, enum shape shape);
void type_free(void *type);
