/* The counters. Whatever finds no room is added to control.lost, so the sum is always the truth. */
#pragma once

#include "core/probe.h"
#include "core/rows.h"
#include "processor.h"

#define MAX_BLOCK_SIZE (1ULL << ADDRESS_BITS) /* all of user space */
#define PEAK_TRIES 4

__noinline __u64 create_row(struct row_kind *kind, __u64 size)
{
    /* Not an argument, as Linux 6.1 would not let that be copied into a map. */
    struct thread *t = THREAD_VALUE(threads);

    return t && kind ? place_stack(t, kind, size) : ROW_LOST;
}

/* A row's counters and its key. */
struct account {
    __s64 *tally;
    __u64 key;
};

static __always_inline struct account lost_account(const struct hit *hit)
{
    return (struct account){hit->control->lost, ROW_LOST};
}

static __always_inline struct account find_account(const struct hit *hit, __u64 key)
{
    struct row *row = bpf_map_lookup_elem(&rows, &key);

    return row ? (struct account){row->tally, key} : lost_account(hit);
}

/* `account` is what find_account() gave for the stack just taken. */
static __always_inline struct account
complete_account(const struct hit *hit, struct account account, struct row_kind *kind, __u64 size)
{
    if (account.key == ROW_LOST) {
        account = find_account(hit, create_row(kind, size));
        if (account.key == ROW_LOST)
            count_loss(hit->control, LOSS_ROWS);
    }
    if (account.key != ROW_LOST)
        hook_row_used((struct row *)account.tally, account.key);
    return account;
}

/* The account of the stack just taken. */
static __always_inline struct account find_or_create_account(const struct hit *hit, __u8 origin,
                                                             __u64 type, __u64 size)
{
    struct row_kind kind = kind_of_row(origin, type, size);

    return complete_account(hit, find_account(hit, row_key(hit->thread, &kind)), &kind, size);
}

/* Counts towards the regions that are open, but no row. */
static __always_inline void add_to_regions(const struct hit *hit, enum tally tally, __s64 amount)
{
    hit->thread->tally[tally] += amount;
    if (hit->process->process_wide_regions)
        __sync_fetch_and_add(&hit->process->tally[tally], amount);
}

static __always_inline void add(const struct hit *hit, struct account account, enum tally tally,
                                __s64 amount)
{
    __sync_fetch_and_add(&account.tally[tally], amount);
    add_to_regions(hit, tally, amount);
}

__noinline int raise_peak(__s64 *peak, __s64 level)
{
    if (!peak)
        return 0;
    for (int i = 0; i < PEAK_TRIES; i++) {
        __s64 seen = *(volatile __s64 *)peak;

        if (level <= seen || __sync_val_compare_and_swap(peak, seen, level) == seen)
            break;
    }
    return 0;
}

static __always_inline struct peak_mark *mark_of(__s64 *tally)
{
    return (struct peak_mark *)(tally + TALLY_COUNT);
}

/* Before a row's live bytes change. Of threads that race, the one that read them first wins. */
static __always_inline void mark_peak(const struct control *c, __s64 *tally)
{
    struct peak_mark *mark = mark_of(tally);
    __s64 marked = *(volatile __s64 *)&mark->peak, peak = *(volatile __s64 *)&c->peak_bytes;

    if (config.only_counts || marked == peak)
        return;
    __s64 held = *(volatile __s64 *)&tally[TALLY_LIVE_BYTES];

    if (__sync_val_compare_and_swap(&mark->peak, marked, peak) == marked)
        mark->live_bytes = held;
}

/* In the sums that regions use, the peak is the highest level since any region last began. */
static __always_inline void follow_level(__s64 *tally)
{
    __s64 level = tally[TALLY_LIVE_BYTES], highest = tally[TALLY_PEAK_BYTES];
    __s64 rise = level - highest;

    /* Without a branch, which would double the verifier's work. */
    tally[TALLY_PEAK_BYTES] = highest + (rise & ~(rise >> 63));
}

/* To the live bytes of a row, of its process and of the total, with their peaks. */
static __always_inline void add_to_level(struct control *c, struct process *p, __s64 *tally,
                                         __s64 bytes)
{
    mark_peak(c, tally);

    __s64 in_row = __sync_fetch_and_add(&tally[TALLY_LIVE_BYTES], bytes) + bytes;
    __s64 in_all = __sync_fetch_and_add(&c->live_bytes, bytes) + bytes;

    __sync_fetch_and_add(&p->live_bytes, bytes);
    if (in_row > tally[TALLY_PEAK_BYTES])
        raise_peak(&tally[TALLY_PEAK_BYTES], in_row);
    if (in_all > c->peak_bytes) {
        c->peak_time = config.only_counts ? 0 : bpf_ktime_get_ns();
        raise_peak(&c->peak_bytes, in_all);
    }
}

