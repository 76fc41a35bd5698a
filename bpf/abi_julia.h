/* What Julia's probes share with user/runtime/julia, and the layouts that both read. */
#pragma once

#include "abi.h"

/* Addresses in the process, or 0. */
enum julia_setting {
    JULIA_SMALL_TYPES = SETTING_JULIA,
    JULIA_REGISTRY, /* of the pointer to the compiler's registry of code */
    JULIA_GC_COUNTERS,
    JULIA_HEAP_SIZE,
};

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
    /* At the exits of a function that is not told the type; cookie.place[1] holds these. */
    JULIA_UNTYPED_POOL,
    JULIA_UNTYPED_BIG,
};

/* After a call that says whether a request was granted: what its result, the operand, means. */
enum julia_answer {
    JULIA_ANSWER_ERROR,
    JULIA_ANSWER_POINTER,
    JULIA_ANSWER_USABLE_SIZE,
};

/* In cookie.flags of an entry: the request counts only once it is answered. */
#define JULIA_ANSWERED 1

/* ---- Objects ---- */

/* A row's type is a tag, whose low bits are clear, or one of these. */
enum julia_type {
    JULIA_TYPE_UNKNOWN,
    JULIA_TYPE_BUFFER,
    JULIA_TYPE_MALLOC,
    JULIA_TYPE_STRING,
    JULIA_TYPE_WEAK_REF,
    JULIA_TYPE_TASK, /* a row of tasks, not of allocations */
};

#define JULIA_TAG(header) ((header) & ~15ULL)

/* A tag is the address of a type or, for the commonest, an offset in a table of them. */
enum julia_tag {
    JULIA_TAG_BOTTOM = 1 << 4,
    JULIA_TAG_DATA_TYPE = 2 << 4,  /* type name, supertype, parameters */
    JULIA_TAG_UNION_ALL = 3 << 4,  /* variable, body */
    JULIA_TAG_UNION = 4 << 4,      /* two types */
    JULIA_TAG_VARARG = 5 << 4,     /* type, count */
    JULIA_TAG_VARIABLE = 6 << 4,   /* name */
    JULIA_TAG_SYMBOL = 7 << 4,     /* three words, text */
    JULIA_TAG_MODULE = 8 << 4,     /* name, parent */
    JULIA_TAG_VECTOR = 9 << 4,     /* length, elements */
    JULIA_SMALL_TAG_END = 64 << 4,
};

#define JULIA_WORDS 39

/* The start of an object. */
struct julia_object {
    __u64 header;
    __u64 words[JULIA_WORDS];
};

/* Probes copy what a name is made of when they first meet it, as the process may end any moment. */
enum julia_copy_kind {
    JULIA_COPY_OBJECT, /* by address or small tag */
    JULIA_COPY_CODE,   /* by an address in JIT code: the words are a node's from `start` on */
    JULIA_COPY_MODULE, /* by module; it only says that user space has been told */
};

struct julia_key {
    __u64 value;
    __u32 image;
    __u32 kind;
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

/* ---- Objects whose type is still to be read: at most one for each thread ---- */

#define JULIA_MAX_THREADS 4096 /* in one process */

/* Its key's value numbers the threads of an image from 0. */
struct julia_untyped {
    __u64 object; /* or 0 */
    __u64 serial;
    __u64 size;
};

/* The context of the program julia_flush. */
struct julia_flush {
    struct julia_key key;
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

/* An event of this size follows a collection. Any other has new code's address, or 0, as value. */
struct julia_gc_event {
    struct event event; /* value: the heap's size */
    struct julia_gc_counters counters;
};
