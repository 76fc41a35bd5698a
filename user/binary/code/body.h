/* The code that runs in a function's own frame, or in its place after a tail call. */
#pragma once

#include "binary/elf/binary.h"

enum flow {
    FLOW_ON,
    FLOW_BRANCH, /* conditional */
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_RETURN,
    FLOW_STOP, /* a trap */
};

/* A transfer of control. */
struct edge {
    uint64_t address;
    uint64_t next;
    uint64_t target; /* through the PLT, or 0 */
    enum flow flow;
};

struct body {
    uint64_t entry;
    GArray *edges;          /* struct edge, by address */
    GHashTable *reached;    /* the address of each instruction */
    bool has_unknown_jumps; /* through a table or a pointer */
    bool jumps_to_others;   /* to one of `others`, or out of the file */
};

/* `others` holds the addresses of functions at which to stop; it may be NULL. */
struct body *body_explore(struct binary *binary, uint64_t entry, GHashTable *others);
/* Whether every way through the function calls one of `others` or jumps to it. */
bool always_calls(struct binary *binary, uint64_t entry, GHashTable *others);
bool body_jumps_to(const struct body *body, uint64_t address);
void body_free(struct body *body);

/* The function that holds `address`; empty if the file does not say. */
struct range function_extent(struct binary *binary, uint64_t address);
/* Where the instruction at `address` leads if it is a jump, looking through the PLT; else 0. */
uint64_t jump_target(struct binary *binary, uint64_t address);
/*
 * Where the function leads if it is nothing but a direct jump; else 0. Before the jump it may
 * set arguments after the first `kept`, unless that is 0.
 */
uint64_t thunk_target(struct binary *binary, uint64_t entry, int kept);
/* Whether two functions begin by using the same variable. */
bool share_data(struct binary *binary, uint64_t first, uint64_t second);
/* The name of the symbol that the call or jump at `address` imports, or NULL. */
const char *imported_name(struct binary *binary, uint64_t address);
/* The address after the first trap instruction in `code`, or 0. */
uint64_t after_first_trap(struct binary *binary, struct range code);

typedef struct body Body;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Body, body_free)
