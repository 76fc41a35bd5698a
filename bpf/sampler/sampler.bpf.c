/* Counts the blocks that the preloaded sampler picks, each weighted by how many it represents. */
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

/* The last pick that a thread freed, kept to undo the free if it was a realloc that fails. */
struct freed_pick {
    __u64 address;
    struct pick pick;
};

THREAD_MAP(freed_picks, struct freed_pick);

static __always_inline void add_variance(const struct hit *hit, int which, __s64 count, __s64 sign)
{
    __sync_fetch_and_add(&hit->control->variance[which], sign * count * (count - 1));
}

static __always_inline void count_frees(const struct hit *hit, const struct pick *pick, __s64 sign)
{
    struct account account = find_account(hit, pick->weight.row);

    add(hit, account, TALLY_FREES, sign * (__s64)pick->count.size);
    add_live_bytes(hit, account, -sign * (__s64)pick->weight.size);
    add_variance(hit, FREES_VARIANCE, pick->count.size, sign);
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

/* Operands: the block, its size, and the numbers of blocks and bytes that it represents. */
PROBE(sampler_picked)
{
    union sampler_cookie site = (union sampler_cookie)hit->site;
    __u64 count = operand(hit, 2), bytes = value_at(hit->regs, site.weight_place);

    if (count >= MAX_BLOCK_SIZE || bytes >= MAX_BLOCK_SIZE)
        return;
    take_stack(hit, frame_here(hit, false));

    struct account account = find_or_create_account(hit, ORIGIN_NATIVE, 0, operand(hit, 1));

    if (site.follows_frees)
        account = follow(hit, account, count, bytes);
    add(hit, account, TALLY_ALLOCS, count);
    add(hit, account, TALLY_BYTES, bytes);
    add_variance(hit, ALLOCS_VARIANCE, count, 1);
}

PROBE_FREEING(sampler_freed, true, forget_block(&hit, operand(&hit, 0)))
{
    struct freed_pick *freed = THREAD_VALUE(freed_picks);
    __u64 address = operand(hit, 0);
    struct pick pick;

    if (freed)
        freed->address = 0;
    if (!take_pick(hit, address, &pick))
        return;
    count_frees(hit, &pick, 1);
    if (freed)
        *freed = (struct freed_pick){address, pick};
}

PROBE(sampler_kept)
{
    struct freed_pick *freed = THREAD_VALUE(freed_picks);
    __u64 address = operand(hit, 0);

    if (!freed || freed->address != address)
        return;
    struct pick pick = freed->pick;

    freed->address = 0;
    if (put_pick(hit, address, &pick))
        count_frees(hit, &pick, -1);
}

/* On sites that never run: attaching to one raises its semaphore. */
SEC("uprobe.s") int sampler_set_mean(struct pt_regs *regs)
{
    return 0;
}
