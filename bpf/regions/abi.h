/* What regions.bpf.c shares with user/source/regions. */
#pragma once

#include "registry.h"

#define REGION_NAME_LENGTH 128
#define MAX_REGIONS 4096
#define MAX_OPEN_CALLS (1 << 15)
#define MAX_BUCKETS (1 << 17)

/* A function's key is its number. A marked region's is a hash of its name, with this bit. */
#define REGION_MARKED (1ULL << 63)

struct region {
    __s64 begun; /* samples + lost calls + calls that have not ended */
    __s64 samples;
    __s64 lost;
    __s64 unmatched_ends;
    __s64 without_peak;            /* calls that found no slot in struct region_peaks */
    __s64 allocs_elsewhere;        /* as in struct process, during its calls */
    char name[REGION_NAME_LENGTH]; /* of a marked region */
};

/*
 * Open calls form stacks: one for each thread's functions, with no region or id in the key, and one
 * for each marked name and id. The top of a stack is at level 0, the rest from 1 up.
 */
struct stack_key {
    __u64 region;
    __u64 id;
    __u32 image;
    __u32 pid;
    __u32 tid; /* 0 if the region covers the process */
    __u32 level;
};

struct open_call {
    __s64 tally[TALLY_COUNT]; /* at its start; the peak is that of the call below, until then */
    __s64 allocs_elsewhere;   /* likewise */
    __u64 region;             /* 0 if the call gives no sample */
    __u64 entry_sp;           /* of a function */
    __u64 caller;             /* that address */
    __u64 site;               /* where it was entered */
    __u32 peak_slot;          /* its stack's; PEAK_SLOTS if it has none */
    __u32 may_be_stale;       /* may end unseen, so a later call could be mistaken for it */
    __u32 below;              /* how many calls are under it */
    __u32 unrecorded;         /* how many calls above it did not fit in the map */
};

/* A call's measures are each enum tally, plus live blocks. */
#define MEASURE_LIVE TALLY_COUNT
#define MEASURE_COUNT (TALLY_COUNT + 1)

/* Zero has no bucket: its count is the samples minus the counts of all buckets. */
struct bucket_key {
    __u64 region;
    __s64 bucket;
    __u64 measure;
};

struct bucket_count {
    __s64 count;
    __s64 highest;
};

#define EXACT_BELOW 1024
#define BUCKET_BITS 8 /* the leading bits that are kept, so a bucket is under 1/128 wide */

static inline __s64 bucket_of(__s64 value)
{
    __u64 size = value < 0 ? -(__u64)value : (__u64)value, dropped = size >> BUCKET_BITS;

    if (size < EXACT_BELOW)
        return value;
    for (int shift = 1; shift < 64; shift *= 2)
        dropped |= dropped >> shift;
    size &= ~dropped;
    return (__s64)(value < 0 ? -size : size);
}

/* ---- Cookies ---- */

/* At a marker, cookie.op is made of these; the operands are the name and the id. */
#define MARK_END 1
#define MARK_PROCESS 2

/* At a function's entry. */
DEFINE_COOKIE(call_cookie, __u16 stack_depth; __u16 region; __u16 unused);

/* In its flags. */
#define CALL_MAY_LEAVE 1    /* by a jump to code whose exits have no probes */
#define CALL_MAY_RESTART 2  /* by a jump to its own entry */
#define CALL_IS_REMAINDER 4 /* the compiler split it off a function, which may call it */

/* After a call: how far sp has moved since the return, and pc from the return address. */
DEFINE_COOKIE(return_cookie, __u16 popped; __u16 distance; __u16 unused);
#define STRAIGHT_LINE_BYTES 256 /* the distance is less */

/* At a site that unwinds frames without returning. The new sp is at operand 0 + sp_offset. */
DEFINE_COOKIE(unwinder_cookie, __u16 sp_offset; __u8 place[3]; __u8 is_mangled);

/* A return address that user space was asked to probe, in an event's value. */
struct return_key {
    __u64 address;
    __u64 image;
};

/* The request is repeated until the state is RETURN_PROBED or RETURN_UNREACHABLE. */
enum return_state {
    RETURN_ASKED,
    RETURN_PLANNED,
    RETURN_PROBED,
    RETURN_UNREACHABLE
};

struct return_site {
    __u64 state;
    __u64 next_ask; /* a time */
};

ASSERT_SIZE(struct region, 176);
ASSERT_SIZE(struct stack_key, 32);
ASSERT_SIZE(struct open_call, 136);
ASSERT_SIZE(struct bucket_key, 24);
ASSERT_SIZE(struct bucket_count, 16);
ASSERT_SIZE(struct return_key, 16);
ASSERT_SIZE(struct return_site, 16);
