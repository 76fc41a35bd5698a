/* What each process spends, for keeping to an overhead budget. */
#pragma once

#include "events.h"

static __always_inline struct spending *spending_of(__u32 image, bool enabled)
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

static __always_inline void note_break(const struct control *c, __u32 image)
{
    struct spending *spending = c->metered && c->enabled ? spending_of(image, true) : NULL;

    if (spending)
        spending->breaks++;
}

/* Who has a CPU. */
struct turn {
    __u64 since;
    __u32 pid;
    __u8 padding[52]; /* a cache line for each CPU */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct turn);
} turns SEC(".maps");

/* The exchange gives each moment to one caller, though another CPU may be settling it too. */
static __always_inline struct turn *settle_turn(struct control *c, __u32 cpu, bool is_break)
{
    struct turn *turn = bpf_map_lookup_elem(&turns, &cpu);

    if (!turn)
        return NULL;
    __u32 pid = *(volatile __u32 *)&turn->pid;
    __u64 now = bpf_ktime_get_ns();
    __s64 elapsed = now - __sync_lock_test_and_set(&turn->since, now);
    struct process *p = pid ? bpf_map_lookup_elem(&processes, &pid) : NULL;
    struct spending *spending = p && elapsed > 0 ? spending_of(p->image, c->enabled) : NULL;

    if (spending)
        __sync_fetch_and_add(&spending->cpu_ns, elapsed);
    if (p && is_break)
        note_break(c, p->image);
    return turn;
}

/* False also if that is not known. */
static __always_inline bool kept_cpu_since(const struct control *c, __u64 time)
{
    __u32 cpu = bpf_get_smp_processor_id();
    const struct turn *turn = bpf_map_lookup_elem(&turns, &cpu);

    return c->metered && turn && turn->since < time;
}

/* `elapsed` is 0 if the handler was not timed. */
__noinline int meter_hit(__u32 image, __u32 enabled, __u32 flags, __u64 elapsed, __u64 pc)
{
    struct spending *spending = spending_of(image, enabled);
    struct control *c = get_control();
    bool stepped = flags & SITE_STEPPED;

    if (!c)
        return 0;
    if (spending) {
        __sync_fetch_and_add(&spending->cost.hits, 1);
        if (stepped)
            __sync_fetch_and_add(&spending->cost.stepped_hits, 1);
        if (elapsed) {
            __sync_fetch_and_add(&spending->cost.timed_hits, 1);
            __sync_fetch_and_add(&spending->cost.timed_ns, elapsed);
        }
    }
    __s64 cost = elapsed + (stepped ? c->trap_ns[1] : c->trap_ns[0]);
    __s64 before = __sync_fetch_and_add(&c->fuse_ns, -cost);

    if (!(flags & SITE_HOT))
        c->cold_ns[pc % SITE_SLOTS] += cost;
    else if (!enabled)
        c->switching_ns += cost;
    if (before > 0 && before <= cost) {
        struct event event = {.kind = EVENT_FUSE};

        send_event(c, &event, sizeof(event));
    }
    return 0;
}
