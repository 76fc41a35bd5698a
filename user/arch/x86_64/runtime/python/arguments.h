/* The arguments of the next call on a path, in terms of the registers where the path starts. */
#pragma once

#include "arch/x86_64/binary/decode.h"
#include "python/abi.h"

struct sum {
    bool known;
    struct python_operand is;
};

struct next_call {
    bool found;
    uint64_t target; /* 0 if it goes through a pointer */
    struct sum in[REG_COUNT];
    struct sum first_set_to_one; /* the first word on the way that is given the value 1 */
    uint64_t guess;              /* a branch that next_call_by_pointer() went past, or 0 */
};

/* Follows jumps from `address`, and ends at a call, a jump through a pointer or a branch. */
struct next_call next_call(struct binary *binary, uint64_t address);
/*
 * With profile-guided optimisation, code compares a pointer with its usual value, and calls through
 * it only if they differ. Like next_call(), but continues past one such comparison (a "guess").
 */
struct next_call next_call_by_pointer(struct binary *binary, uint64_t address);
struct sum sum_of_register(enum reg reg);
bool sum_is_constant(const struct sum *sum, int32_t value);
/* Whether it is the address of something in the file. */
bool sum_is_static(const struct sum *sum);
bool sums_are_equal(const struct sum *a, const struct sum *b);
