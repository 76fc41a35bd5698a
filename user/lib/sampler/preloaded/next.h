/* The library for LD_PRELOAD forwards each call to the program's own allocator. */
#pragma once

#include "lib/sampler/sampler.h"

#define EXPORTED __attribute__((visibility("default")))

#pragma GCC visibility push(hidden)

/* The allocator that the program would have had. */
struct next {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*memalign)(size_t, size_t);
};

extern struct next next;

/* False if called recursively from the lookup itself; the allocation must then fail. */
bool find_next(void);
/* A function that not every allocator has, or NULL. Leaves errno and dlerror() clean. */
void *find_optional(const char *name);
/* Whether `function` is in the same file as the next malloc. */
bool is_beside_malloc(const void *function);

#pragma GCC visibility pop

/* False if the allocation must fail. A thread that has units left has found the next allocator. */
INLINE bool begin_next(struct call *call, size_t size)
{
    if (!LIKELY(this_thread()->units_left) && !find_next())
        return false;
    *call = begin_call(this_thread(), size);
    return true;
}
