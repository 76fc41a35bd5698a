/* The registers of a process's threads, which ptrace would give only by stopping them. */
#include "arch_registers.h"
#include "threads/abi.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* The helpers that read user memory are open only to programs under a compatible licence. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";

SEC("iter/task")
int list_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct pt_regs regs;

    if (!task || !task->mm)
        return 0;
    /* In this order: a thread's count rises before it has left its processor. */
    bool is_on_processor =
        bpf_core_field_exists(task->on_cpu) && BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
    __u64 switches = BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);

    if (bpf_probe_read_kernel(&regs, sizeof(regs), (void *)bpf_task_pt_regs(task)))
        return 0;
    struct thread_state thread = {regs.sp,
                                  PROGRAM_COUNTER_OF(regs),
                                  THREAD_POINTER_OF(task),
                                  {PRESERVED_REGISTERS(regs)},
                                  {SCRATCH_REGISTERS(regs)},
                                  REMAPPED(regs),
                                  switches,
                                  task->pid,
                                  is_on_processor,
                                  task->__state == 0,
                                  IS_IN_EXIT_CALL(regs),
                                  {0}};

    bpf_probe_read_kernel_str(thread.comm, sizeof(thread.comm), task->comm);
    bpf_seq_write(context->meta->seq, &thread, sizeof(thread));
    return 0;
}
