/* Where a type has its pointers, as a flat list. Each standard container is one or two slots. */
#pragma once

#include "binary/debug/types.h"

#define MAX_FIELDS 6
#define NO_FIELD UINT64_MAX

/* The comments name a slot's fields, after the one at its offset. */
enum slot_form {
    SLOT_IF,     /* its body counts if (the number at its offset & mask) == value */
    SLOT_UNLESS, /* likewise, if not */
    SLOT_REPEAT, /* its body is that of `value` elements; a 16-bit length may bound them */
    SLOT_POINTER,
    SLOT_NODE,       /* to a container's node, or back to the container */
    SLOT_TRAIT,      /* vtable */
    SLOT_VECTOR,     /* end, end of capacity */
    SLOT_COUNTED,    /* length, capacity */
    SLOT_RING,       /* length, capacity, first index */
    SLOT_OLD_RING,   /* end index, capacity, first index */
    SLOT_GNU_DEQUE,  /* first chunk's place, last chunk's place, first item, end, chunk, its end */
    SLOT_LLVM_DEQUE, /* first chunk's place, end of places, first index, length */
    SLOT_BUCKETS,    /* count */
    SLOT_TABLE,      /* mask; its offset has the address of hashbrown's control bytes */
};

/* What a pointer says about who keeps its target. */
enum hold {
    HOLD_POINTS,
    HOLD_OWNS,
    HOLD_SHARES, /* the object may follow a control block */
    HOLD_COUNTS, /* to a control block */
    HOLD_BORROWS,
    HOLD_UNKNOWN /* its target's type is not to be trusted */
};

/* The way from a type to one of its slots, backwards. */
struct member {
    const struct member *outer;
    const char *name;     /* NULL for the elements of an array */
    struct layout *owner; /* the struct or the array */
};

struct slot {
    enum slot_form form;
    enum hold hold;
    bool is_doubtful;    /* it may not be in use, as in a union */
    bool is_contested;   /* a union has pointers of other types here */
    bool is_conditional; /* it is in a body */
    bool is_inner;       /* it leads to more of the same container */
    uint64_t offset, fields[MAX_FIELDS];
    uint64_t value; /* for a pointer, the bytes of counts that come before its elements */
    uint64_t mask, stride;
    uint32_t body; /* so many slots follow */
    const struct member *member;
    struct layout *target;    /* NULL if it is not known */
    struct layout *container; /* whose name the target's blocks get; or NULL */
};

struct layout {
    struct type type;
    unsigned part;             /* 0 for the type itself; else a container's elements or nodes */
    uint16_t kind, array_kind; /* in the walk's graph; 0 until they are needed */

    /* Set by layout_ready(). */
    struct layout *ready;
    uint64_t size; /* 0 if it is not known */
    uint64_t alignment;
    GArray *slots;
    bool is_scalar;
    bool is_polymorphic;
    bool has_vtable;    /* in its first word, which may be a member's */
    bool is_open_ended; /* by a flexible array */
    bool has_links;     /* to others of its type */
};

struct layouts *layouts_new(void);
void layouts_free(struct layouts *layouts);

/* Reads nothing of the type yet. NULL for void. */
struct layout *layout_of(struct layouts *layouts, struct type type, unsigned part);
/* The layout of its definition, with slots. NULL gives NULL. */
struct layout *layout_ready(struct layouts *layouts, struct layout *layout);
/* For g_free(). */
char *layout_name(const struct layout *layout);

static inline const struct slot *layout_slots(const struct layout *layout)
{
    return (const struct slot *)layout->slots->data;
}

/* The largest block that an allocator gives for that size. glibc may add a remainder of 16 bytes.
 */
static inline uint64_t most_for(uint64_t size)
{
    return MAX(40, size + MAX(31, size / 4));
}
