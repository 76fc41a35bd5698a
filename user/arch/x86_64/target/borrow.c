#include <cpuid.h>
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "target/borrow.h"
#include "target/procfs.h"
#include "target/seccomp.h"

/* What an interrupted system call returns inside the kernel. */
#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)
#define SYSCALL_BYTES 2
#define RED_ZONE 128
#define USER_CODE_SEGMENT 0x33
#define DIRECTION_FLAG 0x400
#define MAX_SCANNED_STACK (1 << 20)

/* The layout of XSAVE, and what the kernel expects in a signal frame. */
#define MAX_XSAVE_BYTES 16384
#define XSAVE_SOFTWARE_BYTES 464
#define XSAVE_FEATURES 512
#define XSAVE_LEAST_BYTES 576
#define CONTEXT_FLAGS 7 /* extended state, and a stack segment to restore */
#define CONTEXT_BYTES 512

#define SIGNAL_BIT(signal) (1ULL << ((signal)-1))
#define FAULTS                                                                             \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | \
     SIGNAL_BIT(SIGSYS))

struct borrowed {
    pid_t tid;
    struct lender lender;
    int stop; /* the last one's status */

    /* As it was taken. */
    struct user_regs_struct registers;
    uint64_t mask;
    struct iovec extended;
    uint8_t xsave[MAX_XSAVE_BYTES];

    ucontext_t context;
    uint64_t home;      /* where that is on its stack */
    uint64_t returning; /* where the copy is that its next sigreturn takes */
};

uint64_t find_signal_return(struct binary *libc)
{
    static const uint8_t wanted[] = {0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05};

    FOR_EACH (const GElf_Phdr, segment, libc->segments) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
            segment->p_filesz > MAX_TABLE_BYTES)
            continue;
        g_autofree uint8_t *code = g_malloc(segment->p_filesz);
        const uint8_t *found = binary_read(libc, segment->p_vaddr, code, segment->p_filesz)
                                   ? memmem(code, segment->p_filesz, wanted, sizeof(wanted))
                                   : NULL;

        if (found)
            return segment->p_vaddr + (found - code);
    }
    return 0;
}

struct borrowed *borrow_seize(pid_t tid, const struct lender *lender)
{
    if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD))
        return NULL;
    return NEW(struct borrowed, .tid = tid, .lender = *lender);
}

void borrow_interrupt(struct borrowed *thread)
{
    ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
}

static bool get_registers(const struct borrowed *thread, struct user_regs_struct *registers)
{
    return ptrace(PTRACE_GETREGS, thread->tid, 0, registers) == 0;
}

static bool set_registers(const struct borrowed *thread, const struct user_regs_struct *registers)
{
    return ptrace(PTRACE_SETREGS, thread->tid, 0, registers) == 0;
}

static bool set_mask(const struct borrowed *thread, uint64_t mask)
{
    return ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), &mask) == 0;
}

/* The stop stays in the queue, or its signal would be lost if we died now. SIGCHLD is blocked. */
static enum wait_result wait_for_stop(struct borrowed *thread, gint64 timeout_us)
{
    gint64 end = g_get_monotonic_time() + timeout_us;
    sigset_t child;

    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (gint64 left = timeout_us; left > 0; left = end - g_get_monotonic_time()) {
        siginfo_t info = {0};

        if (waitid(P_PID, thread->tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL))
            return WAIT_LOST;
        thread->stop = info.si_status;
        if (info.si_pid)
            return info.si_code == CLD_TRAPPED ? WAIT_STOPPED : WAIT_LOST;
        sigtimedwait(&child, NULL,
                     &(struct timespec){left / G_USEC_PER_SEC, left % G_USEC_PER_SEC * 1000});
    }
    return WAIT_RUNNING;
}

static bool is_job_control(const struct borrowed *thread)
{
    return thread->stop >> 8 == PTRACE_EVENT_STOP && (thread->stop & 0xff) != SIGTRAP;
}

static long signal_of_stop(const struct borrowed *thread)
{
    return thread->stop >> 8 || thread->stop == SYSTEM_CALL_STOP ? 0 : thread->stop;
}

/* A stop makes epoll_wait and a few others fail, and a sleep go on by a call that may be forbidden.
 */
static bool must_begin_again(const struct borrowed *thread)
{
    const struct user_regs_struct *registers = &thread->registers;
    const struct system_call resume = {.number = SYS_restart_syscall};

    if ((long)registers->orig_rax < 0 || registers->orig_rax == SYS_close)
        return false;
    return (long)registers->rax == -EINTR ||
           ((long)registers->rax == -ERESTART_RESTARTBLOCK &&
            seccomp_judge(thread->tid, &resume) != SECCOMP_ALLOWS);
}

enum wait_result borrow_wait(struct borrowed *thread, gint64 timeout_us)
{
    enum wait_result result = wait_for_stop(thread, timeout_us);
    struct user_regs_struct *registers = &thread->registers;

