/* A function's instructions as a graph, with the code that it jumps to, and what each one holds. */
#pragma once

#include "arch/x86_64/binary/decode.h"
#include "binary/code/call_sites.h"
#include "processor.h"

/* A location is a register, a stack word by its negative offset from the return address, or: */
enum {
    AT_ZERO = REG_COUNT, /* the constant */
    AT_NONZERO,          /* another constant */
    AT_UNKNOWN,
    AT_ANY, /* of a result: no path returns from here */
};

#define DEPTH_UNKNOWN (-1)

/* The values that are followed from the entry on. */
enum {
    FIRST_ARGUMENT,
    SECOND_ARGUMENT,
    THIRD_ARGUMENT,
    PRODUCT, /* of the first argument and the count */
    ZERO,
    CALLER_FP, /* and then the caller's other preserved_registers */
    FOLLOWED_VALUES = CALLER_FP + PRESERVED_REGISTER_COUNT
};

/* What is true before an instruction, on every path to it. */
struct facts {
    int depth;           /* of sp, below the return address */
    int fp_depth;        /* likewise of rbp, while it is a frame pointer */
    int is_count_tested; /* the flags say whether it is 1; an int, to leave no padding */
    struct copies {
        unsigned registers;
        int slot; /* or 0 */
    } of[FOLLOWED_VALUES];
};

/* Where the function's result is already, on every path from an instruction. */
struct result {
    int at;
    bool is_status;
};

/* An operand: a location, or memory at a register + offset. */
struct operand {
    int at;
    bool is_memory;
    int offset;
    int bytes;
};

/* What an instruction does, as far as following values needs. */
struct effect {
    unsigned written; /* registers */
    struct operand to, from;
    bool copies, copies_low_half;
    bool stores;
    bool multiplies;        /* `to` by `from` */
    bool compares_with_one; /* `from` */
    enum {
        SP_MOVES, /* by `sp_change`, which may be 0 */
        SP_FROM_FP,
        SP_LOST
    } sp;
    int sp_change;
    bool sets_fp;             /* to sp */
    bool takes_address_of[2]; /* of a word by sp, or by rbp */
};

enum node_end {
    END_NONE,
    END_RETURNS,
    END_RETURNS_ARGUMENT, /* a jump to memset or its kin */
    END_PASSES_ON,        /* to one of the callee's others */
    END_ESCAPES,          /* to unknown code */
};

enum side {
    FALLS,
    JUMPS,
    SIDES
};

struct node {
    struct edge edge;         /* `address` is 0 for a part of a jump table */
    struct node *next[SIDES]; /* or NULL */
    enum node_end end;
    uint8_t condition; /* under which it jumps */
    bool can_probe, is_emulated;
    bool calls_memset; /* or its kin, which return their first argument */
    bool is_own;       /* no other function's calls come here */
    int predecessors;
    struct effect effect;
    struct facts facts;
    struct result result;
    unsigned marks; /* for the graph's user */
};

/* struct node: those that the entry leads to, and it first. Their facts are not filled in. */
GPtrArray *graph_build(struct binary *binary, const struct callee *callee);
/* Fills in each node's facts and result. */
void graph_follow_values(GPtrArray *nodes, const struct callee *callee);
/* Where `operand` is, or AT_UNKNOWN. */
int location_of(const struct facts *facts, struct operand operand);
struct effect effect_of_instruction(const struct instruction *at);
