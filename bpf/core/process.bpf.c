/* The life of processes: which ones are profiled, and when an image begins and ends. */
#include "core/modules.h"
#include "core/probe.h"

#define SCAN_WAIT_NS 250000000
#define SIGKILL 9
#define SIGNAL_DELIVERED 0

static const struct process blank; /* too large for the BPF stack */

static __always_inline struct process *begin_image(struct control *c, __u32 pid)
{
    struct process *p = NULL;

    if (bpf_map_update_elem(&processes, &pid, &blank, BPF_ANY) == 0)
        p = bpf_map_lookup_elem(&processes, &pid);
    if (!p) {
        count_loss(c, LOSS_PROCESSES);
        return NULL;
    }
    p->pid = pid;
    p->salt = new_salt();
    p->image = __sync_fetch_and_add(&c->last_image, 1) + 1;
    return p;
}

static __always_inline void describe_exit(struct ending_event *ending, struct task_struct *task)
{
    struct signal_struct *signal = BPF_CORE_READ(task, signal);

    ending->peak_rss = BPF_CORE_READ(signal, maxrss);
    ending->signal = BPF_CORE_READ(signal, group_exit_code) & 0x7f;
    ending->was_out_of_memory = BPF_CORE_READ(signal, oom_mm) != NULL;
    if (!ending->rss[RSS_ANONYMOUS])
        read_rss(task, ending->rss);
}

/* Two threads that exit at once may both come here; one gets the image, the other 0. */
static __always_inline __u32 end_image(struct control *c, struct process *p,
                                       struct task_struct *exiting)
{
    struct ending_event ending = {{.kind = EVENT_ENDING, .image = p->image},
                                  .older_frees = p->older_frees};
    __u32 image = p->image, pid = p->pid;
    __s64 live_bytes = p->live_bytes;

    if (exiting)
        __builtin_memcpy(ending.rss, p->final_rss, sizeof(ending.rss));
    hook_image_ends(c);
    if (bpf_map_delete_elem(&processes, &pid))
        return 0;
    __sync_fetch_and_add(&c->live_bytes, -live_bytes);
    ending.event.value = c->peak_bytes;
    if (exiting)
        describe_exit(&ending, exiting);
    send_event(c, &ending, sizeof(ending));
    return image;
}

static __always_inline void announce(struct control *c, enum event_kind kind, __u32 pid,
                                     __u32 image, __u64 value, struct task_struct *subject)
{
    struct event event = {.kind = kind, .image = image, .pid = pid, .tid = pid, .value = value};
    struct task_struct *task = bpf_get_current_task_btf();

    event.is_traced = subject && BPF_CORE_READ(subject, ptrace);
    BPF_CORE_READ_STR_INTO(&event.comm, task, group_leader, comm);
    send_event(c, &event, sizeof(event));
}

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *parent_task = (void *)context->args[0], *task = (void *)context->args[1];
    struct control *c = get_control();

    if (!c || !config.follow || BPF_CORE_READ(task, tgid) == BPF_CORE_READ(parent_task, tgid) ||
        !BPF_CORE_READ(task, mm))
        return 0;
    __u32 parent_pid = process_id(c, parent_task), pid = process_id(c, task);
    struct process *parent = bpf_map_lookup_elem(&processes, &parent_pid), *p;

    if (!pid || parent_pid == config.self || (!parent && !config.all) || !(p = begin_image(c, pid)))
        return 0;
    if (parent) {
        p->salt = parent->salt;
        p->setting[SETTING_IGNORED] = parent->setting[SETTING_IGNORED];
        bpf_probe_read_kernel(&p->inherited, sizeof(p->inherited), &parent->inherited);
    }
    bool borrows_memory = BPF_CORE_READ(task, mm) == BPF_CORE_READ(parent_task, mm);

    announce(c, borrows_memory ? EVENT_VFORK : EVENT_FORK, pid, p->image,
             parent ? parent->image : 0, task);
    return 0;
}

