/* Telling user space of rare events. */
#pragma once

#include "core/maps.h"

#define SIGCHLD 17
#define SIGURG 23
#define SIGWINCH 28

/* `data` starts with a struct event. */
static __always_inline bool send_event(struct control *c, void *data, __u64 size)
{
    if (bpf_ringbuf_output(&events, data, size, 0) == 0)
        return true;
    count_loss(c, LOSS_EVENTS);
    return false;
}

static __always_inline void describe_thread(struct event *event, struct thread *t,
                                            enum event_kind kind)
{
    *event = (struct event){.kind = kind, .image = t->image, .pid = t->pid, .tid = t->tid};
    bpf_get_current_comm(event->comm, sizeof(event->comm));
}

static __always_inline bool is_inert(struct task_struct *task, int signal)
{
    return !(task->blocked.sig[0] >> (signal - 1) & 1) &&
           !BPF_CORE_READ(task, sighand, action[signal - 1].sa.sa_handler);
}

#define MAX_WAIT_STEPS (1 << 23)
#define CLOCK_READS_PER_OFFER 200
#define TRACER_WAIT_NS 5000000000

/*
 * No helper sleeps, so a wait spins. Looking up a page offers the CPU even without preemption. That
 * locks the mappings, which holds up every attach to a file of this process, so it is done seldom.
 */
static __always_inline void offer_cpu(struct task_struct *task)
{
    __u8 byte;

#pragma nounroll
    for (int i = 0; i < CLOCK_READS_PER_OFFER; i++)
        bpf_ktime_get_ns();
    bpf_copy_from_user_task(&byte, 1, (void *)task->mm->start_stack, task, 0);
}

static long wait_for_tracer(__u64 step, __u64 *deadline)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct control *c = get_control();

    offer_cpu(task);
    return task->ptrace || !c || !c->hold || bpf_ktime_get_ns() > *deadline;
}

/* A command's threads are traced only once they need holding. `event` describes the thread. */
__noinline int get_traced(struct event *event)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 deadline = bpf_ktime_get_ns() + TRACER_WAIT_NS;
    struct control *c = get_control();

    if (!event || !c || !c->hold || task->ptrace)
        return 0;
    __u8 kind = event->kind;

    event->kind = EVENT_UNTRACED;
    if (send_event(c, event, sizeof(*event)))
        bpf_loop(MAX_WAIT_STEPS, wait_for_tracer, &deadline, 0);
    event->kind = kind;
    return 0;
}

/*
 * Sends an event and, if the thread is our command's, stops it until user space has acted on it.
 * The stop is a signal that the thread ignores, so nothing happens to it if we die first.
 */
static __always_inline void send_event_and_hold(struct control *c, struct event *event, __u64 size)
{
    struct task_struct *task = bpf_get_current_task_btf();

#ifndef CANNOT_SLEEP
    get_traced(event);
#endif
    if (c->hold && task->ptrace)
        event->signal = is_inert(task, SIGURG)     ? SIGURG
                        : is_inert(task, SIGWINCH) ? SIGWINCH
                        : is_inert(task, SIGCHLD)  ? SIGCHLD
                                                   : 0;
    if (send_event(c, event, size) && event->signal)
        bpf_send_signal_thread(event->signal);
}
