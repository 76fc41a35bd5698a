/* The types that the core shares with user space. A PID is always one of allocprof's namespace. */
#pragma once

#include <linux/types.h>

#include "arch_rules.h"
#include "core/cost.h"
#include "parts.h"
#include "processor.h"

/* Two compilers lay out each shared type. Both must arrive at this size. */
#define ASSERT_SIZE(type, bytes) _Static_assert(sizeof(type) == (bytes), #type " has changed size")

#define COMM_LENGTH 16

/* ---- Probe sites ---- */

/* A value's place at a probe site: a register number, or STACK_SLOT(n) for the word at sp + 8n. */
#define PLACE_STACK REGISTER_COUNT
#define PLACE_NONE 255
#define STACK_SLOT(n) (PLACE_STACK + (n))

/* What a program is told about the site that it fired at. */
union cookie {
    __u64 bits;
    struct {
        __u8 epoch;        /* the site is ignored unless this is the process's epoch */
        __u8 flags;        /* SITE_*; the lower bits are the source's own */
        __u16 stack_depth; /* how far sp is below where it was at the function's entry */
        __u8 place[3];     /* where the operands are */
        __u8 op;           /* which kind of function it is, in the source's own numbering */
    };
    struct {
        __u8 as_above[6];   /* operand 0 is the function's result */
        __u8 result_offset; /* still to be added to it */
        __u8 condition;     /* of a branch, under which the function goes on to return */
    } exit;
};

#define SITE_STEPPED 0x80   /* the kernel single-steps it */
#define SITE_FOR_HOOKS 0x40 /* its meaning is up to hooks.h */

/* For a site that needs other fields, which must fill six bytes. A cast gives this view of it. */
#define DEFINE_COOKIE(name, fields) \
    union name {                    \
        union cookie common;        \
        struct {                    \
            __u8 epoch, flags;      \
            fields;                 \
        };                          \
    };                              \
    ASSERT_SIZE(                    \
        struct { fields; }, 6)

/* ---- Counters ---- */

enum tally {
    TALLY_ALLOCS,
    TALLY_BYTES,
    TALLY_FREES,
    TALLY_LIVE_BYTES,
    TALLY_PEAK_BYTES,
    TALLY_TEMPORARY,
    TALLY_RETAINS,
    TALLY_RELEASES,
    TALLY_TASKS,
    TALLY_BALANCE,
    TALLY_COUNT
};

/*
 * What a row held when the total was last at a peak. It is noted just before the row changes, so a
 * row whose `peak` is not the latest has not changed since, and holds that still.
 */
struct peak_mark {
    __s64 peak;
    __s64 live_bytes;
};

#define PEAK_SLOTS 8

/* The most that has been live since the innermost open call began, for each stack of regions. */
struct region_peaks {
    __s64 highest[PEAK_SLOTS];
    __u32 is_used[PEAK_SLOTS];
};

/* Why a stack ends where it does. */
enum stack_end {
    STACK_WHOLE,
    STACK_TOO_DEEP,
    STACK_NO_TABLE,
    STACK_NO_RULE,
    STACK_UNREADABLE,
    STACK_NO_MAPPING,
    STACK_BAD_FRAME,
    STACK_SHORTENED, /* for want of room */
    STACK_IN_IMPORT, /* likewise, where the frames left out were loading a module */
    STACK_END_COUNT
};

/* One (image, stack, type), and thread or size class when asked. Its key is a hash of those. */
struct row {
    __s64 tally[TALLY_COUNT];
    struct peak_mark mark; /* found from `tally`, which it must follow */
    __u64 type;
    __u32 image;
    __u32 pid;
    __u32 tid;
    __u8 depth;
    __u8 end;        /* enum stack_end */
    __u8 origin;     /* the source that made it: enum origin */
    __u8 size_class; /* 1 + ceil(log2(size)), or 0 */
    struct row_parts parts;
    char comm[COMM_LENGTH];
};

#define ROW_LOST 0 /* the key that stands for control.lost */

struct block_key {
    __u64 address;
    __u32 image;
    __u32 pid;
};

struct block {
    __u64 row;
    __u64 size : 48;
    __u64 owner : 16; /* low bits of the allocating thread's id */
};

/* ---- Stacks ---- */

#define MAX_FRAMES 192
#define CHUNK_FRAMES 48 /* fits a 512-byte hash element */

/* A frame is a kind and 60 bits. */
enum frame_kind {
    FRAME_NATIVE,    /* a module, and the file offset of the calling instruction */
    FRAME_ANONYMOUS, /* an address in code that no file backs */
    FRAME_FIRST_INTERPRETED,
};

#define FRAME(kind, value) ((__u64)(kind) << 60 | (value))
#define FRAME_KIND(frame) ((frame) >> 60)
#define FRAME_VALUE(frame) ((frame) & ((1ULL << 60) - 1))
#define NATIVE_FRAME(module, offset) ((__u64)(module) << 32 | (__u32)(offset))
#define FRAME_MODULE(frame) ((__u32)((frame) >> 32))
#define FRAME_OFFSET(frame) ((__u32)(frame))