SEC("raw_tp/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *context)
{
    struct control *c = get_control();

    if (!c)
        return 0;
    __u32 pid = process_id(c, (void *)bpf_get_current_task()), old_image = 0;
    struct process *p = bpf_map_lookup_elem(&processes, &pid);
    __u64 epoch = 0, link_thread = 0;

    if (p) {
        /* Probes belong to the task, and so outlive the image. */
        epoch = p->setting[SETTING_EPOCH];
        link_thread = p->setting[SETTING_LINK_THREAD];
        old_image = end_image(c, p, NULL);
    } else if (!pid || !config.all) {
        return 0;
    }
    p = begin_image(c, pid);
    if (p) {
        p->setting[SETTING_EPOCH] = epoch;
        p->setting[SETTING_LINK_THREAD] = link_thread;
        announce(c, EVENT_EXEC, pid, p->image, old_image, (void *)bpf_get_current_task());
    }
    return 0;
}

SEC("raw_tp/sched_process_exit")
int on_exit(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    struct control *c = get_control();

    if (!c)
        return 0;
    __u32 pid = process_id(c, task), image;
    struct process *p = bpf_map_lookup_elem(&processes, &pid);

    /* Our probes outlast us by a moment, in which no thread should wait for us. */
    if (pid == config.self && thread_id(c, task) == pid) {
        c->hold = false;
        c->has_left = true;
    }
    if (!p)
        return 0;
    if (BPF_CORE_READ(task, signal, live.counter) == 0) {
        if ((image = end_image(c, p, task)))
            announce(c, EVENT_EXIT, pid, image, 0, NULL);
    } else if (thread_id(c, task) == p->setting[SETTING_LINK_THREAD] &&
               !(BPF_CORE_READ(task, signal, flags) & SIGNAL_GROUP_EXIT)) {
        announce(c, EVENT_LINK_THREAD_EXIT, pid, p->image, p->setting[SETTING_LINK_THREAD], NULL);
    }
    return 0;
}

/* By the time that it exits, the kernel may have taken the memory of a process that it killed. */
SEC("raw_tp/signal_generate")
int on_signal(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *task = (void *)context->args[2];
    struct control *c = get_control();

    if (!c || (__u32)context->args[0] != SIGKILL || (__u32)context->args[4] != SIGNAL_DELIVERED)
        return 0;
    __u32 pid = process_id(c, task);
    struct process *p = bpf_map_lookup_elem(&processes, &pid);

    if (p && !p->final_rss[RSS_ANONYMOUS])
        read_rss(task, p->final_rss);
    return 0;
}

struct scan_wait {
    __u64 deadline;
    __u32 pid;
};

static long wait_for_scan(__u64 step, struct scan_wait *wait)
{
    __u32 pid = wait->pid;
    struct process *p = bpf_map_lookup_elem(&processes, &pid);

    offer_cpu(bpf_get_current_task_btf());
    return !p || p->setting[SETTING_LOADS_SCANNED] == p->loads ||
           bpf_ktime_get_ns() > wait->deadline;
}

/* Where the dynamic loader tells debuggers of a change, which it does before and after each. */
SEC("uprobe.s")
int on_loader(struct pt_regs *regs)
{
    struct event event;
    struct hit hit;

    if (!hit_begin_as(&hit, regs, true))
        return 0;
    struct scan_wait wait = {bpf_ktime_get_ns() + SCAN_WAIT_NS, hit.thread->pid};
    __u64 *scanned = &hit.process->setting[SETTING_LOADS_SCANNED];

    hit.process->salt = new_salt();
    describe_thread(&event, hit.thread, EVENT_LOADER);
    event.value = ++hit.process->loads;
    send_event_and_hold(hit.control, &event, sizeof(event));
    /* A profiler that is stopped costs the target one wait, not one each time. */
    if (!config.awaits_scans || hit.process->stalled_at == *scanned + 1)
        return 0;
    bpf_loop(MAX_WAIT_STEPS, wait_for_scan, &wait, 0);
    if (*scanned != hit.process->loads)
        hit.process->stalled_at = *scanned + 1;
    return 0;
}

/* Before a fork or exec, whose new image is held only if this thread is traced. */
SEC("uprobe.s")
int on_spawn(struct pt_regs *regs)
{
    struct event event;
    struct hit hit;

    if (hit_begin_as(&hit, regs, true)) {
        describe_thread(&event, hit.thread, EVENT_UNTRACED);
        get_traced(&event);
    }
    return 0;
}

/* Run by user space on one thread. /proc would not tell which layer of an overlay is mapped. */
SEC("iter/task_vma")
int list_code(struct bpf_iter__task_vma *context)
{
    struct vm_area_struct *vma = context->vma;
    struct task_struct *task = context->task;
    struct mapping mapping;

    if (!task || !vma || !(vma->vm_flags & VM_EXEC) || !vma->vm_file)
        return 0;
    copy_mapping(task, vma, &mapping);

    __u32 *module = bpf_map_lookup_elem(&modules, &mapping.key);
    struct code_mapping code = {mapping.start, mapping.end,          mapping.offset,
                                mapping.key,   module ? *module : 0, task->mm->exec_vm};

    bpf_seq_write(context->meta->seq, &code, sizeof(code));
    return 0;
}

/* For timing a bare trap, and for sweepers. */
SEC("uprobe.s")
int do_nothing(struct pt_regs *regs)
{
    return 0;
}

static __always_inline void locate(struct control *c)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *upid = pid_at_level(pid, BPF_CORE_READ(pid, level));

    c->namespace_level = BPF_CORE_READ(pid, level);
    c->namespace_inode = BPF_CORE_READ(upid, ns, ns.inum);
}

