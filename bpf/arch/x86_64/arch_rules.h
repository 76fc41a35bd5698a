/* How a frame is left on x86-64, in 32 bits. Generic code knows only the rules that it names. */
#pragma once

#include <linux/types.h>

enum rule_kind {
    RULE_NONE,
    RULE_SP,        /* CFA = sp + offset */
    RULE_BP,        /* CFA = bp + offset */
    RULE_REALIGNED, /* CFA = *(bp - offset); the caller's bp is at *bp */
    RULE_SIGNAL,
    RULE_OUTERMOST,
};

/* Offsets are in words. The caller's bp is `bp_slot` words below the CFA, or unchanged if 0. */
#define RULE(kind, bp_slot, offset) ((__u32)(kind) | (__u32)(bp_slot) << 3 | (__u32)(offset) << 11)
#define RULE_KIND(rule) ((rule)&7)
#define RULE_BP_SLOT(rule) ((rule) >> 3 & 255)
#define RULE_OFFSET(rule) ((rule) >> 11)
#define RULE_MAX_OFFSET ((1 << 21) - 1)

/* For code without a table that keeps frame pointers, as JIT compilers do. */
#define RULE_FRAME_POINTER RULE(RULE_BP, 2, 2)
/* For Go's code, which has so many words on the stack below its return address. */
#define RULE_GO_FRAME(words) RULE(RULE_SP, 0, (words) + 1)
