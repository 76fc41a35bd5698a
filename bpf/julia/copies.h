/*
 * Copies out of the target what user space needs to name a new row's type and frames. Linux 6.12
 * allows a call depth of eight, and the chain from julia_untyped to copy_next_item() uses it all.
 */
#pragma once

#include "core/events.h"
#include "core/probe.h"
#include "julia/abi.h"

#define WORK_ITEMS 256
#define WORK_STEPS 2048
#define WORD(index) (1ULL << (index))

/* Flags in a work item, above the address bits. */
#define IS_PARAMETER (1ULL << 63)
#define ONLY_IF_SYMBOL (1ULL << 62)
#define IS_PERMANENT (1ULL << 61)

/* Each function looks this up itself: Linux 6.1 rejects part of an argument as a map value. */
struct copier {
    __u64 small_types;
    __u64 registry;
    __u64 items[WORK_ITEMS];
    __u64 words; /* bitmask to follow; in memory, so that the verifier checks the loop only once */
    __u32 count;
    __u32 image;
    struct julia_root root;
    struct julia_copy copy;
    struct julia_node node;
};

THREAD_MAP(julia_copiers, struct copier);
HASH_MAP(julia_roots, struct julia_key, struct julia_root, 1 << 18);
HASH_MAP(julia_copies, struct julia_key, struct julia_copy, 1 << 17);

static __always_inline void add_item(struct copier *copier, __u64 item)
{
    __u64 count = *(volatile __u32 *)&copier->count;

    barrier_var(count);
    if (count < WORK_ITEMS && JULIA_ADDRESS(item)) {
        copier->items[count] = item;
        copier->count = count + 1;
    }
}

/* An object may end just before a page that is not mapped. */
static __always_inline bool read_object(struct julia_object *object, __u64 address)
{
    __u64 length = PAGE_BYTES - (address - 8) % PAGE_BYTES;

    if (read_user(object, sizeof(*object), address - 8))
        return true;
    barrier_var(length);
    return length < sizeof(*object) && read_user(object, length, address - 8);
}

/* One bit for each word that points to part of a name. */
static __always_inline __u64 words_to_follow(const struct julia_object *object, __u64 item)
{
    switch (JULIA_TAG(object->header)) {
    case JULIA_TAG_DATA_TYPE:
        return WORD(0) | WORD(2);
    case JULIA_TAG_UNION_ALL:
    case JULIA_TAG_UNION:
    case JULIA_TAG_VARARG:
    case JULIA_TAG_MODULE:
        return WORD(0) | WORD(1);
    case JULIA_TAG_VARIABLE:
        return WORD(0);
    case JULIA_TAG_VECTOR:
        return object->words[0] < JULIA_WORDS ? WORD(object->words[0] + 1) - 2 : ~WORD(0);
    }
    if (JULIA_TAG(object->header) < JULIA_SMALL_TAG_END)
        return 0;
    /* A value such as the tuple of a NamedTuple's names. */
    if (item & IS_PARAMETER)
        return ~0ULL;
    /* A method or type name starts with its name; a code object, with a link to its method. */
    return JULIA_TAG(read_word(object->words[0] - 8)) == JULIA_TAG_SYMBOL ? WORD(3) - 1 : WORD(0);
}

/* Queues what the object that was just copied points to. */
static __always_inline void add_parts(struct copier *copier, __u64 item)
{
    const struct julia_object *object = &copier->copy.object;
    __u64 tag = JULIA_TAG(object->header), marks = item & IS_PERMANENT;
    volatile __u64 *words = &copier->words;

    *words = words_to_follow(object, item);
    add_item(copier, JULIA_ADDRESS(tag) | marks);
    if (tag == JULIA_TAG_VECTOR)
        marks |= IS_PARAMETER;
    else if (tag >= JULIA_SMALL_TAG_END && item & IS_PARAMETER)
        marks |= ONLY_IF_SYMBOL;
    for (int i = 0; i < JULIA_WORDS; i++)
        if (*words >> i & 1)
            add_item(copier, JULIA_ADDRESS(object->words[i]) | marks);
}

/* False when no item is left. */
__noinline int copy_next_item(void)
{
    struct copier *copier = THREAD_VALUE(julia_copiers);

    if (!copier || !copier->count)
        return false;
    __u64 item = copier->items[--copier->count % WORK_ITEMS], address = JULIA_ADDRESS(item);
    struct julia_key key = {address, copier->image, JULIA_PERMANENT_BATCH};
    struct julia_copy *copy = &copier->copy;

    if (bpf_map_lookup_elem(&julia_copies, &key))
        return true;
    if (address < JULIA_SMALL_TAG_END) {
        address = read_word(copier->small_types + address);
        item |= IS_PERMANENT;
    }
    if (!read_object(&copy->object, address) ||
        (item & ONLY_IF_SYMBOL && JULIA_TAG(copy->object.header) != JULIA_TAG_SYMBOL))
        return true;
    if (JULIA_IS_PERMANENT(copy->object.header))
        item |= IS_PERMANENT;
    if (!(item & IS_PERMANENT))
        key.kind = copier->root.batch;
    copy->previous = copier->root.last;
    if (bpf_map_update_elem(&julia_copies, &key, copy, BPF_NOEXIST))
        return true;
    if (!(item & IS_PERMANENT))
        copier->root.last = key.value;
    add_parts(copier, item);
    return true;
}

