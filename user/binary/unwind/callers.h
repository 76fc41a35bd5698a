/* Unwinds a copy of a stack by .eh_frame, with the registers that each function has saved. */
#pragma once

#include "binary/debug/expression.h"
#include "binary/elf/binary.h"

struct unwound {
    uint64_t cfa;
    struct registers caller;                 /* without a program counter, if there is no caller */
    uint64_t saved_at[DWARF_REGISTER_COUNT]; /* where the frame keeps each for its caller; or 0 */
    bool is_signal;                          /* the caller was interrupted, and made no call */
};

/* `address` is in the instruction that the frame is at. False if that has no usable rules. */
bool binary_unwind(struct binary *binary, uint64_t address, const struct frame_state *frame,
                   struct unwound *unwound);
/* The start of the function at `address`, by its unwind data; or 0. */
uint64_t binary_function_start(struct binary *binary, uint64_t address);

void call_frames_free(struct call_frames *frames);
