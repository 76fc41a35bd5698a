/*
 * Where to probe a function so as to see each call's arguments and result, without touching its
 * stack. Where one instruction has both, that is the call's only site. On other paths a start has
 * the arguments, and an exit the result.
 */
#pragma once

#include "binary/code/sites.h"

struct callee {
    uint64_t entry;
    struct arguments arguments;
    int count;           /* the index of an argument by which the first is multiplied; or 0 */
    bool needs_start;    /* on every path */
    bool needs_failures; /* a null result has its exit too */
    bool stores_result;  /* where its second listed argument points, and returns 0 if it did */
    /* A jump to one of these, or to such an import, leaves the call to that function's probes. */
    GHashTable *others;
    bool (*is_other)(const char *import);
    bool is_interposer; /* so does a jump through a pointer */
    bool is_opaque;     /* treat it as code that cannot be followed */
};

struct call_start {
    struct site site;
    uint8_t condition;
};

struct call_exit {
    struct site site;  /* operands: the result, the argument, and the caller's frame pointer */
    bool has_argument; /* if not, it counts only for a call that passed a start */
    bool is_status;    /* the result has been stored, and operand 0 is what will be returned */
    bool else_fails;   /* if its condition does not hold, the result is null */
};

struct call_sites {
    GArray *starts;  /* struct call_start */
    GArray *exits;   /* struct call_exit */
    GArray *escapes; /* struct site: jumps to unknown code, whose result no exit sees */
    GArray *calls;   /* struct edge: those that it makes on the way */
};

/* Code that cannot be followed at all has one start and one escape, both at its entry. */
struct call_sites find_call_sites(struct binary *binary, const struct callee *callee);
void call_sites_clear(struct call_sites *sites);

typedef struct call_sites CallSites;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CallSites, call_sites_clear)
