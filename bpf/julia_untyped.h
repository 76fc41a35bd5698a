/*
 * Julia 1.10 tells its allocator no type: the caller writes it into the header afterwards. So a
 * thread's latest object waits here with its stack, until that thread's next object, a collection
 * (which would reuse the header), the process's exit, or the end of profiling.
 */
#pragma once

#include "julia_copies.h"
#include "ledger.h"

#define BEING_COUNTED 1 /* in place of an object */

struct waiting {
    struct julia_untyped untyped;
    char comm[COMM_LENGTH];
    struct thread thread; /* its own, since any other probe overwrites the real one's stack */
};

HASH_MAP(julia_waiting, struct julia_key, struct waiting, 1 << 16);
HASH_MAP(julia_places, __u32, __u64, 1 << 15); /* image -> how many threads have a place */
static struct waiting blank;

static __always_inline bool is_first_use(struct account account)
{
    return account.key != ROW_LOST && !account.tally[TALLY_ALLOCS] && !account.tally[TALLY_BYTES] &&
           !account.tally[TALLY_TASKS];
}

/* Whoever gets an object from this counts it, and then clears untyped.object. */
static __always_inline __u64 claim(struct waiting *w)
{
    __u64 object = *(volatile __u64 *)&w->untyped.object;

    return object > BEING_COUNTED &&
                   __sync_val_compare_and_swap(&w->untyped.object, object, BEING_COUNTED) == object
               ? object
               : 0;
}

/* Regions had it when it was made. Returns whether its row is new. */
__noinline int count_waiting(struct waiting *w, __u64 type)
{
    struct control *c = get_control();

    if (!w || !c)
        return false;
    struct hit hit = {.control = c, .thread = &w->thread};
    struct account account = open_account(&hit, ORIGIN_JULIA, type, w->untyped.size);
    bool is_new = is_first_use(account);
    __u64 key = account.key;

    __sync_fetch_and_add(&account.tally[TALLY_ALLOCS], 1);
    __sync_fetch_and_add(&account.tally[TALLY_BYTES], w->untyped.size);
    if (is_new) {
        struct row *row = bpf_map_lookup_elem(&rows, &key);

        /* We may be another thread, or allocprof itself. */
        if (row)
            __builtin_memcpy(row->comm, w->comm, COMM_LENGTH);
    }
    return is_new;
}

__noinline int settle(struct waiting *w)
{
    __u64 object = w ? claim(w) : 0;

    if (!w || !object)
        return 0;
    __u64 type = JULIA_TAG(read_word(object - 8));

    if (count_waiting(w, type))
        copy_names(&w->thread, type);
    w->untyped.object = 0;
    return 0;
}

static long settle_place(__u64 place, __u32 *image)
{
    struct julia_key key = {place, *image, 0};
    struct waiting *w = bpf_map_lookup_elem(&julia_waiting, &key);

    if (w)
        settle(w);
    return 0;
}

static __always_inline void settle_all(__u32 image)
{
    __u64 *places = bpf_map_lookup_elem(&julia_places, &image);

    if (places)
        bpf_loop(*places < JULIA_MAX_THREADS ? *places : JULIA_MAX_THREADS, settle_place, &image, 0);
}

/* Fills in `key` with a new place, or leaves its image 0. */
static __always_inline void take_place(const struct thread *t, struct julia_key *key)
{
    __u32 image = t->image;
    __u64 none = 0, *places;

    bpf_map_update_elem(&julia_places, &image, &none, BPF_NOEXIST);
    places = bpf_map_lookup_elem(&julia_places, &image);
    if (!places || *places >= JULIA_MAX_THREADS)
        return;
    *key = (struct julia_key){__sync_fetch_and_add(places, 1), image, 0};
    bpf_map_update_elem(&julia_waiting, key, &blank, BPF_NOEXIST);
}

/* Run by user space, which has read the type. */
SEC("syscall") int julia_flush(struct julia_flush *flush)
{
    struct julia_key key = flush->key;
    struct waiting *w = bpf_map_lookup_elem(&julia_waiting, &key);

    if (w && claim(w)) {
        count_waiting(w, flush->type);
        w->untyped.object = 0;
    }
    return 0;
}
