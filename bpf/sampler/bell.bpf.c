/* The way into a process: a thread that allocates rings, and waits outside any system call. */
#include "arch.h"
#include "core/probe.h"
#include "sampler/bell_abi.h"

#define ANSWER_WAIT_NS 1000000000
#define MAX_WAITING 4 /* threads of running processes: any more would starve allocprof */
#define JOBCTL_TRAP_STOP (1 << 19)
#define SECCOMP_MODE_STRICT 1
#define MAX_FILTERS 4096
#define MAX_FILTER_LENGTH 4096

/* The images whose next thread is to ring. The thread that deletes the entry does. */
HASH_MAP(armed, __u32, struct armed_bell, 1 << 16);
ARRAY_MAP(waiting, __s64, 1);
/* By the time of the ring. Either side may be the last to look, so nobody deletes one. */
DEFINE_MAP(rings, BPF_MAP_TYPE_LRU_HASH, 0, __u64, struct ring, 4096);

static const struct ring withdrawn = {.state = RING_WITHDRAWN};

struct ringing {
    __u64 time;
    __u64 patience;
};

static __always_inline bool is_about_to_stop(void)
{
    return bpf_get_current_task_btf()->jobctl & JOBCTL_TRAP_STOP;
}

static long wait_for_answer(__u64 step, struct ringing *ringing)
{
    __u64 key = ringing->time, waited = bpf_ktime_get_ns() - key;
    const struct ring *ring = bpf_map_lookup_elem(&rings, &key);
    const struct control *c = get_control();

    if (!c || c->has_left || is_about_to_stop())
        return 1;
    offer_cpu(bpf_get_current_task_btf());
    if (ring)
        return ring->state != RING_CLAIMED || waited > ringing->patience + ANSWER_WAIT_NS;
    return waited > ringing->patience &&
           bpf_map_update_elem(&rings, &key, &withdrawn, BPF_NOEXIST) == 0;
}

static __always_inline void await_answer(bool is_patient, __u64 time, struct pt_regs *regs)
{
    struct ringing ringing = {time, is_patient ? TRACER_WAIT_NS : ANSWER_WAIT_NS};

    bpf_loop(MAX_WAIT_STEPS, wait_for_answer, &ringing, 0);
    bpf_map_update_elem(&rings, &time, &withdrawn, BPF_NOEXIST);

    struct ring *ring = bpf_map_lookup_elem(&rings, &time);

    if (ring && ring->state == RING_CLAIMED && is_about_to_stop() &&
        bpf_probe_read_kernel(ring->registers, sizeof(ring->registers), regs) == 0)
        ring->state = RING_HELD;
}

SEC("uprobe.s")
int ring_bell(struct pt_regs *regs)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct control *c = get_control();
    __u32 pid = c ? process_id(c, task) : 0;
    const struct process *p = bpf_map_lookup_elem(&processes, &pid);
    __s64 *threads = bpf_map_lookup_elem(&waiting, &(__u32){0});

    if (!c || !p || !threads)
        return 0;
    struct ring_event ring = {.event = {.kind = EVENT_RING, .image = p->image, .pid = pid}};
    struct armed_bell *bell = bpf_map_lookup_elem(&armed, &ring.event.image);

    if (!bell)
        return 0;
    if (c->has_left || (!c->hold && *threads >= MAX_WAITING)) {
        bell->was_passed = true;
        return 0;
    }
    ring.bell = *bell;
    if (bpf_map_delete_elem(&armed, &ring.event.image))
        return 0;
    ring.event.tid = thread_id(c, task);
    ring.event.value = bpf_ktime_get_ns();
    __sync_fetch_and_add(threads, 1);
    if (send_event(c, &ring, sizeof(ring)))
        await_answer(c->hold || ring.bell.is_patient, ring.event.value, regs);
    else
        bpf_map_update_elem(&armed, &ring.event.image,
                            &(struct armed_bell){true, ring.bell.is_patient}, BPF_ANY);
    __sync_fetch_and_add(threads, -1);
    return 0;
}

struct listing {
    struct seq_file *to;
    struct seccomp_filter *filter;
    const __u64 *instructions;
};

static long write_instruction(__u64 index, struct listing *listing)
{
    __u64 instruction = 0;

    bpf_probe_read_kernel(&instruction, sizeof(instruction), listing->instructions + index);
    return bpf_seq_write(listing->to, &instruction, sizeof(instruction)) != 0;
}

static long write_filter(__u64 step, struct listing *listing)
{
    struct seccomp_filter *filter = listing->filter;
    struct sock_fprog_kern *original = BPF_CORE_READ(filter, prog, orig_prog);
    struct filter_header header = {.length = BPF_CORE_READ(original, len)};

    if (header.length > MAX_FILTER_LENGTH)
        header.length = 0;
    listing->instructions = BPF_CORE_READ(original, filter);
    bpf_seq_write(listing->to, &header, sizeof(header));
    bpf_loop(header.length, write_instruction, listing, 0);
    listing->filter = BPF_CORE_READ(filter, prev);
    return !listing->filter;
}

/* Run by user space on one process. ptrace would give the filters only of a stopped thread. */
SEC("iter/task")
int list_filters(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;

    if (!task || !bpf_core_field_exists(task->seccomp.filter))
        return 0;
    struct listing listing = {.to = context->meta->seq,
                              .filter = BPF_CORE_READ(task, seccomp.filter)};
    struct filter_header strict = {.is_strict = true};

    if (BPF_CORE_READ(task, seccomp.mode) == SECCOMP_MODE_STRICT)
        bpf_seq_write(listing.to, &strict, sizeof(strict));
    if (listing.filter && (task->pid == task->tgid ||
                           listing.filter != BPF_CORE_READ(task, group_leader, seccomp.filter)))
        bpf_loop(MAX_FILTERS, write_filter, &listing, 0);
    return 0;
}
