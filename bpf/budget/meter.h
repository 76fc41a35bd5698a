/* Each process's CPU time and probe cost, for keeping to an overhead budget. */
#pragma once

#include "budget/maps.h"
#include "core/events.h"
#include "core/hit.h"

static __always_inline __u32 generation_of(union cookie site)
{
    const struct burst_control *burst = get_burst_control();

    return burst ? burst->generation[site.flags / SITE_HOT & 1] : 0;
}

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
    struct event event = {.kind = EVENT_WAKE_UP};

    send_event(c, &event, sizeof(event));
}

/* `elapsed` is 0 if the handler was not timed. */
__noinline int meter_hit(__u32 image, __u32 enabled, __u32 flags, __u64 elapsed, __u64 pc)
{
    /* Before Linux 6.8, a global function is verified even if nothing calls it. */
    if (!IS_METERED)
        return 0;
    struct cpu_usage *usage = usage_of(image, enabled);
    struct burst_control *burst = get_burst_control();
    struct control *c = get_control();
    bool stepped = flags & SITE_STEPPED;

    if (!c || !burst)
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
    __s64 cost = elapsed + (stepped ? burst->trap_ns[1] : burst->trap_ns[0]);
    __s64 before = __sync_fetch_and_add(&burst->allowance_ns, -cost);

    if (!(flags & SITE_HOT))
        burst->site_ns[COLD_SITES][pc % SITE_SLOTS] += cost;
    else if (enabled)
        burst->site_ns[HOT_SITES][pc % SITE_SLOTS] += cost;
    else
        burst->switching_ns += cost;
    if (before > 0 && before <= cost)
        announce_spent_allowance(c);
    return 0;
}
