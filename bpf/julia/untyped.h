/*
 * Julia 1.10 passes no type to its allocator: the caller writes it into the header afterwards. So a
 * thread's latest object waits here with its stack, until that thread's next object, a collection
 * (which would reuse the header), the process's exit, or the end of profiling.
 */
#pragma once

#include "core/ledger.h"
#include "julia/copies.h"
#include "julia/fact_cache.h"
#include "take_stack.h"

#define BEING_COUNTED 1 /* in place of an object */
#define PLACES_IN_A_THREAD 4
#define UNKNOWN_COLLECTIONS (-1)
#define POOL_PAGE(object) ((object) & ~16383ULL)
#define BIG_SIZE_FIELD 48 /* before the object */

struct waiting {
    struct julia_untyped untyped;
    __u32 pauses;
    char comm[COMM_LENGTH];
    struct thread thread; /* a separate one: other probes overwrite the real thread's stack */
};

/* Julia's deserializer allocates an object before its type, so several objects may be waiting. */
struct places {
    __u32 image;
    __u32 taken;
    __u32 busy;
    __u32 numbers[PLACES_IN_A_THREAD];
};

HASH_MAP(julia_waiting, struct julia_key, struct waiting, 1 << 16);
HASH_MAP(julia_places, __u32, __u64, 1 << 15); /* image -> how many places it has */
static struct waiting blank;

static __always_inline struct waiting *find_waiting(__u32 image, __u32 place)
{
    struct julia_key key = {place, image, 0};

    return bpf_map_lookup_elem(&julia_waiting, &key);
}

static __always_inline bool is_unused(const __s64 *tally)
{
    return !tally[TALLY_ALLOCS] && !tally[TALLY_BYTES] && !tally[TALLY_TASKS];
}

static __always_inline __s32 collections_so_far(const struct process *p)
{
    return (__s32)read_word(p->inherited.julia.gc_counters +
                            __builtin_offsetof(struct julia_gc_counters, collections));
}

/* The caller that wins this race counts the object, then clears untyped.object. */
static __always_inline bool claim(struct waiting *w, __u64 object)
{
    return object > BEING_COUNTED &&
           __sync_val_compare_and_swap(&w->untyped.object, object, BEING_COUNTED) == object;
}

__noinline __u64 create_waiting_row(__u32 image, __u32 place, struct row_kind *kind)
{
    struct waiting *w = find_waiting(image, place);

    if (!w || !kind)
        return ROW_LOST;
    __u64 key = place_stack(&w->thread, kind, w->untyped.size);
    struct row *row = bpf_map_lookup_elem(&rows, &key);

    /* The current task may be another thread, or allocprof itself. */
    if (row)
        __builtin_memcpy(row->comm, w->comm, COMM_LENGTH);
    return key;
}

/* put_aside() already added the object to open regions. Returns whether its row is new. */
static __always_inline bool count_waiting(struct waiting *w, __u32 place, __u64 type)
{
    struct control *c = get_control();

    if (!c)
        return false;
    struct row_kind kind = kind_of_row(ORIGIN_JULIA, type, w->untyped.size);
    __u64 key = row_key(&w->thread, &kind);
    struct row *row = bpf_map_lookup_elem(&rows, &key);

    if (!row) {
        key = create_waiting_row(w->thread.image, place, &kind);
        row = bpf_map_lookup_elem(&rows, &key);
    }
    if (!row) {
        count_loss(c, LOSS_ROWS);
        __sync_fetch_and_add(&c->lost[TALLY_ALLOCS], 1);
        __sync_fetch_and_add(&c->lost[TALLY_BYTES], w->untyped.size);
        return false;
    }
    hook_row_used(row, key);
    __sync_fetch_and_add(&row->tally[TALLY_BYTES], w->untyped.size);
    return __sync_fetch_and_add(&row->tally[TALLY_ALLOCS], 1) == 0;
}

/* Counts a waiting object. With `may_wait`, returns false instead if it has no type yet. */
__noinline int settle(struct waiting *w, __u32 place, __u32 may_wait, __u64 cycle)
{
    __u64 object = w ? *(volatile __u64 *)&w->untyped.object : 0;

    if (!w || object <= BEING_COUNTED)
        return true;
    __u64 tag = JULIA_TAG(read_word(object - 8));

    if (JULIA_IS_NO_TYPE(tag) && may_wait)
        return false;
    if (!claim(w, object))
        return true;
    __u64 type = JULIA_IS_NO_TYPE(tag) ? JULIA_TYPE_UNKNOWN : type_id(cycle, tag);

    if (count_waiting(w, place, type))
        copy_names(&w->thread, type);
    w->untyped.object = 0;
    return true;
}

/* After a collection that no probe saw, the header may be another object's. */
static __always_inline void drop_if_collected(struct waiting *w, __s32 collections)
{
    if (w->untyped.collections != collections)
        w->untyped.object = 0;
}

struct settling {
    __u32 image;
    __s32 collections;
};