/* In an interpreted frame: its function loads modules. The low bits are a place in the function. */
#define FRAME_IMPORTS (1ULL << 59)
#define POSITION_BITS 18
#define NO_POSITION ((1 << POSITION_BITS) - 1)

/* A page of a module's unwind table. */
struct unwind_page_key {
    __u32 module;
    __u32 index;
};

#define CHUNKS_OF(depth) (((depth) + CHUNK_FRAMES - 1) / CHUNK_FRAMES)
#define CHUNK_KEY(row_key, index) ((row_key) + 2ULL * (index))
/* How many may wait for user space before new stacks are shortened. */
#define WHOLE_CHUNKS(max_stacks) ((max_stacks) < 1 << 15 ? 3 << 14 : 3LL * (max_stacks) / 2)

struct chunk {
    __u64 frames[CHUNK_FRAMES];
};

/* Which calls of an allocator are counted elsewhere, of those made from some frame. */
enum inner_call {
    INNER_IF_DIRECT,
    INNER_AT_ANY_DEPTH,
    INNER_ONCE_FREES_END /* at any depth, from when control.frees_have_ended is set */
};

/* ---- Unwind tables ---- */

struct unwind_row {
    __u32 offset; /* in the file; the rule holds up to the next row */
    __u32 rule;   /* see arch_rules.h */
};

#define PAGE_ROWS 248 /* fills a 2 KiB hash element */

struct unwind_page {
    struct unwind_row rows[PAGE_ROWS];
};

/* A mapped file as the kernel sees it, which stat() does not tell on overlayfs or btrfs. */
struct module_key {
    __u64 inode;
    __u64 number;
    __u64 size;
    __u64 modified;
};

/* An executable mapping of a file. */
struct code_mapping {
    __u64 start;
    __u64 end;
    __u64 offset;
    struct module_key key;
    __u32 module;     /* 0 if the file has no number yet */
    __u32 code_pages; /* of the whole process */
};

/* ---- Processes ---- */

/* What user space sets for one process, with COMMAND_SET. */
enum setting {
    SETTING_IGNORED,
    SETTING_EPOCH,
    SETTING_LINK_THREAD,   /* the thread that the probes are attached through */
    SETTING_LOADS_SCANNED, /* how many of process.loads user space has acted on */
    SETTING_COUNT
};

/* The number that COMMAND_SET takes for a field of process.inherited, such as python.bias. */
#define SETTING(field) (SETTING_COUNT + __builtin_offsetof(struct inherited_parts, field) / 8)
#define END_OF_SETTINGS (SETTING_COUNT + sizeof(struct inherited_parts) / 8)

/* The parts of a process's resident size, which the kernel counts in pages and in this order. */
enum rss_kind {
    RSS_FILE,
    RSS_ANONYMOUS,
    RSS_SWAPPED,
    RSS_SHARED,
    RSS_KINDS
};

struct process {
    __u32 image; /* a new one at each fork and exec */
    __u32 pid;
    __u64 salt; /* in frame cache keys; a new one when its mappings change makes old entries miss */
    __u64 loads;      /* how often the dynamic loader has changed them */
    __u64 stalled_at; /* 1 + SETTING_LOADS_SCANNED when a wait for that last ran out */
    __u64 setting[SETTING_COUNT];
    struct inherited_parts inherited; /* set through `setting`, which it must follow */
    __s64 live_bytes;
    __s64 untracked; /* blocks that did not fit in the map */
    __s64 untracked_bytes;
    __s64 process_wide_regions; /* not 0 once a region has covered every thread */
    __s64 tally[TALLY_COUNT];   /* counted only from then on */
    struct region_peaks peaks;  /* found from `tally`, which it must follow */
    __s64 thread_regions;       /* not 0 once a region has covered one thread */
    __s64 allocs_elsewhere;     /* from then on, by threads that have begun no such region */
    __s64 older_frees;          /* of blocks that are not on the ledger */
    __s64 final_rss[RSS_KINDS]; /* when it was sent SIGKILL, or began to shut down; else 0 */
    __u64 sampled_hits;         /* one in TIMED_HIT_INTERVAL of each thread's */
    struct image_parts parts;
};

enum loss {
    LOSS_ROWS,
    LOSS_BLOCKS,
    LOSS_PROCESSES,
    LOSS_THREADS,
    LOSS_EVENTS,
    LOSS_IMPOSSIBLE_SIZES,
    LOSS_CALLS,
    LOSS_DETAIL,
    LOSS_COUNT
};

