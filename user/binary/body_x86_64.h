/* The code that runs in a function's own frame, or in its place after a tail call. */
#pragma once

#include "binary/decode_x86_64.h"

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

typedef struct body Body;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Body, body_free)
