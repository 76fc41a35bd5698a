/* One step of the unwinder, on x86-64. Plain C, so that the unit tests run it on the host. */
#pragma once

#include <stdbool.h>

#include "core/abi.h"

struct frame_registers {
    __u64 pc;
    __u64 sp;
    __u64 fp;
    __u64 returning; /* 1 if pc is a return address, which lies after its call */
};

/*
 * A call pushes its return address. Generic code knows a call by the stack pointer at the entry of
 * its function, and leaves the place of that address to these functions and those of arch.h.
 */
static inline __u64 sp_after_return(__u64 entry_sp)
{
    return entry_sp + 8;
}

static inline __u64 sp_at_entry(__u64 caller_sp)
{
    return caller_sp - 8;
}

/* Where a function that has set up its frame keeps its return address. */
static inline __u64 return_slot_below(__u64 caller_sp)
{
    return caller_sp - 8;
}

/* So a return address can be found again without its frame's rule. */
#define RETURN_SLOT_IS_FIXED true

/* A frame pointer leads to a record just below the caller's sp: its fp, then the return address. */
#define RECORD_RETURN_OFFSET 8
#define RECORD_BYTES 16

#define UNWIND_CONTINUE STACK_END_COUNT

/* Registers in the ucontext of a signal frame. */
#define UCONTEXT_FP 120
#define UCONTEXT_SP 160
#define UCONTEXT_PC 168

typedef bool stack_reader(void *stack, __u64 address, __u64 *word);

/* The CFA by a rule that needs no memory, or 0. Without branches, for the verifier's sake. */
static inline __u64 plain_cfa(const struct frame_registers *at, __u64 rule)
{
    __u64 kinds = 1ULL << RULE_KIND(rule), offset = 8 * RULE_OFFSET(rule);

    __asm__("" : "+r"(kinds));
    return (-(kinds >> RULE_SP & 1) & (at->sp + offset)) |
           (-(kinds >> RULE_BP & 1) & (at->fp + offset));
}

/* Where a frame with a plain rule keeps its return address and, if it saves one, its caller's fp.
 */
static inline __u64 plain_return_slot(__u64 cfa, __u64 rule __attribute__((unused)))
{
    return return_slot_below(cfa);
}

static inline bool saves_fp(__u64 rule)
{
    return RULE_BP_SLOT(rule);
}

static inline __u64 plain_fp_slot(__u64 cfa, __u64 rule)
{
    return cfa - 8 * RULE_BP_SLOT(rule);
}

/* Moves `at` to the caller's frame. Returns UNWIND_CONTINUE, or why the stack ends here. */
static inline __attribute__((always_inline)) enum stack_end
unwind_step(struct frame_registers *at, __u32 rule, stack_reader *read, void *stack)
{
    __u64 offset = 8ULL * RULE_OFFSET(rule), cfa = 0, fp_slot = 0;

    switch (RULE_KIND(rule)) {
    case RULE_SP:
    case RULE_BP:
        cfa = plain_cfa(at, rule);
        break;
    case RULE_REALIGNED:
        if (!read(stack, at->fp - offset, &cfa))
            return STACK_UNREADABLE;
        fp_slot = at->fp;
        break;
    case RULE_SIGNAL:
        at->returning = 0;
        if (read(stack, at->sp + UCONTEXT_FP, &at->fp) &&
            read(stack, at->sp + UCONTEXT_PC, &at->pc) &&
            read(stack, at->sp + UCONTEXT_SP, &at->sp))
            return UNWIND_CONTINUE;
        return STACK_UNREADABLE;
    case RULE_OUTERMOST:
        return STACK_WHOLE;
    default:
        return STACK_NO_RULE;
    }

    if (cfa <= at->sp)
        return STACK_BAD_FRAME;
    if (RULE_BP_SLOT(rule))
        fp_slot = cfa - 8ULL * RULE_BP_SLOT(rule);
    if ((fp_slot && !read(stack, fp_slot, &at->fp)) ||
        !read(stack, return_slot_below(cfa), &at->pc))
        return STACK_UNREADABLE;
    at->sp = cfa;
    at->returning = 1;
    /* Coroutine libraries end a stack with a null return address. */
    return at->pc ? UNWIND_CONTINUE : STACK_WHOLE;
}
