/* What swift.bpf.c shares with user/runtime/swift/. */
#pragma once

#include "registry.h"

/* Operands, in order, are in the comments. */
enum swift_op {
    SWIFT_ALLOC_OBJECT, /* metadata, size */
    SWIFT_ALLOC_BOX,    /* the metadata of its content */
    SWIFT_STACK_OBJECT, /* metadata */
    SWIFT_TASK,         /* its list of options */
    SWIFT_RETAIN,       /* object, and a count or none */
    SWIFT_RELEASE,      /* likewise */
    SWIFT_DROP,         /* object: its last reference ends without a release */
    SWIFT_DISCARD,      /* object: likewise, and it is freed */
    SWIFT_FREE,         /* object */
    SWIFT_LOAD,         /* none: it returns an object that it retained, or null */
    SWIFT_COPY_BOX,     /* address of the box, which is released if a copy is allocated */
};

/* In cookie.flags: an exit will give the object's address. */
#define SWIFT_FOLLOWED 1

/* A row's type is the address of its metadata, or one of these. */
#define SWIFT_TYPE_TASK 8
#define SWIFT_BOX_OF 2 /* added to the metadata of the content */

/* The first word of metadata. */
enum metadata_kind {
    METADATA_CLASS = 0,
    METADATA_STRUCT = 0x200,
    METADATA_ENUM = 0x201,
    METADATA_OPTIONAL = 0x202,
    METADATA_FOREIGN_CLASS = 0x203,
    METADATA_FOREIGN_REFERENCE = 0x204,
    METADATA_OPAQUE = 0x300,
    METADATA_TUPLE = 0x301,
    METADATA_FUNCTION = 0x302,
    METADATA_EXISTENTIAL = 0x303,
    METADATA_METATYPE = 0x304,
    METADATA_EXISTENTIAL_METATYPE = 0x306,
    METADATA_EXTENDED_EXISTENTIAL = 0x307,
    METADATA_CLOSURE = 0x400,
    METADATA_BOX = 0x500,
    METADATA_ERROR = 0x501,
    METADATA_TASK = 0x502,
    METADATA_JOB = 0x503,
    METADATA_LAST = 0x7ff, /* anything higher points at an Objective-C class */
};

/* The low bits of a context descriptor's flags. */
enum context_kind {
    CONTEXT_MODULE = 0,
    CONTEXT_EXTENSION = 1,
    CONTEXT_ANONYMOUS = 2,
    CONTEXT_PROTOCOL = 3,
    CONTEXT_CLASS = 16,
    CONTEXT_STRUCT = 17,
    CONTEXT_ENUM = 18,
};

#define CONTEXT_KIND(flags) ((flags)&31)
#define CONTEXT_IS_GENERIC 0x80

/*
 * The data needed to name a type is copied when the type is first seen, as the process may be gone
 * by the time its rows are read. A node is a piece of metadata or a context descriptor.
 */
#define MAX_TYPE_NODES (1 << 16)
#define NODE_PARTS 15
#define NODE_NAME_LENGTH 120

/* Added to a node's address in its key. */
#define NODE_CONTEXT 1
#define NODE_COMPLETE 2 /* not a node: marks that all nodes reachable from this one were copied */

struct type_key {
    __u64 address;
    __u64 image;
};

struct type_node {
    __u32 kind;  /* enum metadata_kind, or a context's flags */
    __u32 flags; /* of a function type or an existential */
    __u32 count; /* of parts, kept or not; in a context, of arguments, with its parents' */
    __u32 has_packs;
    __u64 context; /* a type's descriptor, or a context's parent */
    union {
        __u64 parts[NODE_PARTS];     /* metadata; an existential's protocols are contexts */
        char name[NODE_NAME_LENGTH]; /* of a context; for an extension, a mangled type */
    };
};

ASSERT_SIZE(struct type_key, 16);
ASSERT_SIZE(struct type_node, 144);
