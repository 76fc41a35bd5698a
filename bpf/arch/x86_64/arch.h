/* Registers, branch conditions and calls of x86-64. */
#pragma once

#include "arch_registers.h"
#include "core/maps.h"
#include "processor.h"

#define REGS_PC(regs) ((regs)->ip)
#define REGS_SP(regs) ((regs)->sp)
#define REGS_FP(regs) ((regs)->bp)
#define REGS_FIRST_ARGUMENT(regs) ((regs)->di)
#define PLACE_FIRST_ARGUMENT 7

/* Global, so that the verifier explores its branches once and not at every use. */
__noinline __u64 value_at(struct pt_regs *regs, __u32 place)
{
    /* In the order of the instruction encoding. The verifier allows no variable index in regs. */
    const volatile struct pt_regs *r = regs;
    __u64 values[] = {r->ax, r->cx, r->dx,  r->bx,  r->sp,  r->bp,  r->si,  r->di,
                      r->r8, r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15};
    __u64 index = place;

    if (place == PLACE_NONE)
        return 0;
    if (place >= PLACE_STACK)
        return read_word(r->sp + 8ULL * (place - PLACE_STACK));
    barrier_var(index);
    return values[index & 15];
}

/* `condition` is the low four bits of a conditional jump's opcode. */
static __always_inline bool condition_holds(struct pt_regs *regs, __u8 condition)
{
    __u64 flags = regs->flags;
    __u32 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
    __u32 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
    __u32 tests = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
                  parity << 5 | less << 6 | (less | zero) << 7;

    return condition == CONDITION_ALWAYS || ((tests >> (condition >> 1 & 7)) ^ condition) & 1;
}

static __always_inline __u64 thread_pointer(void)
{
    return THREAD_POINTER_OF(bpf_get_current_task_btf());
}

/* What pthread_self() would return. */
static __always_inline __u64 own_pthread(void)
{
    return thread_pointer();
}

/* The table of a thread's TLS blocks, one for each module. */
static __always_inline __u64 dtv_at(__u64 thread_pointer)
{
    return read_word(thread_pointer + 8);
}

/* Of the function that `regs` are in, near its entry or an exit. */
static __always_inline __u64 own_return_address(struct pt_regs *regs, __u64 entry_sp)
{
    return read_word(entry_sp);
}

/* Whether a call that was seen to begin at `entry_sp` may still be on its way back to `caller`. */
static __always_inline bool may_return_to(__u64 entry_sp, __u64 caller)
{
    return read_word(entry_sp) == caller;
}

static __always_inline struct frame_registers own_frame(struct pt_regs *regs, bool returning)
{
    return (struct frame_registers){regs->ip, regs->sp, regs->bp, returning};
}

/* Where own_return_address() leads. The pc is left 0: begin_walk() reads it with the stack. */
static __always_inline struct frame_registers caller_frame(struct pt_regs *regs, __u64 entry_sp,
                                                           __u64 fp)
{
    return (struct frame_registers){0, sp_after_return(entry_sp), fp, 1};
}

#define DIRECT_CALL 0xe8
#define DIRECT_CALL_LENGTH 5

static __always_inline bool follows_direct_call(__u64 return_address)
{
    return (__u8)read_word(return_address - DIRECT_CALL_LENGTH) == DIRECT_CALL;
}

/* What a pending return probe has put in place of a return address. */
static __always_inline __u64 return_trampoline(void)
{
    return bpf_get_current_task_btf()->mm->uprobes_state.xol_area->vaddr;
}

/* A pointer as glibc keeps it in a jmp_buf: XORed with a key of the thread's, then rotated. */
static __always_inline __u64 unmangle_pointer(__u64 mangled)
{
    return (mangled >> 17 | mangled << ADDRESS_BITS) ^ read_word(thread_pointer() + 0x30);
}
