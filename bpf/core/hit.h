/* One run of a probe. */
#pragma once

#include "arch.h"

struct hit {
    struct pt_regs *regs;
    struct control *control;
    struct process *process;
    struct thread *thread;
    union cookie site;
    __u64 started; /* 0 unless this hit is timed */
};

static __always_inline __u64 operand(const struct hit *hit, int index)
{
    if (hit->site.place[index] == PLACE_FIRST_ARGUMENT)
        return REGS_FIRST_ARGUMENT(hit->regs);
    return value_at(hit->regs, hit->site.place[index]);
}