    if (result != WAIT_STOPPED)
        return result;
    if (!get_registers(thread, registers) || is_job_control(thread))
        return WAIT_LOST;
    if (must_begin_again(thread)) {
        registers->rax = -ERESTARTNOHAND;
        set_registers(thread, registers);
    }
    return WAIT_STOPPED;
}

bool borrow_resume(struct borrowed *thread)
{
    return ptrace(PTRACE_CONT, thread->tid, 0, signal_of_stop(thread)) == 0;
}

static bool is_in_system_call(const struct user_regs_struct *registers)
{
    long error = -(long)registers->rax;

    return (long)registers->orig_rax >= 0 && error >= ERESTARTSYS && error <= ERESTART_RESTARTBLOCK;
}

/* A wait that was stopped before has lost its number, but the code that made it has that. */
static long system_call_of(const struct borrowed *thread)
{
    const struct user_regs_struct *registers = &thread->registers;
    uint8_t code[5];

    if (!is_in_system_call(registers))
        return -1;
    if (registers->orig_rax != SYS_restart_syscall)
        return (long)registers->orig_rax;
    if (!proc_read_memory(thread->tid, registers->rip - SYSCALL_BYTES - sizeof(code), code,
                          sizeof(code)) ||
        code[0] != 0xb8 || code[3] || code[4]) /* mov $number, %eax */
        return SYS_restart_syscall;
    return code[1] | code[2] << 8;
}

bool borrow_activity(const struct borrowed *thread, struct activity *activity)
{
    const struct user_regs_struct *registers = &thread->registers;

    *activity = (struct activity){registers->rip,
                                  registers->rsp,
                                  registers->fs_base,
                                  system_call_of(thread),
                                  {registers->rdi, registers->rsi, registers->rdx, registers->r10}};
    /* A handler for the signal of this stop would see our registers. */
    return registers->cs == USER_CODE_SEGMENT &&
           (!signal_of_stop(thread) || signal_of_stop(thread) == proc_inert_signal(thread->tid));
}

bool borrow_all_interrupted(const struct borrowed *thread, uint64_t end,
                            bool (*visit)(const void *data, uint64_t pc), const void *data)
{
    uint64_t start = thread->registers.rsp & ~7ULL;
    size_t count = MIN(end - start, MAX_SCANNED_STACK) / 8;
    g_autofree uint64_t *words = g_malloc0(8 * count + sizeof(ucontext_t));

    if (!proc_read_memory(thread->tid, start, words, 8 * count))
        return false;
    for (size_t i = 0; i < count; i++) {
        const greg_t *saved = ((const ucontext_t *)&words[i + 1])->uc_mcontext.gregs;

        if (words[i] == thread->lender.signal_return &&
            (uint16_t)saved[REG_CSGSFS] == USER_CODE_SEGMENT && saved[REG_RAX] != -EINTR &&
            !visit(data, saved[REG_RIP]))
            return false;
    }
    return true;
}

bool borrow_write(const struct borrowed *thread, uint64_t address, const void *from, size_t size)
{
    return pwrite(thread->lender.memory, from, size, (off_t)address) == (ssize_t)size;
}

/* Only as much as is in use: the kernel refuses more than this thread may have. Returns its size.
 */
static size_t extended_state_for_frame(const struct borrowed *thread, uint8_t *state)
{
    struct _fpx_sw_bytes software = {.magic1 = FP_XSTATE_MAGIC1, .xstate_size = XSAVE_LEAST_BYTES};
    uint32_t end_mark = FP_XSTATE_MAGIC2;

    memcpy(state, thread->xsave, MAX_XSAVE_BYTES);
    if (thread->extended.iov_len < XSAVE_LEAST_BYTES)
        return XSAVE_FEATURES;
    memcpy(&software.xstate_bv, state + XSAVE_FEATURES, sizeof(software.xstate_bv));
    software.xstate_bv |= 3;
    for (unsigned feature = 2, size, offset, unused; feature < 63; feature++)
        if (software.xstate_bv >> feature & 1 &&
            __get_cpuid_count(0xd, feature, &size, &offset, &unused, &unused))
            software.xstate_size = CLAMP(offset + size, software.xstate_size, MAX_XSAVE_BYTES);
    software.extended_size = software.xstate_size + sizeof(end_mark);
    memcpy(state + XSAVE_SOFTWARE_BYTES, &software, sizeof(software));
    memcpy(state + software.xstate_size, &end_mark, sizeof(end_mark));
    return software.extended_size;
}

