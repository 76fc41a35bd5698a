/* Charging the time on a CPU to the process that had it. */
#pragma once

#include "budget/meter.h"

#define REGULAR_FACTOR 4 /* a period is regular if it differs by less than one part in so many */
#define TOUCHED_PERIOD (-(1LL << 62))
#define LEAST_CALL_NS 50

/* What the thread does after a slice. Only a sleep ends its process's busy period. */
enum slice_end {
    RUNS_ON,
    IS_HELD_UP,
    SLEEPS,
    EXITS,
};

static __always_inline __u64 io_calls_of(__u64 address)
{
    struct task_struct *task = (struct task_struct *)address;

    if (!bpf_core_field_exists(task->ioac.syscr))
        return 0;
    return BPF_CORE_READ(task, ioac.syscr) + BPF_CORE_READ(task, ioac.syscw);
}

/* False also if that is not known. */
static __always_inline bool kept_cpu_since(__u64 time)
{
    __u32 cpu = bpf_get_smp_processor_id();
    const struct slice *slice = bpf_map_lookup_elem(&slices, &cpu);

    return slice && slice->since < time;
}

static __always_inline void end_period(struct busy_period *period, struct cpu_usage *usage)
{
    __s64 length = period->ns, change = length - period->last_ns;

    period->ns = 0;
    if (length < 0)
        return;
    period->last_ns = length;
    usage->period_ns += length;
    if (REGULAR_FACTOR * change > length || REGULAR_FACTOR * change < -length)
        return;
    usage->regular_ns += length;
    usage->regular_count++;
}

/* Adds the slice so far to its process. The exchanges keep two CPUs from both adding it. */
static __always_inline struct slice *charge_slice(struct control *c, __u32 cpu, enum slice_end end)
{
    struct slice *slice = bpf_map_lookup_elem(&slices, &cpu);
    struct burst_control *burst = get_burst_control();

    if (!slice || !burst)
        return NULL;
    __u32 pid = *(volatile __u64 *)&slice->runner.pid, enabled = c->enabled;
    __u64 now = bpf_ktime_get_ns(), task = slice->runner.task;
    __s64 elapsed = now - __sync_lock_test_and_set(&slice->since, now);
    struct process *p = pid ? bpf_map_lookup_elem(&processes, &pid) : NULL;
    struct cpu_usage *usage = p && elapsed > 0 ? usage_of(p->image, enabled) : NULL;

    if (!p || !usage)
        return slice;
    struct busy_period *period = &p->parts.busy_period;
    __u64 io_calls = io_calls_of(task);

    io_calls -= __sync_lock_test_and_set(&slice->io_calls, io_calls);
    /* It is nonsense if that CPU has switched threads meanwhile. */
    if (io_calls < (__u64)elapsed / LEAST_CALL_NS)
        add_ticks(usage, task, io_calls);
    __sync_fetch_and_add(&usage->cpu_ns, elapsed);
    period->ns = enabled ? TOUCHED_PERIOD : period->ns + elapsed;
    if (enabled)
        __sync_fetch_and_add(&burst->cpu_ns, elapsed);
    period->is_held_up = end == IS_HELD_UP;
    if (end != SLEEPS)
        return slice;
    end_period(period, usage);
    if (enabled && burst->whole_period_ns && burst->cpu_ns >= burst->whole_period_ns) {
        c->enabled = burst->allowance_ns = burst->whole_period_ns = 0;
        announce_spent_allowance(c);
    }
    return slice;
}
