/* Copies out of the target what user space needs to name a new row's type and frames. */
#pragma once

#include "abi_julia.h"
#include "events.h"
#include "probe.h"

#define WORK_ITEMS 256
#define WORK_STEPS 2048
#define WORD(index) (1ULL << (index))

/* In a work item, beside the address. */
#define IS_PARAMETER (1ULL << 63)
#define ONLY_IF_SYMBOL (1ULL << 62)
#define ITEM_ADDRESS(item) ((item) & (ONLY_IF_SYMBOL - 1))

struct copier {
    __u64 small_types;
    __u64 registry;
    __u64 items[WORK_ITEMS];
    __u32 count;
    __u32 image;
    struct julia_object object;
    struct julia_node node;
    struct julia_node best;
};

THREAD_MAP(julia_copiers, struct copier);
HASH_MAP(julia_copies, struct julia_key, struct julia_object, 1 << 18);

__noinline int add_item(struct copier *copier, __u64 item)
{
    if (!copier || !ITEM_ADDRESS(item))
        return 0;
    __u64 count = copier->count;

    barrier_var(count);
    if (count < WORK_ITEMS) {
        copier->items[count] = item;
        copier->count = count + 1;
    }
    return 0;
}

/* An object may end just before a page that is not mapped. */
static __always_inline bool read_object(struct julia_object *object, __u64 address)
{
    __u64 length = 4096 - ((address - 8) & 4095);

    if (read_user(object, sizeof(*object), address - 8))
        return true;
    barrier_var(length);
    return length < sizeof(*object) && read_user(object, length, address - 8);
}

/* One bit for each word that points to part of a name. */
__noinline __u64 words_to_follow(struct julia_object *object, __u64 item)
{
    if (!object)
        return 0;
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
    /* A method or type name begins with its name; a code object with the way to its method. */
    return JULIA_TAG(read_word(object->words[0] - 8)) == JULIA_TAG_SYMBOL ? WORD(3) - 1 : WORD(0);
}

struct following {
    struct copier *copier;
    __u64 words;
    __u64 marks;
};

static long follow_word(__u64 index, struct following *following)
{
    struct copier *copier = following->copier;

    barrier_var(index);
    if (index < JULIA_WORDS && following->words >> index & 1)
        add_item(copier, ITEM_ADDRESS(copier->object.words[index]) | following->marks);
    return 0;
}

/* False when no item is left. */
__noinline int copy_next_item(struct copier *copier)
{
    if (!copier || !copier->count)
        return false;
    __u64 item = copier->items[--copier->count % WORK_ITEMS], address = ITEM_ADDRESS(item);
    struct julia_key key = {address, copier->image, JULIA_COPY_OBJECT};

    if (bpf_map_lookup_elem(&julia_copies, &key))
        return true;
    if (address < JULIA_SMALL_TAG_END)
        address = read_word(copier->small_types + address);
    if (!read_object(&copier->object, address))
        return true;

    __u64 tag = JULIA_TAG(copier->object.header);

    if ((item & ONLY_IF_SYMBOL && tag != JULIA_TAG_SYMBOL) ||
        bpf_map_update_elem(&julia_copies, &key, &copier->object, BPF_NOEXIST))
        return true;

    struct following following = {copier, words_to_follow(&copier->object, item), 0};

    if (tag == JULIA_TAG_VECTOR)
        following.marks = IS_PARAMETER;
    else if (tag >= JULIA_SMALL_TAG_END && item & IS_PARAMETER)
        following.marks = ONLY_IF_SYMBOL;
    add_item(copier, ITEM_ADDRESS(tag));
    bpf_loop(JULIA_WORDS, follow_word, &following, 0);
    return true;
}

static long copy_step(__u64 step, struct copier **copier)
{
    return !copy_next_item(*copier);
}

__noinline int copy_from(struct copier *copier, __u64 address)
{
    if (!copier)
        return 0;
    copier->count = 0;
    add_item(copier, ITEM_ADDRESS(address));
    bpf_loop(WORK_STEPS, copy_step, &copier, 0);
    return 0;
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
        copier->best = copier->node;
        descent->node = copier->node.higher;
    }
    return 0;
}

__noinline int copy_frame(struct copier *copier, struct thread *t, __u64 frame)
{
    struct control *c = get_control();
    bool is_jit = FRAME_KIND(frame) == FRAME_ANONYMOUS;
    struct event event;

    if (!copier || !t || !c)
        return 0;
    struct julia_key key = {is_jit ? FRAME_VALUE(frame) : FRAME_MODULE(frame), copier->image,
                            is_jit ? JULIA_COPY_CODE : JULIA_COPY_MODULE};

    if (bpf_map_lookup_elem(&julia_copies, &key))
        return 0;
    copier->best = (struct julia_node){};
    if (is_jit) {
        __u64 tree = read_word(copier->registry) + JULIA_FUNCTION_TREE;
        struct descent descent = {copier, key.value, read_word(tree + JULIA_TREE_ROOT)};

        bpf_loop(JULIA_TREE_HEIGHT, descend, &descent, 0);
        copy_from(copier, copier->best.value[1]);
    }
    copier->object.words[0] = copier->best.start;
    copier->object.words[1] = copier->best.value[0];
    copier->object.words[2] = copier->best.value[1];
    if (bpf_map_update_elem(&julia_copies, &key, &copier->object, BPF_NOEXIST))
        return 0;

    /* Debug data is too big to copy here; user space fetches it at once. */
    describe_thread(&event, t, EVENT_RUNTIME);
    event.origin = ORIGIN_JULIA;
    event.value = is_jit ? key.value : 0;
    send_event(c, &event, sizeof(event));
    return 0;
}

struct stack_copy {
    struct copier *copier;
    struct thread *thread;
};

static long copy_stack_step(__u64 index, struct stack_copy *copy)
{
    struct thread *t = copy->thread;

    barrier_var(index);
    if (index >= MAX_FRAMES || index >= t->walk.depth)
        return 1;
    copy_frame(copy->copier, t, t->walk.frames[index]);
    return 0;
}

/* For the stack in t->walk. The caller is a thread of the same process. */
__noinline int copy_names(struct thread *t, __u64 type)
{
    struct copier *copier = THREAD_VALUE(julia_copiers);

    if (!t || !copier)
        return 0;
    struct process *p = bpf_map_lookup_elem(&processes, &t->pid);
    struct stack_copy copy = {copier, t};

    if (!p)
        return 0;
    copier->image = t->image;
    copier->small_types = p->setting[JULIA_SMALL_TYPES];
    copier->registry = p->setting[JULIA_REGISTRY];
    copy_from(copier, JULIA_TAG(type));
    bpf_loop(MAX_FRAMES, copy_stack_step, &copy, 0);
    return 0;
}
