/* Each process's CPU time and probe cost, for keeping to an overhead budget. */
#pragma once

#include "core/events.h"

static __always_inline struct cpu_usage *usage_of(__u32 image, bool enabled)
{
    struct meter *meter = bpf_map_lookup_elem(&meters, &image);

    if (!meter) {
        struct meter blank = {};

        bpf_map_update_elem(&meters, &image, &blank, BPF_NOEXIST);
        meter = bpf_map_lookup_elem(&meters, &image);
    }
    if (!meter)
        return NULL;
    return enabled ? &meter->while_enabled[1] : &meter->while_enabled[0];
}

static __always_inline void note_idle(const struct control *c, __u32 image)
{
    struct cpu_usage *usage = config.metered && c->enabled ? usage_of(image, true) : NULL;

    if (usage)
        usage->idle_count++;
}

/* The time slice that a CPU is in: which process runs, and since when. */
struct slice {
    __u64 since;
    __u32 pid;
    __u8 padding[52]; /* a cache line for each CPU */
};

ARRAY_MAP(slices, struct slice, 1);

/* Adds the slice so far to its process. The exchange keeps two CPUs from both adding it. */
static __always_inline struct slice *charge_slice(struct control *c, __u32 cpu, bool goes_idle)
{
    struct slice *slice = bpf_map_lookup_elem(&slices, &cpu);

    if (!slice)
        return NULL;
    __u32 pid = *(volatile __u32 *)&slice->pid;
    __u64 now = bpf_ktime_get_ns();
    __s64 elapsed = now - __sync_lock_test_and_set(&slice->since, now);
    struct process *p = pid ? bpf_map_lookup_elem(&processes, &pid) : NULL;
    struct cpu_usage *usage = p && elapsed > 0 ? usage_of(p->image, c->enabled) : NULL;

    if (usage)
        __sync_fetch_and_add(&usage->cpu_ns, elapsed);
    if (p && goes_idle)
        note_idle(c, p->image);
    return slice;
}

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
        c->cold_ns[pc % SITE_SLOTS] += cost;
    else if (!enabled)
        c->switching_ns += cost;
    if (before > 0 && before <= cost) {
        struct event event = {.kind = EVENT_ALLOWANCE_SPENT};

        send_event(c, &event, sizeof(event));
    }
    return 0;
}
