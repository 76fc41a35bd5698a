/* Copies the metadata that names a Swift type. The layouts are Swift's ABI without Objective-C. */
#pragma once

#include "core/probe.h"
#include "swift/abi.h"

#define MAX_PENDING_NODES 256
#define MAX_PARAMETERS 16

#define CLASS_DESCRIPTOR 40
#define CLASS_MEMBERS_ARE_NEGATIVE (1U << 28)
#define CLASS_HAS_RESILIENT_SUPERCLASS (1U << 29)
#define CLASS_GENERICS 52 /* in a descriptor: where its struct generics is */
#define VALUE_GENERICS 36
#define EXTENSION_GENERICS 12
#define PARAMETER_HAS_ARGUMENT 0x80
#define PARAMETER_KIND 0x3f
#define EXISTENTIAL_HAS_SUPERCLASS 0x40000000

/* In a mangled name, these are followed by the offset of a descriptor, or of a pointer to one. */
#define MANGLED_REFERENCE 1
#define MANGLED_INDIRECT_REFERENCE 2

struct generics {
    __u16 parameters, requirements, arguments, flags;
    __u8 parameter[MAX_PARAMETERS];
};

struct type_copy {
    struct type_node node;
    __u64 image;
    __u64 count;
    __u64 pending[MAX_PENDING_NODES];
};

HASH_MAP(swift_types, struct type_key, struct type_node, MAX_TYPE_NODES);
THREAD_MAP(swift_copies, struct type_copy);

static __always_inline __u32 read_u32(__u64 address)
{
    __u32 value = 0;

    read_user(&value, sizeof(value), address);
    return value;
}

static __always_inline __u64 relative_pointer(__u64 address)
{
    __s32 offset = (__s32)read_u32(address);

    return offset ? address + offset : 0;
}

/* Parameters that a constraint fixes have no argument. */
__noinline int count_arguments(__u64 address, struct type_node *node)
{
    struct generics generics = {};
    __u32 count = 0, kinds = 0;

    if (!node || !read_user(&generics, sizeof(generics), address))
        return 0;
    for (int i = 0; i < MAX_PARAMETERS && i < generics.parameters; i++) {
        count += generics.parameter[i] / PARAMETER_HAS_ARGUMENT;
        kinds |= generics.parameter[i] & PARAMETER_KIND;
    }
    node->count = count;
    node->has_packs = kinds;
    return 0;
}

static __always_inline void read_generics(__u64 descriptor, __u32 flags, struct type_node *node)
{
    __u32 kind = CONTEXT_KIND(flags);

    if (!(flags & CONTEXT_IS_GENERIC))
        return;
    if (kind >= CONTEXT_CLASS)
        count_arguments(descriptor + (kind == CONTEXT_CLASS ? CLASS_GENERICS : VALUE_GENERICS),
                        node);
    else if (kind == CONTEXT_EXTENSION)
        count_arguments(descriptor + EXTENSION_GENERICS, node);
}

__noinline int read_context(__u64 address, struct type_node *node)
{
    if (!node)
        return 0;
    __u64 parent = relative_pointer(address + 4), name = relative_pointer(address + 8);

    node->kind = read_u32(address);
    node->context = parent & 1 ? read_word(parent - 1) : parent;
    read_generics(address, node->kind, node);
    if (CONTEXT_KIND(node->kind) == CONTEXT_ANONYMOUS)
        return 0;
    /* The first two reads bring the pages in. */
    __u8 first = read_u32(name);

    read_u32(name + NODE_NAME_LENGTH - 4);
    bpf_probe_read_user_str(node->name, NODE_NAME_LENGTH, (void *)name);
    if (CONTEXT_KIND(node->kind) == CONTEXT_EXTENSION &&
        (first == MANGLED_REFERENCE || first == MANGLED_INDIRECT_REFERENCE)) {
        __u64 extended = relative_pointer(name + 1);

        node->context = first == MANGLED_REFERENCE ? extended : read_word(extended);
        node->name[0] = '\0';
    }
    return 0;
}

/* From the class's metadata to its own generic arguments, which follow its superclass's members. */
static __always_inline __s64 class_arguments(__u64 descriptor, __u32 flags)
{
    if (flags & CLASS_HAS_RESILIENT_SUPERCLASS)
        return (__s64)read_word(relative_pointer(descriptor + 24));
    if (flags & CLASS_MEMBERS_ARE_NEGATIVE)
        return -8LL * read_u32(descriptor + 24);
    return 8LL * (read_u32(descriptor + 28) - read_u32(descriptor + 32));
}

