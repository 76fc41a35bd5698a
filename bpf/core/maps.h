/* The maps that all objects share (CORE_MAPS). User space sets the hash maps' sizes given as 1. */
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "arch_unwind.h"
#include "core/abi.h"

/* The helpers that read user memory are open only to programs under a compatible licence. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct config config;

#define DEFINE_MAP(name, kind, flags, key_type, value_type, entries) \
    struct {                                                         \
        __uint(type, kind);                                          \
        __uint(map_flags, flags);                                    \
        __uint(max_entries, entries);                                \
        __type(key, key_type);                                       \
        __type(value, value_type);                                   \
    } name SEC(".maps")

#define ARRAY_MAP(name, value, entries) \
    DEFINE_MAP(name, BPF_MAP_TYPE_ARRAY, 0, __u32, value, entries)
/* Beyond its index, such a map takes memory only for what it holds. */
#define HASH_MAP(name, key, value, entries) \
    DEFINE_MAP(name, BPF_MAP_TYPE_HASH, BPF_F_NO_PREALLOC, key, value, entries)
/* One value for each thread, freed with it. Per-CPU scratch would not do: probes are preempted. */
#define THREAD_MAP(name, value) \
    DEFINE_MAP(name, BPF_MAP_TYPE_TASK_STORAGE, BPF_F_NO_PREALLOC, int, value, 0)
#define THREAD_VALUE(name) \
    bpf_task_storage_get(&(name), bpf_get_current_task_btf(), NULL, BPF_LOCAL_STORAGE_GET_F_CREATE)

#define WINDOW_BYTES 2048

/* The part of a stack that its row keeps. */
struct kept_stack {
    __u64 frame_bits; /* of all the frames, ORed */
    __u64 hash;
    __u32 depth;
    __u32 end;
    __u32 position_mask;
    __u16 native_room, interpreted_room;
    struct chunk chunk;
    struct row row; /* too large for the BPF stack */
};

/* The stack being taken. */
struct walk {
    struct frame_registers at;
    __u64 salt; /* as process.salt */
    __u64 hash;
    __u64 extent; /* where the last walk ended */
    __u64 frame;  /* what `at.pc` resolved to */
    __u32 rule;
    __u32 depth;
    __u32 end;
    __u16 window_length;
    bool is_guess; /* its mapping may have been half changed, so it must not be cached */
    __u64 window_start;
    struct kept_stack kept;
    __u64 frames[MAX_FRAMES];
    __u64 frame_sp[MAX_FRAMES];     /* tells where an interpreter's frames go between them */
    __u64 window[WINDOW_BYTES / 8]; /* a copy of part of the target's stack */
};

struct thread {
    __u32 pid;
    __u32 tid;
    __u32 image;
    __u32 hits;
    __u32 open_calls;  /* of native allocators */
    __u32 allocations; /* that those made */
    __u64 last_allocated;
    __u64 last_freed;
    __u64 last_native_row;
    __u64 claimed_size; /* the next native block of this size is an object that a runtime counted */
    __u32 next_type;    /* the next native block is an object of this type, yet to be counted */
    __u32 next_origin;
    struct thread_parts parts;
    struct {
        __u64 stack, site, size;
    } request;                 /* the last one, when frees are not followed */
    __s64 tally[TALLY_COUNT];  /* running sums, of which a region takes the difference */
    struct region_peaks peaks; /* found from `tally`, which it must follow */
    __u64 has_begun_region;
    struct walk walk;
};

struct cached_frame {
    __u64 check;
    __u64 frame;
    __u64 rule;
};

#define FRAME_CACHE_BITS 15

struct frame_cache {
    struct cached_frame entries[1 << FRAME_CACHE_BITS];
};

DEFINE_MAP(control, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, __u32, struct control, 1);
DEFINE_MAP(costs, BPF_MAP_TYPE_PERCPU_ARRAY, 0, __u32, struct cost, 1);

ARRAY_MAP(frame_cache, struct frame_cache, 1);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 20);
} events SEC(".maps");

THREAD_MAP(threads, struct thread);
HASH_MAP(processes, __u32, struct process, 1);
HASH_MAP(rows, __u64, struct row, 1);
HASH_MAP(chunks, __u64, struct chunk, 1); /* user space takes them out as it reads */
/* Two maps, of two thirds and one third, as the kernel rounds an index up to a power of two. */
HASH_MAP(blocks, struct block_key, struct block, 1);
HASH_MAP(more_blocks, struct block_key, struct block, 1);
HASH_MAP(modules, struct module_key, __u32, 1 << 14);
HASH_MAP(table_sizes, __u32, __u32, 1 << 14);
HASH_MAP(table_pages, struct unwind_page_key, struct unwind_page, 1 << 16);
/* Native frame -> enum inner_call. */
HASH_MAP(inner_calls, __u64, __u8, 1 << 14);

static __always_inline struct control *get_control(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&control, &zero);
}

static __always_inline void count_loss(struct control *c, enum loss loss)
{
    __sync_fetch_and_add(&c->losses[loss], 1);
}

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 29;
}

static __always_inline __u64 new_salt(void)
{
    return mix(bpf_ktime_get_ns(), bpf_get_prandom_u32());
}

/*
 * Reads the target's memory, waiting for the page if it must. False if it cannot be read. Programs
 * on tracepoints define CANNOT_SLEEP before they include anything, and never wait.
 */
static __always_inline bool read_user(void *to, __u32 size, __u64 address)
{
#ifdef CANNOT_SLEEP
    return bpf_probe_read_user(to, size, (void *)address) == 0;
#else
    return bpf_copy_from_user(to, size, (void *)address) == 0;
#endif
}

/* 0 if it cannot be read. */
static __always_inline __u64 read_word(__u64 address)
{
    __u64 word = 0;

    read_user(&word, sizeof(word), address);
    return word;
}
