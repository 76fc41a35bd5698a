/* Instructions near a function's entry that a jump can replace, such that each call passes one. */
#pragma once

#include "binary/code/call_sites.h"
#include "processor.h"

#define MAX_INSTRUCTION_BYTES 15

struct hooked_function {
    /* Its `others` are the hooked functions to which a call can be left. */
    struct callee callee;
    int released;      /* the index among its arguments of a block that it may free; or -1 */
    bool allocates;    /* else it only frees */
    bool is_left;      /* a stub may return to the caller from the site, in the function's place */
    bool has_no_sites; /* only see whether it leaves all calls to others */
    bool may_repeat;   /* a call may pass several sites, though none twice */
    GHashTable *avoided; /* addresses that are a last resort */
};

/* A place is a register, or a stack word by its negative offset from the return address. */
struct hook_site {
    uint64_t address;
    uint8_t code[MAX_INSTRUCTION_BYTES];
    uint8_t length;
    bool takes_both_sides; /* of a conditional jump; else only the taken one leads to the stub */

    /* What is true on arrival at the stub. The flags are dead. */
    int depth;        /* of the stack pointer, below the return address */
    uint64_t written; /* a bit for each stack word that has been, from the return address down */
    bool has_frame_pointer; /* no other register or word holds an address in the frame */
    int arguments[3];
    bool has_product; /* in place of the first argument; the count then has no place */
    int preserved[PRESERVED_REGISTER_COUNT]; /* the caller's registers, if `is_left` */
    unsigned free_registers;
};

/* Appends struct hook_site. False if some call would go unseen. */
bool find_hook_sites(struct binary *binary, const struct hooked_function *function, GArray *sites);

/*
 * Where a thread may wait for the hook at `site`, and be taken back to the site afterwards. That is
 * the next instruction if the site is a function's first, where debuggers break; else the site.
 */
uint64_t waiting_site(struct binary *binary, uint64_t site);
