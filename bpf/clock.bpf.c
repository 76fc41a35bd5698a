/*
 * The CPU time of each process, to the microsecond. The kernel's own figure for a thread that is
 * running may be a whole tick old, which is longer than a burst.
 */
#include "probe.h"

/* A gap that is this many times the usual had an interrupt in it. */
#define ECHO_OUTLIER 4

/*
 * A few instructions after another probe, so the time since that one is all trap. cookie.extra
 * is the signed distance from it, and cookie.op says whether it is single-stepped.
 */
PROBE(time_echo)
{
    struct thread *t = hit->thread;
    __u64 gap = hit->started - t->metered.ended;
    bool stepped = hit->site.op;

    if (t->metered.pc + (__s16)hit->site.extra != REGS_PC(hit->regs) ||
        gap > ECHO_OUTLIER * (stepped ? hit->control->trap_ns[1] : hit->control->trap_ns[0]))
        return;
    struct spending *spending = spending_of(t->image, true);

    if (!spending)
        return;
    __sync_fetch_and_add(stepped ? &spending->echoes[1] : &spending->echoes[0], 1);
    __sync_fetch_and_add(stepped ? &spending->echo_ns[1] : &spending->echo_ns[0], gap);
}

static __always_inline void begin_turn(struct task_struct *task, bool after_break)
{
    struct control *c = get_control();
    struct turn *turn = c ? settle_turn(c, bpf_get_smp_processor_id(), after_break) : NULL;

    if (turn)
        turn->pid = BPF_CORE_READ(task, mm) ? process_id(c, task) : 0;
}

SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *context)
{
    bool preempted = context->args[0], sleeps = (__u32)context->args[3];

    begin_turn((void *)context->args[2], sleeps && !preempted);
    return 0;
}

/* Run once on each CPU, for a thread that has it already. */
SEC("raw_tp")
int first_turn(struct bpf_raw_tracepoint_args *context)
{
    begin_turn((void *)bpf_get_current_task(), false);
    return 0;
}

static long settle_cpu(__u32 cpu, void *unused)
{
    struct control *c = get_control();

    return !c || !settle_turn(c, cpu, false);
}

/* Brings the meters up to date, then sets control.enabled. Arguments: CPUs, enabled. */
SEC("raw_tp")
int settle_turns(struct bpf_raw_tracepoint_args *context)
{
    struct control *c = get_control();

    bpf_loop(context->args[0], settle_cpu, NULL, 0);
    if (c)
        c->enabled = context->args[1];
    return 0;
}
