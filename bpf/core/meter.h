/* Each process's CPU time and probe cost, for keeping to an overhead budget. */
#pragma once

#include "core/events.h"

static __always_inline struct cpu_usage *usage_of(__u32 image, bool enabled)
{
    struct meter *meter = bpf_map_lookup_elem(&meters, &image);

    if (!meter) {
        static const struct meter blank; /* too large for the stack */

        bpf_map_update_elem(&meters, &image, &blank, BPF_NOEXIST);
        meter = bpf_map_lookup_elem(&meters, &image);
    }
    if (!meter)
        return NULL;
    return enabled ? &meter->while_enabled[1] : &meter->while_enabled[0];
}

static __always_inline void add_ticks(struct cpu_usage *usage, __u64 task, __u64 count)
{
    __sync_fetch_and_add(&usage->ticks, count);
    if (task != usage->found_task)
        __sync_fetch_and_add(&usage->other_ticks, count);
}

static __always_inline void announce_spent_allowance(struct control *c)
{
    struct event event = {.kind = EVENT_ALLOWANCE_SPENT};

    send_event(c, &event, sizeof(event));
}

struct runner {
    __u64 task;
    __u64 pid;
};

/* The time slice that a CPU is in: who runs, and since when. It fills a cache line. */
struct slice {
    __u64 since;
    __u64 io_calls; /* the thread's count then */
    struct runner runner;
    struct runner preempted; /* by this one; or zeros */
    __u64 padding[2];
};

ARRAY_MAP(slices, struct slice, 1);

/* False also if that is not known. */
static __always_inline bool kept_cpu_since(__u64 time)
{
    __u32 cpu = bpf_get_smp_processor_id();
    const struct slice *slice = bpf_map_lookup_elem(&slices, &cpu);

    return config.metered && slice && slice->since < time;
}

/* `elapsed` is 0 if the handler was not timed. */
__noinline int meter_hit(__u32 image, __u32 enabled, __u32 flags, __u64 elapsed, __u64 pc)
{
    struct cpu_usage *usage = usage_of(image, enabled);
    struct control *c = get_control();
    bool stepped = flags & SITE_STEPPED;

    if (!c)
        return 0;
    if (usage) {
        __sync_fetch_and_add(&usage->cost.hits, 1);
        if (!(flags & SITE_HOT))
            add_ticks(usage, bpf_get_current_task(), 1);
        if (stepped)
            __sync_fetch_and_add(&usage->cost.stepped_hits, 1);
        if (elapsed) {
            __sync_fetch_and_add(&usage->cost.timed_hits, 1);
            __sync_fetch_and_add(&usage->cost.timed_ns, elapsed);
        }
    }
    __s64 cost = elapsed + (stepped ? c->trap_ns[1] : c->trap_ns[0]);
    __s64 before = __sync_fetch_and_add(&c->allowance_ns, -cost);

    if (!(flags & SITE_HOT))
        c->site_ns[COLD_SITES][pc % SITE_SLOTS] += cost;
    else if (enabled)
        c->site_ns[HOT_SITES][pc % SITE_SLOTS] += cost;
    else
        c->switching_ns += cost;
    if (before > 0 && before <= cost)
        announce_spent_allowance(c);
    return 0;
}
