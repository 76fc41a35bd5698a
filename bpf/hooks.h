/*
 * The one list of what instruments do inside the core's own paths; their data is listed in parts.h.
 * Each call depends on a constant of the run, so the verifier drops it from a run that lacks it.
 */
#pragma once

#include "budget/meter.h"
#include "budget/slices.h"
#include "budget/touched_rows.h"

/* What the epoch of a site that can pause has beyond that of its process. */
static __always_inline __u32 hook_epoch_offset(const struct hit *hit)
{
    return IS_METERED ? generation_of(hit->site) : 0;
}

/* A hit in a process that is not reported, but pays for the trap. */
static __always_inline void hook_ignored_hit(const struct process *p, union cookie site,
                                             struct pt_regs *regs)
{
    if (IS_METERED)
        meter_hit(p->image, false, site.flags, 0, REGS_PC(regs));
}

static __always_inline bool hook_times_every_hit(void)
{
    return IS_METERED;
}

/* Whether the thread is known to have had its CPU ever since `time`. */
static __always_inline bool hook_kept_cpu_since(__u64 time)
{
    return IS_METERED && kept_cpu_since(time);
}

/* `elapsed` is 0 if the handler was not timed. */
static __always_inline void hook_hit_ended(const struct hit *hit, bool enabled, __u64 ended,
                                           __u64 elapsed)
{
    if (!IS_METERED)
        return;
    hit->thread->parts.last_metered = (struct metered_hit){REGS_PC(hit->regs), ended};
    meter_hit(hit->thread->image, enabled, hit->site.flags, elapsed, REGS_PC(hit->regs));
}

/* Before an event is added to the row. */
static __always_inline void hook_row_used(struct row *row, __u64 key)
{
    if (IS_METERED)
        list_touched_row(row, key);
}

/* While the image is still in the map of processes. */
static __always_inline void hook_image_ends(struct control *c)
{
    if (IS_METERED)
        charge_slice(c, bpf_get_smp_processor_id(), SLEEPS);
}
