/* What each thread is doing to its memory, and whether it is a target's. */
#pragma once

#include "arch_memory.h"
#include "core/probe.h"
#include "pages/abi.h"

#define TMPFS_MAGIC 0x01021994

#define PROT_WRITE 2
#define PROT_EXEC 4
#define MAP_SHARED 1
#define MAP_FIXED 0x10
#define MAP_ANONYMOUS 0x20
#define MAP_NORESERVE 0x4000
#define MAP_POPULATE 0x8000

#define TOUCH_SLOTS (1 << 13)

/* Neighbouring pages that one row took, with no other page between. */
struct sweep {
    __u64 row;
    __u64 first, end;
    __u32 faults, is_large;
};

/* Where the next page that a thread takes will go. It fills two cache lines. */
struct touch {
    __s64 thread;
    __u64 address; /* of its last fault, or 0 once that has taken its page */
    __u64 error;
    __u64 pc, call;  /* its registers then: with others, that fault is over */
    __u64 next, end; /* the part of its last mmap() that the kernel has yet to fill */
    __u64 chosen;    /* the address that the kernel last found for a mapping of its */
    __u64 released, released_until; /* a hash of the last range, and how long that is enough */
    __u64 replaced;                 /* a hash of the mremap() whose destination it has released */
    struct sweep sweep;
    __u64 padding;
};

/* By the low bits of a thread's id. Noting every fault is cheaper than asking whose it is. */
ARRAY_MAP(touches, struct touch, TOUCH_SLOTS);

static __always_inline struct pt_regs *registers_of(struct task_struct *task)
{
    return (struct pt_regs *)bpf_task_pt_regs(task);
}

static __always_inline __u64 pages_up_to(__u64 address)
{
    return (address + (1 << PAGE_BITS) - 1) >> PAGE_BITS;
}

static __always_inline struct touch *touch_slot(const struct task_struct *task)
{
    __u32 slot = (__u32)task->pid % TOUCH_SLOTS;

    return bpf_map_lookup_elem(&touches, &slot);
}

static __always_inline struct touch *claim_touch(const struct task_struct *task)
{
    struct touch *touch = touch_slot(task);

    if (touch && touch->thread != task->pid)
        *touch = (struct touch){.thread = task->pid};
    return touch;
}

/* False in a bystander. Leaves hit->thread unset. */
static __always_inline bool find_process(struct hit *hit, struct task_struct *task)
{
    struct control *c = hit->control = get_control();

    if (!c || !c->is_profiling)
        return false;
    __u32 pid = c->namespace_level ? process_id(c, task) : task->tgid;

    hit->process = bpf_map_lookup_elem(&processes, &pid);
    hit->regs = registers_of(task);
    return hit->process && RUNS_NATIVE_CODE(hit->regs);
}

/* Also false in a process that is left out, or whose runtime is shutting down. */
static __always_inline bool find_target(struct hit *hit, struct task_struct *task)
{
    return find_process(hit, task) && !hit->process->setting[SETTING_IGNORED];
}
