/*
 * The CPU time of each process, to the microsecond. The kernel's own figure for a thread that is
 * running may be a whole tick old, which is longer than a burst.
 */
#include "budget/slices.h"
#include "core/probe.h"

/* A gap that is this many times the usual had an interrupt in it. */
#define OUTLIER_FACTOR 4
#define JUST_PREEMPTED_NS 200000

/* A few instructions after another probe, so the time since that one is all trap. */
PROBE(time_trap)
{
    const struct burst_control *burst = get_burst_control();
    struct thread *t = hit->thread;
    __u64 gap = hit->started - t->parts.last_metered.ended;
    union timing_cookie site = (union timing_cookie)hit->site;
    bool stepped = site.site_is_stepped;

    if (!burst || t->parts.last_metered.pc + site.distance != REGS_PC(hit->regs) ||
        gap > OUTLIER_FACTOR * (stepped ? burst->trap_ns[1] : burst->trap_ns[0]))
        return;
    struct cpu_usage *usage = usage_of(t->image, true);

    if (!usage)
        return;
    __sync_fetch_and_add(stepped ? &usage->timed_traps[1] : &usage->timed_traps[0], 1);
    __sync_fetch_and_add(stepped ? &usage->trap_time_ns[1] : &usage->trap_time_ns[0], gap);
}

/* `state` is that of the thread before. A wait for a lock, as while we attach, ends no period. */
static __always_inline void begin_slice(struct task_struct *task, __u32 state)
{
    struct control *c = get_control();
    enum slice_end end = state & TASK_INTERRUPTIBLE ? SLEEPS
                         : state & TASK_DEAD        ? EXITS
                                                    : IS_HELD_UP;
    struct slice *slice = c ? charge_slice(c, bpf_get_smp_processor_id(), end) : NULL;

    if (!slice)
        return;
    __u32 pid = BPF_CORE_READ(task, mm) ? process_id(c, task) : 0;

    slice->preempted = state ? (struct runner){} : slice->runner;
    slice->runner = (struct runner){(__u64)task, pid};
    if (pid && bpf_map_lookup_elem(&processes, &pid))
        slice->io_calls = io_calls_of((__u64)task);
}

SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *context)
{
    bool preempted = context->args[0];

    /* One that is preempted on its way to sleep may not run again before its timer ends. */
    begin_slice((void *)context->args[2],
                context->args[3] & (preempted ? TASK_INTERRUPTIBLE : ~0U));
    return 0;
}

/* Run once on each CPU, for a thread that has it already. */
SEC("raw_tp")
int first_slice(struct bpf_raw_tracepoint_args *context)
{
    begin_slice((void *)bpf_get_current_task(), 0);
    return 0;
}

static long charge_cpu(__u32 cpu, void *unused)
{
    struct control *c = get_control();

    return !c || !charge_slice(c, cpu, RUNS_ON);
}

/* Brings the meters up to date, then sets control.enabled. Arguments: CPUs, enabled. */
SEC("raw_tp")
int charge_slices(struct bpf_raw_tracepoint_args *context)
{
    struct control *c = get_control();

    bpf_loop(context->args[0], charge_cpu, NULL, 0);
    if (c)
        c->enabled = context->args[1];
    return 0;
}

static long find_on_cpu(__u32 cpu, __u32 *found)
{
    struct slice *slice = bpf_map_lookup_elem(&slices, &cpu);

    if (!slice)
        return 1;
    /* We may have taken the CPU from a target to come and look. */
    bool is_ours = cpu == bpf_get_smp_processor_id();
    const struct runner *runner = is_ours ? &slice->preempted : &slice->runner;
    __u32 pid = runner->pid;
    struct process *p = pid ? bpf_map_lookup_elem(&processes, &pid) : NULL;

    if (!p || (is_ours && bpf_ktime_get_ns() - slice->since > JUST_PREEMPTED_NS))
        return 0;
    struct cpu_usage *usage = found[1] < LOOKS ? usage_of(p->image, true) : NULL;

    if (usage) {
        usage->found_task = runner->task;
        usage->found_running[found[1] & 1]++;
    }
    found[0]++;
    return 0;
}

/* Returns how many threads of targets are running. Arguments: CPUs, enum look. */
SEC("raw_tp")
int find_running(struct bpf_raw_tracepoint_args *context)
{
    __u32 found[2] = {0, context->args[1]};

    bpf_loop(context->args[0], find_on_cpu, found, 0);
    return found[0];
}
