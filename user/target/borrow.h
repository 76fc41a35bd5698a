/*
 * Makes a thread of another process do something for us, through ptrace. Its state is put on its
 * stack as a signal would leave it, and every step leads to sigreturn: so it finds its way back
 * alone if we die at any moment. A thread is let go by the end of the process that borrowed it.
 *
 * A function that fails has lost the thread, which has ended or goes on alone.
 */
#pragma once

#include <sys/types.h>

#include "binary/elf/binary.h"

/* What a stopped thread was doing. */
struct activity {
    uint64_t pc, sp, thread_pointer;
    long call; /* the system call that it waits in, or -1 */
    uint64_t arguments[4];
};

/* Where the C library has the code that ends a signal handler, or 0. */
uint64_t find_signal_return(struct binary *libc);

struct lender {
    int memory; /* /proc/PID/mem from before any address was learnt: after an exec, writes fail */
    uint64_t signal_return;
    int libc_signal; /* by which its C library makes all threads act together */
};

/* Traces the thread without stopping it. NULL, with errno, on failure. */
struct borrowed *borrow_seize(pid_t tid, const struct lender *lender);
void borrow_interrupt(struct borrowed *thread);

enum wait_result {
    WAIT_STOPPED,
    WAIT_RUNNING,
    WAIT_LOST
};

enum wait_result borrow_wait(struct borrowed *thread, gint64 timeout_us);

/* These are for a thread that borrow_wait() found stopped. */
bool borrow_resume(struct borrowed *thread);
/* False if it could not be brought back to this moment. */
bool borrow_activity(const struct borrowed *thread, struct activity *activity);
/* Whether `visit` is true for all that signals have interrupted, by the stack up to `end`. */
bool borrow_all_interrupted(const struct borrowed *thread, uint64_t end,
                            bool (*visit)(const void *data, uint64_t pc), const void *data);
/* Unlike the others, it leaves the thread as it was if it fails. */
bool borrow_take(struct borrowed *thread);

/* These are for a thread that was taken. */
bool borrow_write(const struct borrowed *thread, uint64_t address, const void *from, size_t size);
bool borrow_system_call(struct borrowed *thread, long number, const uint64_t arguments[6],
                        long *result);
/* Runs function(argument) on a stack that ends at `stack_end`, until the next system call above. */
bool borrow_call(struct borrowed *thread, uint64_t function, uint64_t argument, uint64_t stack_end);
/* Unlike sigreturn, this lets the kernel resume a wait. It must follow a system call. */
bool borrow_give_back(struct borrowed *thread);