__noinline int read_parts(struct type_node *node, __u64 first, __u64 stride)
{
    for (__u32 i = 0; node && i < NODE_PARTS && i < node->count; i++)
        node->parts[i] = read_word(first + i * stride);
    return 0;
}

static __always_inline void read_nominal(__u64 address, struct type_node *node, bool is_class)
{
    __u64 descriptor = node->context = read_word(address + (is_class ? CLASS_DESCRIPTOR : 8));
    __u32 flags = read_u32(descriptor);

    read_generics(descriptor, flags, node);
    if (!node->has_packs)
        read_parts(node, address + (is_class ? class_arguments(descriptor, flags) : 16), 8);
}

__noinline int read_metadata(__u64 address, struct type_node *node)
{
    __u64 kind;

    if (!node || !read_user(&kind, sizeof(kind), address))
        return false;
    node->kind = kind = kind > METADATA_LAST ? METADATA_LAST : kind;
    if (kind == METADATA_CLASS || (kind >= METADATA_STRUCT && kind <= METADATA_FOREIGN_REFERENCE)) {
        read_nominal(address, node, kind == METADATA_CLASS);
    } else if (kind == METADATA_TUPLE) {
        node->count = read_u32(address + 8);
        read_parts(node, address + 24, 16);
    } else if (kind == METADATA_FUNCTION) {
        node->flags = read_u32(address + 8);
        node->count = 1 + (__u16)node->flags; /* the result comes first */
        read_parts(node, address + 16, 8);
    } else if (kind == METADATA_EXISTENTIAL) {
        node->flags = read_u32(address + 8);
        __u32 superclasses = (node->flags & EXISTENTIAL_HAS_SUPERCLASS) != 0;

        node->count = superclasses + read_u32(address + 12);
        read_parts(node, address + 16, 8);
        for (__u32 i = 0; i < NODE_PARTS; i++)
            if (node->parts[i] && i >= superclasses)
                node->parts[i] |= NODE_CONTEXT;
    } else if (kind == METADATA_METATYPE || kind == METADATA_EXISTENTIAL_METATYPE ||
               kind == METADATA_BOX) {
        node->count = 1;
        read_parts(node, address + (kind == METADATA_BOX ? 16 : 8), 8);
    }
    return true;
}

__noinline int add_pending(struct type_copy *copy, __u64 address)
{
    if (!copy || address <= NODE_CONTEXT)
        return 0;
    __u64 count = copy->count;

    barrier_var(count);
    if (count < MAX_PENDING_NODES) {
        copy->pending[count] = address;
        copy->count = count + 1;
    }
    return 0;
}

static long copy_node(__u64 step, struct type_copy **context)
{
    struct type_copy *copy = *context;
    struct type_node *node = &copy->node;
    __u64 index = (__u32)step;

    barrier_var(index);
    if (index >= MAX_PENDING_NODES || index >= copy->count)
        return 1;
    struct type_key key = {copy->pending[index], copy->image};

    *node = (struct type_node){};
    if (key.address & NODE_CONTEXT)
        read_context(key.address - NODE_CONTEXT, node);
    else if (!read_metadata(key.address, node))
        return 0;
    bpf_map_update_elem(&swift_types, &key, node, BPF_NOEXIST);
    add_pending(copy, node->context | NODE_CONTEXT);
    for (int i = 0; i < NODE_PARTS && !(key.address & NODE_CONTEXT); i++)
        add_pending(copy, node->parts[i]);
    return 0;
}

__noinline int copy_type(__u64 metadata, __u64 image)
{
    struct type_copy *copy = THREAD_VALUE(swift_copies);
    struct type_key done = {metadata | NODE_COMPLETE, image};

    if (!copy)
        return 0;
    copy->image = image;
    copy->pending[0] = metadata;
    copy->count = 1;
    bpf_loop(MAX_PENDING_NODES, copy_node, &copy, 0);
    bpf_map_update_elem(&swift_types, &done, &copy->node, BPF_NOEXIST);
    return 0;
}

/* Call it before making a row of that type. Swift never frees metadata, so once is enough. */
static __always_inline void remember_type(const struct hit *hit, __u64 type)
{
    struct type_key done = {(type & ~7ULL) | NODE_COMPLETE, hit->thread->image};

    if (type != SWIFT_TYPE_TASK && !bpf_map_lookup_elem(&swift_types, &done))
        copy_type(type & ~7ULL, done.image);
}