static __always_inline __u32 identify(struct control *c, __u64 address)
{
    struct mapping mapping = {};
    bool is_new;

    if (read_mapping(address, copy_mapping, &mapping) < 0 || !mapping.file)
        return 0;
    c->identified = mapping.key;
    return module_number(c, &mapping.key, &is_new);
}

static long drop_if_ended(void *map, struct block_key *key, struct block *block, void *context)
{
    __u32 pid = key->pid;
    struct process *p = bpf_map_lookup_elem(&processes, &pid);

    if (!p || p->image != key->image)
        bpf_map_delete_elem(map, key);
    return 0;
}

/* Run by user space, for what it cannot do by itself without racing the probes. */
SEC("raw_tp")
int run_command(struct bpf_raw_tracepoint_args *context)
{
    __u64 command = context->args[0], argument = context->args[1], image = context->args[2];
    __u64 setting = context->args[3], value = context->args[4];
    struct control *c = get_control();
    __u32 pid = argument;
    struct process *p = bpf_map_lookup_elem(&processes, &pid);

    if (!c)
        return 0;
    switch (command) {
    case COMMAND_LOCATE:
        locate(c);
        return 0;
    case COMMAND_ADOPT:
        if (!p)
            p = begin_image(c, pid);
        return p ? p->image : 0;
    case COMMAND_FORGET:
        return p && p->image == image ? end_image(c, p, NULL) : 0;
    case COMMAND_SET:
        barrier_var(setting);
        if (p && p->image == image && setting < END_OF_SETTINGS)
            ((__u64 *)((char *)p + __builtin_offsetof(struct process, setting)))[setting] = value;
        return 0;
    case COMMAND_IDENTIFY:
        return identify(c, argument);
    case COMMAND_SWEEP:
        bpf_for_each_map_elem(&blocks, drop_if_ended, NULL, 0);
        bpf_for_each_map_elem(&more_blocks, drop_if_ended, NULL, 0);
        return 0;
    default:
        return 0;
    }
}
