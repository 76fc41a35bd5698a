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

/*
 * Sends an event and, if the thread is our tracee, stops it until user space has acted on it.
 * The stop is a signal that the thread ignores, so nothing happens to it if we die first.
 */
static __always_inline void send_event_and_hold(struct control *c, struct event *event, __u64 size)
{
    struct task_struct *task = bpf_get_current_task_btf();

    if (c->hold && task->ptrace)
        event->signal = is_inert(task, SIGURG)     ? SIGURG
                        : is_inert(task, SIGWINCH) ? SIGWINCH
                        : is_inert(task, SIGCHLD)  ? SIGCHLD
                                                   : 0;
    if (send_event(c, event, size) && event->signal)
        bpf_send_signal_thread(event->signal);
}
