/* Page faults, and the system calls that change mappings, on x86-64. */
#pragma once

#include "arch_registers.h"

#define FAULT_ADDRESS(arguments) ((arguments)[0])
#define FAULT_ERROR(arguments) ((arguments)[2])
/* In a fault's error code. */
#define FAULT_PRESENT 1
#define FAULT_WRITE 2
#define FAULT_USER 4

#define RUNS_NATIVE_CODE(regs) ((__u16)(regs)->cs != 0x23) /* 32-bit code has other calls */
#define REGS_CALL(regs) ((regs)->orig_ax) /* the system call that the thread is in, or -1 */
#define CALL_ARGUMENT_1(regs) ((regs)->di)
#define CALL_ARGUMENT_2(regs) ((regs)->si)
#define CALL_ARGUMENT_3(regs) ((regs)->dx)
#define CALL_ARGUMENT_4(regs) ((regs)->r10)
#define CALL_ARGUMENT_5(regs) ((regs)->r8)

#define CALL_WRITE 1
#define CALL_MMAP 9
#define CALL_MUNMAP 11
#define CALL_BRK 12
#define CALL_PWRITE 18
#define CALL_WRITEV 20
#define CALL_MREMAP 25
#define CALL_MADVISE 28
#define CALL_SENDFILE 40
#define CALL_SHMDT 67
#define CALL_FALLOCATE 285
#define CALL_PWRITEV 296
#define CALL_PWRITEV2 328

/* Why the kernel flushes a CPU's cache of page tables: the thread itself has changed them. */
#define IS_OWN_FLUSH(arguments) ((__u32)(arguments)[0] >= 2 && (__u32)(arguments)[0] <= 4)
