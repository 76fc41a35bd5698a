/* What Julia's probes share with user/runtime/julia, and the layouts that both read. */
#pragma once

#include "registry.h"

/* ---- Probe sites ---- */

/* At a function's entry. Operands, in order, are in the comments. */
enum julia_op {
    JULIA_POOL,          /* size with header, type */
    JULIA_BIG,           /* size with header, type */
    JULIA_OBJECT,        /* size, type: in a pool or big */
    JULIA_WEAK_REF,      /* none */
    JULIA_BUFFER,        /* size */
    JULIA_BUFFER_GROWTH, /* size, old size, owner */
    JULIA_STRING_GROWTH, /* length, string */
    JULIA_MALLOC,        /* size */
    JULIA_CALLOC,        /* size, count */
    JULIA_REALLOC,       /* size, old size */
    JULIA_ADOPTION,      /* size of a block that was malloc's until now */
    JULIA_TASK,          /* none */
    JULIA_UNTYPED,       /* none: the function is not given the type, so its exits are probed */
};

/* At a site after a call to the C allocator: how to read the result, which is the operand. */
enum julia_answer {
    JULIA_ANSWER_ERROR,
    JULIA_ANSWER_POINTER,
    JULIA_ANSWER_USABLE_SIZE,
};

/* In cookie.flags of an entry: count the request only once the C allocator has succeeded. */
#define JULIA_ANSWERED 1

/* ---- Objects ---- */

#define JULIA_LARGEST_CELL 2032 /* of a pool, with the header */

/* A row's type is a JULIA_TYPE_ID, a small tag, or one of these. */
enum julia_type {
    JULIA_TYPE_UNKNOWN,
    JULIA_TYPE_BUFFER,
    JULIA_TYPE_MALLOC,
    JULIA_TYPE_STRING,
    JULIA_TYPE_WEAK_REF,
    JULIA_TYPE_FIRST_TASK,
    JULIA_TYPE_TASK, /* a row of tasks, not of allocations */
};

#define JULIA_TAG(header) ((header) & ~15ULL)
#define JULIA_ADDRESS(word) ((word) & ((1ULL << 48) - 1))
/* A header's placeholder until the type is set: 0, or an address in the first page. */
#define JULIA_IS_NO_TYPE(tag) (!(tag) || ((tag) >= JULIA_SMALL_TAG_END && (tag) < 4096))
/* Julia never frees symbols, nor objects from the system image or a package image. */
#define JULIA_IS_PERMANENT(header) ((header)&4 || JULIA_TAG(header) == JULIA_TAG_SYMBOL)

/* A type can be freed and another made in its place, so its hash is part of its identity. */
#define JULIA_TYPE_HASH 6 /* index of the word that starts with the hash */
#define JULIA_TYPE_ID(tag, hash) ((tag) | (hash) << 48)

/* A tag is the address of a type or, for the commonest, an offset in a table of them. */
enum julia_tag {
    JULIA_TAG_BOTTOM = 1 << 4,
    JULIA_TAG_DATA_TYPE = 2 << 4, /* type name, supertype, parameters */
    JULIA_TAG_UNION_ALL = 3 << 4, /* variable, body */
    JULIA_TAG_UNION = 4 << 4,     /* two types */
    JULIA_TAG_VARARG = 5 << 4,    /* type, count */
    JULIA_TAG_VARIABLE = 6 << 4,  /* name */
    JULIA_TAG_SYMBOL = 7 << 4,    /* three words, text */
    JULIA_TAG_MODULE = 8 << 4,    /* name, parent */
    JULIA_TAG_VECTOR = 9 << 4,    /* length, elements */
    JULIA_SMALL_TAG_END = 64 << 4,
};

#define JULIA_WORDS 39

/* The start of an object. */
struct julia_object {
    __u64 header;
    __u64 words[JULIA_WORDS];
};

/*
 * ---- Copies ----
 * Probes copy the objects that make up a name on first sight, as they may be freed or the process
 * may end at any moment. Permanent objects share a batch; each root has a batch for the rest.
 */

struct julia_key {
    __u64 value;
    __u32 image;
    __u32 kind; /* of a root; or the batch of a copy, whose value is an address or small tag */
};

#define JULIA_PERMANENT_BATCH 0

enum julia_root_kind {
    JULIA_ROOT_TYPE,   /* by a row's type */
    JULIA_ROOT_CODE,   /* by an address in JIT code, which Julia never frees */
    JULIA_ROOT_MODULE, /* by module; only records that user space was notified */
};

struct julia_root {
    __u64 object; /* the type or the code object, or 0 */
    __u64 start;  /* of the function */
    __u64 size;
    __u64 last; /* the batch is a list, from the last copy back */
    __u32 batch;
    __u32 is_whole;
};

struct julia_copy {
    __u64 previous;
    struct julia_object object;
};

/* ---- The compiler's registry: two std::map of libstdc++, by descending address ---- */

#define JULIA_SECTION_TREE 0
#define JULIA_FUNCTION_TREE 48
#define JULIA_TREE_ROOT 16
#define JULIA_TREE_SIZE 40
#define JULIA_TREE_HEIGHT 48

struct julia_node {
    __u64 links[2];
    __u64 higher;
    __u64 lower;
    __u64 start;
    __u64 value[2]; /* a function's size and code object; a section's object file and size */
};

/* ---- Objects whose type is still to be read ---- */

#define JULIA_MAX_PLACES 16384 /* in one process; a thread seldom needs more than one */

/* A place holds one such object. The key's value numbers an image's places from 0. */
struct julia_untyped {
    __u64 object; /* or 0 */
    __u64 serial;
    __u64 size;
    __s32 collections; /* the GC count when the object was allocated */
};

/* The context of the program julia_flush. */
struct julia_flush {
    __u32 image;
    __u32 place;
    __u64 serial;
    __u64 type;
};

/* ---- The collector ---- */

struct julia_gc_counters {
    __s64 earlier[8];
    __s64 pause_ns;
    __s64 between[2];
    __s32 collections;
    __s32 full_sweeps;
    __s64 longest_pause_ns;
};

/* Sent after a collection. Events of other sizes carry the address of new code, or 0. */
struct julia_gc_event {
    struct event event; /* value: the heap's size */
    struct julia_gc_counters counters;
};

ASSERT_SIZE(struct julia_key, 16);
ASSERT_SIZE(struct julia_root, 40);
ASSERT_SIZE(struct julia_copy, 328);
ASSERT_SIZE(struct julia_untyped, 32);
ASSERT_SIZE(struct julia_flush, 24);
ASSERT_SIZE(struct julia_gc_event, 144);