static void fill_context(struct borrowed *thread, uint64_t extended_state)
{
    const struct user_regs_struct *r = &thread->registers;
    long call = system_call_of(thread);
    /* In the order of REG_R8 to REG_CSGSFS. A wait is made again. */
    const uint64_t saved[] = {r->r8,
                              r->r9,
                              r->r10,
                              r->r11,
                              r->r12,
                              r->r13,
                              r->r14,
                              r->r15,
                              r->rdi,
                              r->rsi,
                              r->rbp,
                              r->rbx,
                              r->rdx,
                              call < 0 ? r->rax : (uint64_t)call,
                              r->rcx,
                              r->rsp,
                              call < 0 ? r->rip : r->rip - SYSCALL_BYTES,
                              r->eflags,
                              r->cs | r->ss << 48};

    /* sigreturn ignores an alternate stack with impossible flags, and so leaves the real one. */
    thread->context =
        (ucontext_t){.uc_flags = CONTEXT_FLAGS, .uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE};
    memcpy(thread->context.uc_mcontext.gregs, saved, sizeof(saved));
    thread->context.uc_mcontext.fpregs = GSIZE_TO_POINTER(extended_state);
    memcpy(&thread->context.uc_sigmask, &thread->mask, sizeof(thread->mask));
}

static bool move_extended_state(struct borrowed *thread, enum __ptrace_request request)
{
    return ptrace(request, thread->tid, NT_X86_XSTATE, &thread->extended) == 0 ||
           (errno == ENODEV && ptrace(request, thread->tid, NT_PRFPREG, &thread->extended) == 0);
}

/* Registers with which the thread goes home at once. */
static struct user_regs_struct homeward(const struct borrowed *thread)
{
    struct user_regs_struct registers = thread->registers;

    registers.rip = thread->lender.signal_return;
    registers.rsp = thread->home;
    registers.orig_rax = -1;
    registers.eflags &= ~DIRECTION_FLAG;
    return registers;
}

bool borrow_take(struct borrowed *thread)
{
    uint8_t state[MAX_XSAVE_BYTES + sizeof(uint32_t)];

    thread->extended = (struct iovec){thread->xsave, sizeof(thread->xsave)};
    if (!move_extended_state(thread, PTRACE_GETREGSET) ||
        ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(thread->mask), &thread->mask))
        return false;
    size_t size = extended_state_for_frame(thread, state);
    uint64_t at = (thread->registers.rsp - RED_ZONE - size) & ~63ULL;

    thread->returning = thread->home = at - CONTEXT_BYTES;
    fill_context(thread, at);

    struct user_regs_struct registers = homeward(thread);

    if (!borrow_write(thread, at, state, size) ||
        !borrow_write(thread, thread->home, &thread->context, CONTEXT_BYTES) ||
        !set_registers(thread, &registers))
        return false;
    /* No handler may run meanwhile. An ignored signal that is blocked would wake another thread. */
    set_mask(thread, thread->mask | (proc_signals(thread->tid, "SigCgt") & ~FAULTS &
                                     ~SIGNAL_BIT(thread->lender.libc_signal)));
    return true;
}

/* To the next entry or exit of a system call. */
static bool step(struct borrowed *thread, struct user_regs_struct *registers)
{
    do {
        if (ptrace(PTRACE_SYSCALL, thread->tid, 0, signal_of_stop(thread)) ||
            wait_for_stop(thread, G_MAXINT32) != WAIT_STOPPED || is_job_control(thread))
            return false;
    } while (thread->stop != SYSTEM_CALL_STOP);
    return get_registers(thread, registers);
}

/* The call takes the place of the thread's sigreturn, which it then comes to again. */
bool borrow_system_call(struct borrowed *thread, long number, const uint64_t arguments[6],
                        long *result)
{
    struct user_regs_struct registers;

    do {
        if (!step(thread, &registers))
            return false;
    } while (registers.orig_rax != SYS_rt_sigreturn || registers.rsp != thread->returning);
    registers = homeward(thread);
    registers.orig_rax = number;
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.r10 = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];
    thread->returning = thread->home;
    if (!set_registers(thread, &registers) || !step(thread, &registers))
        return false;
    *result = (long)registers.rax;
    return true;
}

bool borrow_call(struct borrowed *thread, uint64_t function, uint64_t argument, uint64_t stack_end)
{
    struct user_regs_struct registers = homeward(thread);

    thread->returning = (stack_end - CONTEXT_BYTES) & ~15ULL;
    registers.rip = function;
    registers.rdi = argument;
    registers.rsp = thread->returning - 8;
    return borrow_write(thread, thread->returning, &thread->context, CONTEXT_BYTES) &&
           borrow_write(thread, registers.rsp, &thread->lender.signal_return, 8) &&
           set_registers(thread, &registers);
}

/* Detaching takes the thread through the kernel's signal code, which resumes a wait or ends it. */
bool borrow_give_back(struct borrowed *thread)
{
    return move_extended_state(thread, PTRACE_SETREGSET) && set_mask(thread, thread->mask) &&
           set_registers(thread, &thread->registers) &&
           ptrace(PTRACE_DETACH, thread->tid, 0, 0) == 0;
}
