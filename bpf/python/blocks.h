/* Python's ledger operations: a buffer may become an object, and an object's block be reused. */
#pragma once

#include "core/ledger.h"
#include "python/thread.h"

/* The buffer that an object is being made in. */
struct buffer {
    __u64 row;
    __u64 size;
    __s64 peak_before; /* of that row */
    __s64 count;       /* 1, unless it is a sample */
};

static __always_inline struct block *find_block(const struct hit *hit, __u64 address)
{
    struct block_key key = {address, hit->thread->image, hit->thread->pid};
    struct block *block;

    if (!is_in_more_blocks(address))
        return bpf_map_lookup_elem(&blocks, &key);
    block = bpf_map_lookup_elem(&more_blocks, &key);
    barrier_var(block); /* as in put_block() */
    return block;
}

/* False if the block already holds an object; that object must have gone to a free list. */
static __always_inline bool is_buffer(const struct block *block, struct buffer *buffer)
{
    __u64 key = block->row;
    struct row *row = bpf_map_lookup_elem(&rows, &key);

    if (!row || row->type != ID_BUFFER)
        return false;
    *buffer = (struct buffer){key, block->size, row->tally[TALLY_PEAK_BYTES], 1};
    return true;
}

static __always_inline void count_block(const struct hit *hit, const struct python_thread *py,
                                        struct account account, __u64 address, __u64 size)
{
    if (py->build.frees)
        record_allocation(hit, account, address, size);
    else
        count_allocation(hit, account, size);
}

/* Like record_allocation() at a live address, but updates the map entry in place. */
static __always_inline void reuse_block(const struct hit *hit, struct block *block,
                                        struct account account, __u64 address, __u64 size)
{
    struct thread *t = hit->thread;

    if (block->row == account.key && block->size == size) {
        add(hit, account, TALLY_FREES, 1);
        if (address == t->last_allocated && block->owner == (__u16)t->tid)
            add(hit, account, TALLY_TEMPORARY, 1);
    } else {
        count_free(hit, address, *block);
        add_live_bytes(hit, account, (__s64)size);
    }
    *block = (struct block){account.key, size, t->tid};
    count_allocation(hit, account, size);
    t->last_allocated = address;
    t->last_freed = 0;
}

/* `block` is the buffer's ledger entry, or NULL if frees are not tracked. */
static __always_inline void move_buffer(const struct hit *hit, const struct buffer *buffer,
                                        struct block *block, struct account to)
{
    __s64 *from = find_account(hit, buffer->row).tally, size = (__s64)buffer->size;
    __s64 bytes_left = __sync_fetch_and_add(&from[TALLY_BYTES], -size) - size;

    __sync_fetch_and_add(&from[TALLY_ALLOCS], -buffer->count);
    __sync_fetch_and_add(&to.tally[TALLY_ALLOCS], buffer->count);
    __sync_fetch_and_add(&to.tally[TALLY_BYTES], size);
    if (!block)
        return;
    /* If the peak came after the buffer, the buffer is in it, and takes its part along. */
    if (mark_of(from)->peak == hit->control->peak_bytes)
        mark_peak(hit->control, to.tally);
    else
        mark_of(to.tally)->live_bytes += size;

    __s64 level = __sync_fetch_and_add(&to.tally[TALLY_LIVE_BYTES], size) + size;

    __sync_fetch_and_add(&from[TALLY_LIVE_BYTES], -size);
    from[TALLY_PEAK_BYTES] = buffer->peak_before < bytes_left ? buffer->peak_before : bytes_left;
    if (level > to.tally[TALLY_PEAK_BYTES])
        raise_peak(&to.tally[TALLY_PEAK_BYTES], level);
    block->row = to.key;
}
