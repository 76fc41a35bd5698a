/* The ledger of the blocks that the sampler picks, each weighted by how many it represents. */
#pragma once

#include "core/ledger.h"
#include "sampler/abi.h"
#include "take_stack.h"

/*
 * A picked block. The ledger has `weight` at its address, and `count` at address + 1 (odd). Their
 * `owner` fields hold the low and the high half of its own size.
 */
struct pick {
    struct block weight;
    struct block count;
};

ARRAY_MAP(pick_variance, struct pick_variance, 1);

static __always_inline void add_variance(bool is_free, __s64 count, __s64 sign)
{
    __u32 zero = 0;
    struct pick_variance *sum = bpf_map_lookup_elem(&pick_variance, &zero);

    if (sum)
        __sync_fetch_and_add(is_free ? &sum->frees : &sum->allocs, sign * count * (count - 1));
}

static __always_inline void count_frees(const struct hit *hit, const struct pick *pick, __s64 sign)
{
    struct account account = find_account(hit, pick->weight.row);

    add(hit, account, TALLY_FREES, sign * (__s64)pick->count.size);
    add_live_bytes(hit, account, -sign * (__s64)pick->weight.size);
    add_variance(true, pick->count.size, sign);
}

static __always_inline bool take_pick(const struct hit *hit, __u64 address, struct pick *pick)
{
    return take_block(hit, address + 1, &pick->count) && take_block(hit, address, &pick->weight);
}

static __always_inline bool put_pick(const struct hit *hit, __u64 address, struct pick *pick)
{
    struct block unused;

    if (put_block(hit, address, &pick->weight) == 0 &&
        put_block(hit, address + 1, &pick->count) == 0)
        return true;
    take_block(hit, address, &unused);
    count_loss(hit->control, LOSS_BLOCKS);
    return false;
}

/* Enters the block in the ledger. Returns `account`, or the lost account if there is no room. */
static __always_inline struct account follow(const struct hit *hit, struct account account,
                                             __u64 count, __u64 bytes)
{
    __u64 address = operand(hit, 0), size = operand(hit, 1);
    struct pick pick;

    if (size >> 32)
        size = ~0U;
    /* The previous block at this address was freed in a way that the sampler does not see. */
    if (take_pick(hit, address, &pick))
        count_frees(hit, &pick, 1);
    pick = (struct pick){{account.key, bytes, size}, {account.key, count, size >> 16}};
    if (!put_pick(hit, address, &pick))
        account = lost_account(hit);
    add_live_bytes(hit, account, bytes);
    return account;
}

/* What a pick added to its row. */
struct counted {
    __u64 row; /* ROW_LOST if it has none */
    __u64 count, bytes;
    __s64 peak_before; /* of that row */
};

/* Operands: the block, its size, and the numbers of blocks and bytes that it represents. */
static __always_inline struct counted count_pick(const struct hit *hit, __u8 origin)
{
    union sampler_cookie site = (union sampler_cookie)hit->site;
    __u64 count = operand(hit, 2), bytes = value_at(hit->regs, site.weight_place);

    if (count >= MAX_BLOCK_SIZE || bytes >= MAX_BLOCK_SIZE)
        return (struct counted){ROW_LOST};
    struct account account = find_or_create_account(hit, origin, 0, operand(hit, 1));
    __s64 peak_before = account.tally[TALLY_PEAK_BYTES];

    if (site.follows_frees)
        account = follow(hit, account, count, bytes);
    add(hit, account, TALLY_ALLOCS, count);
    add(hit, account, TALLY_BYTES, bytes);
    add_variance(false, count, 1);
    return (struct counted){account.key, count, bytes, peak_before};
}
