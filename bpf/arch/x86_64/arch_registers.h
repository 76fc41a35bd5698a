/* The registers of x86-64, as the kernel saves them. */
#pragma once

#include "vmlinux.h"

/* The kernel's layout, which is ABI. */
struct pt_regs {
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    __u64 orig_ax, ip, cs, flags, sp, ss;
};

/* Lists of values, for initializers. A function keeps the first group for its caller. */
#define PRESERVED_REGISTERS(r) (r).bx, (r).bp, (r).r12, (r).r13, (r).r14, (r).r15
#define SCRATCH_REGISTERS(r) \
    (r).ax, (r).cx, (r).dx, (r).si, (r).di, (r).r8, (r).r9, (r).r10, (r).r11
#define IS_IN_EXIT_CALL(r) ((r).orig_ax == 60 || (r).orig_ax == 231) /* exit, exit_group */
#define REMAPPED(r) (r).ax, (r).orig_ax == 25 && (__s64)(r).ax > 0 ? (r).dx : 0 /* mremap */
#define PROGRAM_COUNTER_OF(r) ((r).ip)
#define THREAD_POINTER_OF(task) ((task)->thread.fsbase)
