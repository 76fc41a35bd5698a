/*
 * A Python block is picked before an object is made in it. So it counts as a buffer, and its stack
 * is kept until it must have been filled: at the next pick under the GIL, at its free, or when the
 * sampler says so, perhaps from another thread.
 */
#pragma once

#include "python/blocks.h"
#include "sampler/picks.h"

struct unfilled_pick {
    __u64 address; /* 0 once it has been filled */
    __u64 size;
    struct counted counted;
    __u32 tid;
    __u32 depth, end;
    __u64 hash;
    __u64 frames[MAX_FRAMES];
};

HASH_MAP(unfilled_picks, __u32, struct unfilled_pick, 1 << 14); /* by image */
ARRAY_MAP(no_unfilled_pick, struct unfilled_pick, 1);

static __always_inline struct unfilled_pick *unfilled_pick_of(__u32 image)
{
    __u32 zero = 0;
    struct unfilled_pick *blank = bpf_map_lookup_elem(&no_unfilled_pick, &zero);

    if (blank && !bpf_map_lookup_elem(&unfilled_picks, &image))
        bpf_map_update_elem(&unfilled_picks, &image, blank, BPF_NOEXIST);
    return bpf_map_lookup_elem(&unfilled_picks, &image);
}

/* After the stack was taken. Not inlined, to leave the unwinder BPF stack. */
static __noinline int count_fillable_pick(const struct hit *hit, __u8 origin, bool may_fill)
{
    struct counted counted = count_pick(hit, origin);
    struct unfilled_pick *pick = may_fill ? unfilled_pick_of(hit->thread->image) : NULL;
    const struct walk *walk = &hit->thread->walk;

    if (!pick)
        return 0;
    pick->address = counted.row == ROW_LOST ? 0 : operand(hit, 0);
    pick->size = operand(hit, 1);
    pick->counted = counted;
    pick->tid = hit->thread->tid;
    pick->depth = walk->depth;
    pick->end = walk->end;
    pick->hash = walk->hash;
    bpf_probe_read_kernel(pick->frames, sizeof(pick->frames), walk->frames);
    return 0;
}

/* A read that faults is slow. */
static __always_inline bool may_be_type(__u64 word)
{
    return word >= PAGE_BYTES && word >> ADDRESS_BITS == 0 && word % 8 == 0;
}

/* Of all objects only `type` is its own type. */
__noinline int is_type_with_header(struct python_thread *py, __u64 type, __u64 header)
{
    if (!py || !may_be_type(type) || !copy_structure(py, type, TYPE_FLAGS + 8) ||
        header_bytes(py->copy[TYPE_FLAGS / 8]) != header)
        return false;
    __u64 meta = py->copy[HEAD_TYPE / 8];

    if (!may_be_type(meta) || !copy_structure(py, meta, TYPE_FLAGS + 8) ||
        !(py->copy[TYPE_FLAGS / 8] & TYPE_IS_TYPE))
        return false;
    __u64 root = py->copy[HEAD_TYPE / 8];

    return root == meta || (root && read_word(root + HEAD_TYPE) == root);
}

/* The object in a block, or 0. */
static __always_inline __u64 object_in(struct python_thread *py, __u64 block, __u64 size)
{
    if (!copy_structure(py, block, MAX_HEADER_BYTES + HEAD_BYTES))
        return 0;
    __u64 plain = py->copy[1], linked = py->copy[3], managed = py->copy[5];

    if (size >= HEAD_BYTES && is_type_with_header(py, plain, 0))
        return block;
    if (size >= HEAD_BYTES + HEAD_LINK_BYTES && is_type_with_header(py, linked, HEAD_LINK_BYTES))
        return block + HEAD_LINK_BYTES;
    if (size >= HEAD_BYTES + MAX_HEADER_BYTES && is_type_with_header(py, managed, MAX_HEADER_BYTES))
        return block + MAX_HEADER_BYTES;
    return 0;
}

/* The row with the pick's stack and thread, and this type. */
static __always_inline struct account account_like(const struct hit *hit,
                                                   const struct unfilled_pick *pick, __u64 type)
{
    struct thread *t = hit->thread;
    __u32 own_tid = t->tid;

    t->walk.depth = pick->depth;
    t->walk.end = pick->end;
    t->walk.hash = pick->hash;
    bpf_probe_read_kernel(t->walk.frames, sizeof(pick->frames), pick->frames);
    t->tid = pick->tid;

    struct account account = find_or_create_account(hit, ORIGIN_PYTHON, type, pick->size);

    t->tid = own_tid;
    return account;
}

static __noinline int move_pick(const struct hit *hit, const struct unfilled_pick *pick, __u64 type)
{
    struct account account = account_like(hit, pick, type);
    const struct counted *counted = &pick->counted;
    struct buffer buffer = {counted->row, counted->bytes, counted->peak_before, counted->count};
    struct block *block = find_block(hit, pick->address);

    if (account.key != ROW_LOST && (block || !((union sampler_cookie)hit->site).follows_frees))
        move_buffer(hit, &buffer, block, account);
    return 0;
}

/* For the last pick, if it is at `address` or that is 0. Before this hit's stack is taken. */
static __noinline int find_type_of_pick(const struct hit *hit, struct python_thread *py,
                                        __u64 address)
{
    struct unfilled_pick *pick = bpf_map_lookup_elem(&unfilled_picks, &hit->thread->image);
    struct name type = {};

    if (!pick || !pick->address || (address && pick->address != address))
        return 0;
    __u64 object = object_in(py, pick->address, pick->size);

    if (object) {
        name_type_of(py, &type, object);
        move_pick(hit, pick, type.id);
    }
    pick->address = 0;
    return 0;
}

/* Then a block from malloc may be for an object. */
__noinline int holds_gil(struct python_thread *py)
{
    return py && is_own_state(py, read_word(py->state_slot ? py->state_slot : find_state_slot(py)));
}