/* Fixed for a run. Each program has it as a constant, so the verifier drops what is not needed. */
struct config {
    __u32 self;       /* allocprof's PID */
    __u32 max_stacks; /* there is room for as many again, shortened */
    __u8 all;
    __u8 follow;
    __u8 by_thread;
    __u8 by_size;
    __u8 frees;
    __u8 frees_may_end;
    __u8 loads_all;    /* even the programs that these settings leave unused */
    __u8 awaits_scans; /* a thread that loads code, and cannot be held, waits a moment for us */
    __u8 only_counts;  /* no peaks by row or region: what benchmarks measure their cost against */
    __u8 unused[3];
    struct config_parts parts;
};

/* What changes during a run. It is mapped into user space, where only user/probe touches it. */
struct control {
    __u32 enabled;
    __u32 hold;   /* our tracees stop when they need attention */
    __u32 pauses; /* changes whenever the probes were detached for a while */
    __u32 namespace_level;
    __u32 namespace_inode;
    __u32 forgets;          /* while not enabled, frees still take their blocks off the ledger */
    __u32 is_profiling;     /* as `enabled`, but also while the uprobes pause */
    __u32 has_left;         /* allocprof answers no bell: it is suspended, ending or dead */
    __u32 frees_have_ended; /* in spite of config.frees, the probes are those of a run without */

    /* Written by probes, so kept off the cache line above. */
    __s64 live_bytes __attribute__((aligned(64)));
    __s64 peak_bytes;
    __u64 peak_time;
    __u32 last_image;
    __u32 last_module;
    __s64 row_count;
    __s64 unread_chunks;
    __u64 losses[LOSS_COUNT];
    __s64 lost[TALLY_COUNT];
    struct peak_mark lost_mark; /* as in a row */
    struct module_key identified;
};

enum command {
    COMMAND_LOCATE,   /* fills in control.namespace_* from the caller */
    COMMAND_ADOPT,    /* (pid) -> image */
    COMMAND_FORGET,   /* (pid, image) */
    COMMAND_SET,      /* (pid, image, setting, value) */
    COMMAND_IDENTIFY, /* (an address in the caller) -> module, and control.identified */
    COMMAND_SWEEP,    /* drops the blocks of images that have ended */
};

/* ---- Rare events ---- */

enum event_kind {
    EVENT_FORK,  /* value: the parent's image */
    EVENT_VFORK, /* as above, but it runs in its parent's memory */
    EVENT_EXEC,  /* value: the image that ended, or 0 */
    EVENT_EXIT,
    EVENT_ENDING, /* struct ending_event, before either of those two */
    EVENT_LINK_THREAD_EXIT,
    EVENT_UNTRACED, /* the thread waits to be traced, so that it can be held */
    EVENT_LOADER,   /* the dynamic loader changed the mappings; value: process.loads */
    EVENT_MODULE,   /* struct module_event */
    EVENT_RING,     /* struct ring_event: the thread waits at a bell */
    EVENT_WAKE_UP,  /* only wakes the loop */
    EVENT_SOURCE,   /* for the source `origin`, which may append its own data */
};

struct event {
    __u8 kind;
    __u8 origin;
    __u8 signal;    /* if not 0, the thread is about to stop with this signal, for us */
    __u8 is_traced; /* the new image of a fork or exec */
    __u32 image;
    __u32 pid;
    __u32 tid;
    __u64 value;
    char comm[COMM_LENGTH];
};

/* What only the kernel knows of an image that has ended. */
struct ending_event {
    struct event event; /* value: the total's peak so far */
    __s64 older_frees;
    /* These are set only at an exit. */
    __u64 peak_rss;
    __s64 rss[RSS_KINDS]; /* all 0 if the kernel had let go of the memory already */
    __u32 signal;
    __u32 was_out_of_memory;
};

#define PATH_PARTS 16
#define PATH_PART_LENGTH 128

/* A stack ran through a file that user space has not met. */
struct module_event {
    struct event event; /* value: the module */
    struct module_key key;
    __u64 start;
    __u64 end;
    char path[PATH_PARTS][PATH_PART_LENGTH]; /* innermost first; for when the process is gone */
};

ASSERT_SIZE(union cookie, 8);
ASSERT_SIZE(struct row, 144);
ASSERT_SIZE(struct block_key, 16);
ASSERT_SIZE(struct block, 16);
ASSERT_SIZE(struct unwind_page_key, 8);
ASSERT_SIZE(struct chunk, 384);
ASSERT_SIZE(struct unwind_page, 1984);
ASSERT_SIZE(struct module_key, 32);
ASSERT_SIZE(struct code_mapping, 64);
ASSERT_SIZE(struct process, 336 + sizeof(struct inherited_parts) + sizeof(struct image_parts));
ASSERT_SIZE(struct config, 20 + sizeof(struct config_parts));
ASSERT_SIZE(struct control, 320);
ASSERT_SIZE(struct event, 40);
ASSERT_SIZE(struct ending_event, 96);
ASSERT_SIZE(struct module_event, 2136);