static __always_inline void add_live_bytes(const struct hit *hit, struct account account,
                                           __s64 bytes)
{
    add_to_level(hit->control, hit->process, account.tally, bytes);
    add_to_regions(hit, TALLY_LIVE_BYTES, bytes);
    if (!config.only_counts)
        follow_level(hit->thread->tally);
    if (!config.only_counts && hit->process->process_wide_regions)
        raise_peak(&hit->process->tally[TALLY_PEAK_BYTES], hit->process->tally[TALLY_LIVE_BYTES]);
}

static __always_inline void count_allocation(const struct hit *hit, struct account account,
                                             __u64 size)
{
    add(hit, account, TALLY_ALLOCS, 1);
    add(hit, account, TALLY_BYTES, size);
    if (!config.only_counts && hit->process->thread_regions > (__s64)hit->thread->has_begun_region)
        __sync_fetch_and_add(&hit->process->allocs_elsewhere, 1);
}

static __always_inline bool is_in_more_blocks(__u64 address)
{
    return mix(mix(0, address), 0) < ~0ULL / 3;
}

static __always_inline bool take_from(void *map, struct block_key *key, struct block *block)
{
    struct block *found = bpf_map_lookup_elem(map, key);

    if (!found)
        return false;
    *block = *found;
    return bpf_map_delete_elem(map, key) == 0;
}

/* Takes a block off the ledger without counting its free. False if it is not there. */
static __always_inline bool take_block(const struct hit *hit, __u64 address, struct block *block)
{
    struct block_key key = {address, hit->thread->image, hit->thread->pid};

    return is_in_more_blocks(address) ? take_from(&more_blocks, &key, block)
                                      : take_from(&blocks, &key, block);
}

/* So that a scan of the heap does not take a block that was freed meanwhile for a lost one. */
static __always_inline void forget_block(const struct hit *hit, __u64 address)
{
    struct block_key key = {address, hit->thread->image, hit->thread->pid};

    bpf_map_delete_elem(is_in_more_blocks(address) ? (void *)&more_blocks : &blocks, &key);
}

static __always_inline long put_block(const struct hit *hit, __u64 address, struct block *block)
{
    struct block_key key = {address, hit->thread->image, hit->thread->pid};
    long error;

    if (!is_in_more_blocks(address))
        return bpf_map_update_elem(&blocks, &key, block, BPF_NOEXIST);
    error = bpf_map_update_elem(&more_blocks, &key, block, BPF_NOEXIST);
    barrier_var(error); /* two calls, as the kernel only inlines one whose map it knows */
    return error;
}

static __always_inline void count_free(const struct hit *hit, __u64 address, struct block block)
{
    struct account account = find_account(hit, block.row);
    struct thread *t = hit->thread;

    add(hit, account, TALLY_FREES, 1);
    add_live_bytes(hit, account, -(__s64)block.size);
    if (address == t->last_allocated && block.owner == (__u16)t->tid)
        add(hit, account, TALLY_TEMPORARY, 1);
}

/*
 * The free of a block that is not on the ledger. While some did not fit there, take it for one
 * of those, of their mean size; the report calls that an estimate.
 */
static __always_inline void count_unknown_free(const struct hit *hit, __u64 address)
{
    struct process *p = hit->process;
    __s64 untracked = p->untracked, bytes = p->untracked_bytes;

    if (untracked <= 0 || bytes < 0) {
        __sync_fetch_and_add(&p->older_frees, 1);
        return;
    }
    struct block block = {ROW_LOST, (__u64)bytes / untracked, hit->thread->tid};

    __sync_fetch_and_add(&p->untracked, -1);
    __sync_fetch_and_add(&p->untracked_bytes, -(__s64)block.size);
    count_free(hit, address, block);
}

static __always_inline void record_free(const struct hit *hit, __u64 address)
{
    struct block block;

    if (take_block(hit, address, &block))
        count_free(hit, address, block);
    else if (address != hit->thread->last_freed) /* delete may pass it on to free */
        count_unknown_free(hit, address);
    hit->thread->last_freed = address;
}

/* Counts an allocation and follows it until record_free(). */
static __always_inline void record_allocation(const struct hit *hit, struct account account,
                                              __u64 address, __u64 size)
{
    struct block block = {account.key, size, hit->thread->tid}, old;
    long error = put_block(hit, address, &block);

    /* A new block at a live address: the old one ended where we have no probe. */
    if (error && take_block(hit, address, &old)) {
        count_free(hit, address, old);
        error = put_block(hit, address, &block);
    }
    if (error) {
        account = lost_account(hit);
        count_loss(hit->control, LOSS_BLOCKS);
        __sync_fetch_and_add(&hit->process->untracked, 1);
        __sync_fetch_and_add(&hit->process->untracked_bytes, size);
    }
    count_allocation(hit, account, size);
    add_live_bytes(hit, account, size);
    hit->thread->last_allocated = address;
    hit->thread->last_freed = 0;
}