static long settle_place(__u64 place, struct settling *settling)
{
    struct waiting *w = find_waiting(settling->image, place);

    if (w) {
        drop_if_collected(w, settling->collections);
        settle(w, place, false, 0);
        w->untyped.collections = UNKNOWN_COLLECTIONS;
    }
    return 0;
}

static __always_inline void settle_all(const struct hit *hit)
{
    struct settling settling = {hit->thread->image, collections_so_far(hit->process)};
    __u64 *places = bpf_map_lookup_elem(&julia_places, &settling.image);

    if (places)
        bpf_loop(*places < JULIA_MAX_PLACES ? *places : JULIA_MAX_PLACES, settle_place, &settling,
                 0);
}

/* Counts the thread's waiting objects that have a type. False if `object` is already waiting. */
__noinline int settle_thread(struct places *places, struct process *p, __u32 pauses, __u64 object,
                             __u64 cycle)
{
    for (int i = 0; places && p && places->busy && i < PLACES_IN_A_THREAD; i++) {
        __u32 place = places->numbers[(places->busy - 1) % PLACES_IN_A_THREAD];
        struct waiting *w = find_waiting(places->image, place);

        if (w && w->pauses != pauses)
            drop_if_collected(w, collections_so_far(p));
        if (w && w->untyped.object == object)
            return false;
        if (w && !settle(w, place, places->busy < PLACES_IN_A_THREAD, cycle))
            break;
        places->busy--;
    }
    return true;
}

/* Gives the thread one more place. False if there is none. */
__noinline int add_place(struct places *places)
{
    if (!places)
        return false;
    struct julia_key key = {.image = places->image};
    __u64 none = 0, *count;

    bpf_map_update_elem(&julia_places, &key.image, &none, BPF_NOEXIST);
    count = bpf_map_lookup_elem(&julia_places, &key.image);
    if (!count || *count >= JULIA_MAX_PLACES)
        return false;
    key.value = __sync_fetch_and_add(count, 1);
    if (key.value >= JULIA_MAX_PLACES ||
        bpf_map_update_elem(&julia_waiting, &key, &blank, BPF_NOEXIST))
        return false;
    places->numbers[places->taken++ % PLACES_IN_A_THREAD] = key.value;
    return true;
}

/* Returns the thread's next free place, or JULIA_MAX_PLACES. */
static __always_inline __u32 take_place(struct places *places)
{
    if (places->busy == places->taken && !add_place(places))
        return JULIA_MAX_PLACES;
    return places->numbers[places->busy++ % PLACES_IN_A_THREAD];
}

/* Stores the object and this hit's stack until its type is set. False if there is no room. */
static __always_inline bool put_aside(const struct hit *hit, struct places *places, __u64 object,
                                      __u64 size)
{
    struct waiting *w = find_waiting(places->image, take_place(places));
    struct hit aside = *hit;

    if (!w || w->untyped.object)
        return false;
    if (w->untyped.collections == UNKNOWN_COLLECTIONS || w->pauses != hit->control->pauses ||
        !w->untyped.serial) {
        w->pauses = hit->control->pauses;
        w->untyped.collections = collections_so_far(hit->process);
        w->thread.pid = hit->thread->pid;
        w->thread.tid = hit->thread->tid;
        w->thread.image = hit->thread->image;
        bpf_get_current_comm(w->comm, sizeof(w->comm));
    }
    aside.thread = &w->thread;
    take_stack(&aside, frame_here(hit, false));
    add_to_regions(hit, TALLY_ALLOCS, 1);
    add_to_regions(hit, TALLY_BYTES, size);
    w->untyped.size = size;
    w->untyped.serial++;
    *(volatile __u64 *)&w->untyped.object = object;
    return true;
}

/* What a pool page's first word points to. */
struct pool_page {
    __u16 earlier[9];
    __u16 cell_size;
    __u16 between[6];
    __u64 page;
};

/* 0 if the layout is not recognised. */
__noinline __u64 read_size(__u64 cycle, __u64 object)
{
    __u64 page = POOL_PAGE(object), size;
    struct pool_page about;

    if (read_user(&about, sizeof(about), read_word(page)) && about.page == page)
        return about.cell_size <= JULIA_LARGEST_CELL ? cache_fact(cycle, page + 1, about.cell_size)
                                                     : 0;
    size = read_word(object - BIG_SIZE_FIELD);
    return size % 64 == 0 && size > JULIA_LARGEST_CELL && size < MAX_BLOCK_SIZE ? size : 0;
}

/* Reading the size here saves an entry probe. The key is odd, so it cannot be a type's tag. */
static __always_inline __u64 size_of_new_object(__u64 cycle, __u64 object)
{
    __u64 size = cached_fact(cycle, POOL_PAGE(object) + 1);

    return size ? size : read_size(cycle, object);
}

/* Run by user space, which has read the type. */
SEC("syscall") int julia_flush(struct julia_flush *flush)
{
    __u32 place = flush->place;
    struct waiting *w = find_waiting(flush->image, place);

    if (w && w->untyped.serial == flush->serial && claim(w, w->untyped.object)) {
        count_waiting(w, place, flush->type);
        w->untyped.object = 0;
    }
    return 0;
}