static long copy_step(__u64 step, void *unused)
{
    int copied = copy_next_item();

    barrier_var(copied); /* else the compiler assumes 0 or 1, which the verifier cannot prove */
    return !copied;
}

struct descent {
    struct copier *copier;
    __u64 address;
    __u64 node;
};

static long descend(__u64 step, struct descent *descent)
{
    struct copier *copier = descent->copier;

    if (!descent->node || !read_user(&copier->node, sizeof(copier->node), descent->node))
        return 1;
    descent->node = copier->node.lower;
    if (copier->node.start <= descent->address) {
        copier->root.start = copier->node.start;
        copier->root.size = copier->node.value[0];
        copier->root.object = copier->node.value[1];
        descent->node = copier->node.higher;
    }
    return 0;
}

/* Fills in copier->root with the function at `address`. */
static __always_inline void find_function(struct copier *copier, __u64 address)
{
    __u64 tree = read_word(copier->registry) + JULIA_FUNCTION_TREE;
    struct descent descent = {copier, address, read_word(tree + JULIA_TREE_ROOT)};

    bpf_loop(JULIA_TREE_HEIGHT, descend, &descent, 0);
    if (address - copier->root.start >= copier->root.size)
        copier->root.object = 0;
}

/* Returns whether the root is new. */
__noinline int copy_root(__u32 image, __u32 kind, __u64 value)
{
    struct julia_key key = {value, image, kind};
    struct copier *copier;
    struct julia_root *root;

    if (bpf_map_lookup_elem(&julia_roots, &key) || !(copier = THREAD_VALUE(julia_copiers)))
        return false;
    copier->root = (struct julia_root){.batch = bpf_get_prandom_u32() | 1};
    if (bpf_map_update_elem(&julia_roots, &key, &copier->root, BPF_NOEXIST))
        return false;
    if (kind == JULIA_ROOT_TYPE)
        copier->root.object = JULIA_TAG(JULIA_ADDRESS(value));
    else if (kind == JULIA_ROOT_CODE)
        find_function(copier, value);
    copier->count = 0;
    add_item(copier, JULIA_ADDRESS(copier->root.object));
    bpf_loop(WORK_STEPS, copy_step, NULL, 0);
    copier->root.is_whole = true;
    if ((root = bpf_map_lookup_elem(&julia_roots, &key)))
        *root = copier->root;
    return true;
}

/* Debug data is too big to copy here; user space fetches it at once. */
__noinline int announce_code(struct thread *t, __u64 address)
{
    struct control *c = get_control();
    struct event event;

    if (!t || !c)
        return 0;
    describe_thread(&event, t, EVENT_SOURCE);
    event.origin = ORIGIN_JULIA;
    event.value = address;
    send_event(c, &event, sizeof(event));
    return 0;
}

static long copy_stack_step(__u64 index, struct thread **thread)
{
    struct thread *t = *thread;

    barrier_var(index);
    if (index >= MAX_FRAMES || index >= t->walk.depth)
        return 1;
    __u64 frame = t->walk.frames[index];
    bool is_jit = FRAME_KIND(frame) == FRAME_ANONYMOUS;

    if (copy_root(t->image, is_jit ? JULIA_ROOT_CODE : JULIA_ROOT_MODULE,
                  is_jit ? FRAME_VALUE(frame) : FRAME_MODULE(frame)))
        announce_code(t, is_jit ? FRAME_VALUE(frame) : 0);
    return 0;
}

/* Copies names for the stack in t->walk. The current thread must be in t's process. */
__noinline int copy_names(struct thread *t, __u64 type)
{
    struct copier *copier = THREAD_VALUE(julia_copiers);

    if (!t || !copier)
        return 0;
    __u32 pid = t->pid;
    struct process *p = bpf_map_lookup_elem(&processes, &pid);

    if (!p)
        return 0;
    copier->image = t->image;
    copier->small_types = p->inherited.julia.small_types;
    copier->registry = p->inherited.julia.registry;
    copy_root(t->image, JULIA_ROOT_TYPE, type);
    bpf_loop(MAX_FRAMES, copy_stack_step, &t, 0);
    return 0;
}
