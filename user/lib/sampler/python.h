/* The parts of the sampler that know CPython. */
#pragma once

#include "python_link.h"
#include "sampler.h"

#pragma GCC visibility push(hidden)

/* python.c */
extern void *SAMPLER_PYTHON_HOOK __attribute__((visibility("protected")));
extern struct python_link SAMPLER_PYTHON_LINK __attribute__((visibility("protected")));

/* pymalloc, with hooks in place of all its functions but free. */
struct python_allocator python_hooks(enum python_domain domain);
/* Call this once the hooks are in again. */
void python_wake(void);

/* Each build has its own python_windows.c. */
struct turn {
    enum {
        WINDOW_AHEAD,
        WINDOW_OPEN,
        WINDOW_OVER
    } phase;
    uint32_t stretch;
    bool may_end;      /* now or later, the hooks may rest while allocprof samples */
    bool is_new_owner; /* so frees may have gone unseen since the last turn */
    uint64_t began;
};

/* A turn is the sampler's own work, which takes nothing from the window. */
struct turn begin_turn(void);
void end_turn(const struct turn *turn);
void report_python_pick(void *block, size_t size, uint32_t mean, uint32_t stretch);
/* Takes the hooks out, if they can be put back. */
void python_rest(void);

/* python_free_lists.c. These need the GIL. */
void close_free_lists(void);
/* Keeps the pick, which has been filled, from going to a free list unseen. */
void guard_pick(void *block, size_t size, enum python_domain domain);
/* Those that no live pick could go to. */
void open_free_lists(void);

#pragma GCC visibility pop
