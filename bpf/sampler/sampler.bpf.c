/* The probes in the sampler. */
#include "python/process.h"
#include "sampler/python_picks.h"
#include "sampler/windows.h"

/* The last pick that a thread freed, kept to undo the free if it was a realloc that fails. */
struct freed_pick {
    __u64 address;
    struct pick pick;
};

THREAD_MAP(freed_picks, struct freed_pick);

static __always_inline void take_and_count(const struct hit *hit, bool is_pythons)
{
    struct python_thread *py = python_thread(hit);
    bool may_fill = py && (is_pythons || holds_gil(py));

    if (may_fill)
        find_type_of_pick(hit, py, 0);
    take_stack(hit, frame_here(hit, false));
    count_fillable_pick(hit, py && is_pythons ? ORIGIN_PYTHON : ORIGIN_NATIVE, may_fill);
}

PROBE(sampler_picked)
{
    take_and_count(hit, false);
}

PROBE(sampler_python_picked)
{
    take_and_count(hit, true);
    if (((union sampler_cookie)hit->site).window_place)
        join_window(hit);
}

/* Also at a free, where frees are not followed. */
PROBE(sampler_python_filled)
{
    struct python_thread *py = python_thread(hit);

    if (py)
        find_type_of_pick(hit, py, operand(hit, 0));
}

PROBE_FREEING(sampler_freed, true, forget_block(&hit, operand(&hit, 0)))
{
    struct freed_pick *freed = THREAD_VALUE(freed_picks);
    __u64 address = operand(hit, 0);
    struct python_thread *py = python_thread(hit);
    struct pick pick;

    if (py && begins_shutdown(hit, py))
        return;
    if (py) {
        find_type_of_pick(hit, py, address);
        leave_window(hit, address);
    }
    if (freed)
        freed->address = 0;
    if (!take_pick(hit, address, &pick))
        return;
    count_frees(hit, &pick, 1);
    if (freed)
        *freed = (struct freed_pick){address, pick};
}

PROBE(sampler_kept)
{
    struct freed_pick *freed = THREAD_VALUE(freed_picks);
    __u64 address = operand(hit, 0);

    if (!freed || freed->address != address)
        return;
    struct pick pick = freed->pick;

    freed->address = 0;
    if (put_pick(hit, address, &pick))
        count_frees(hit, &pick, -1);
}

/* On sites that never run: attaching to one raises its semaphore. */
SEC("uprobe.s") int sampler_set_mean(struct pt_regs *regs)
{
    return 0;
}
