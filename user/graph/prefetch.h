/* References lead anywhere, so a large graph is read in batches whose misses in the cache overlap.
 */
#pragma once

static inline void prefetch(const void *address)
{
    __builtin_prefetch(address);
    /* GCC drops the calls to a function that does nothing but prefetch. */
    __asm__ volatile("");
}
