/*
 * Where to put a probe. One on an instruction that the kernel emulates costs a fraction of one
 * that it must single-step, so a site moves to such an instruction whenever that loses nothing.
 */
#pragma once

#include "binary/code/body.h"
#include "core/abi.h"

/* An argument's position in a call, from 1, so that 0 is none. */
struct arguments {
    uint8_t position[3];
};

/* Where that argument is at a function's first instruction. */
uint8_t argument_place(int position);
/* Where the result is once a function has returned. */
uint8_t result_place(void);

struct site {
    uint64_t address;
    union cookie cookie; /* `place`, `stack_depth` and SITE_STEPPED are filled in */
};

/* A site that each call passes once, with `arguments` in reach. */
struct site entry_site(struct binary *binary, const struct body *body, struct arguments arguments);
/* Likewise for one argument, but a call need not pass it if that is null. */
struct site entry_site_past_null_test(struct binary *binary, const struct body *body);

/* Appends sites that together see every return; see cookie.exit. One return may pass two. */
void exit_sites(struct binary *binary, const struct body *body, GArray *sites);
/* Likewise, but they may have a result_offset, which leaves fewer sites stepped. */
void exit_sites_with_offset(struct binary *binary, const struct body *body, GArray *sites);

/* Emulated instructions that run right after the one at `address`. Returns how many. */
int sites_just_after(struct binary *binary, uint64_t address, uint64_t sites[2]);
/* A cheap site that follows the call at `edge` and nothing else, with its result as operand 0. */
struct site site_after_call(struct binary *binary, const struct body *body,
                            const struct edge *edge);

/* Appends a site next to each direct call of `function`, on none of the nops that debuggers use. */
void sites_at_callers(struct binary *binary, uint64_t function, GArray *sites);

/* What the function at `address` returns, if that is a constant; else -1. */
int constant_result(struct binary *binary, uint64_t address);
bool is_call(struct binary *binary, uint64_t address);
bool is_nop(struct binary *binary, uint64_t address);
