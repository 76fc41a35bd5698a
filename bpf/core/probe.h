/* What every uprobe program does first: find its thread and process, and meter itself. */
#pragma once

#include "arch.h"
#include "core/meter.h"
#include "core/tasks.h"

#define TIMED_HIT_INTERVAL 61  /* prime, so that it does not fall in step with the target */
#define USUAL_HANDLER_NS 20000 /* a longer one may have slept or been preempted */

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

static __always_inline __u32 generation(const struct control *c, const struct hit *hit)
{
    return c->generation[hit->site.flags / SITE_HOT & 1];
}

/* Sets hit->thread, which is `known` unless that is NULL, for the image of hit->process. */
static __always_inline bool find_thread(struct hit *hit, struct thread *known)
{
    struct thread *t = known ? known : THREAD_VALUE(threads);

    if (!t) {
        count_loss(hit->control, LOSS_THREADS);
        return false;
    }
    if (t->image != hit->process->image) {
        t->pid = hit->process->pid;
        t->tid = thread_id(hit->control, bpf_get_current_task_btf());
        t->image = hit->process->image;
        t->last_allocated = t->last_freed = t->has_begun_region = 0;
        __builtin_memset(t->peaks.is_used, 0, sizeof(t->peaks.is_used));
    }
    hit->thread = t;
    return true;
}

/* False if the hit is not to be counted. A `permanent` probe stays attached between bursts. */
static __always_inline bool hit_begin_as(struct hit *hit, struct pt_regs *regs, bool permanent)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct control *c = get_control();
    struct process *p;
    struct thread *t;
    __u32 pid;

    if (!c)
        return false;
    t = bpf_task_storage_get(&threads, task, NULL, 0);
    pid = t ? t->pid : process_id(c, task);
    p = bpf_map_lookup_elem(&processes, &pid);
    hit->site.bits = bpf_get_attach_cookie(regs);
    if (!p ||
        hit->site.epoch != (__u8)(p->setting[SETTING_EPOCH] + (permanent ? 0 : generation(c, hit))))
        return false;
    if (p->setting[SETTING_IGNORED]) {
        /* It is not reported, but it pays for the trap. */
        if (config.metered)
            meter_hit(p->image, false, hit->site.flags, 0, REGS_PC(regs));
        return false;
    }
    hit->regs = regs;
    hit->control = c;
    hit->process = p;
    return find_thread(hit, t);
}

static __always_inline bool hit_begin(struct hit *hit, struct pt_regs *regs)
{
    return hit_begin_as(hit, regs, false);
}

/* The time now, or 0 if this hit is not one of those that are timed. */
static __always_inline __u64 start_timing(const struct hit *hit)
{
    bool timed = ++hit->thread->hits % TIMED_HIT_INTERVAL == 0;

    return timed || config.metered ? bpf_ktime_get_ns() : 0;
}

static __always_inline void hit_end(const struct hit *hit, bool enabled)
{
    __u32 zero = 0;
    struct cost *cost = bpf_map_lookup_elem(&costs, &zero);
    __u64 ended = hit->started ? bpf_ktime_get_ns() : 0, elapsed = ended - hit->started;

    if (!cost)
        return;
    if (elapsed > USUAL_HANDLER_NS && !kept_cpu_since(hit->started))
        elapsed = 0;
    cost->hits++;
    cost->stepped_hits += hit->site.flags / SITE_STEPPED;
    cost->timed_hits += elapsed != 0;
    cost->timed_ns += elapsed;
    if (!config.metered)
        return;
    hit->thread->metered.pc = REGS_PC(hit->regs);
    hit->thread->metered.ended = ended;
    meter_hit(hit->thread->image, enabled, hit->site.flags, elapsed, REGS_PC(hit->regs));
}

/*
 * Defines the program `name`; the body that follows gets `hit`. Programs are sleepable, so that
 * they can wait for a page or a lock. They return 0: anything else removes the probe.
 */
#define PROBE(name) PROBE_IF(name, true)
/* `is_used` is a constant for the verifier, which then skips a program that is not. */
#define PROBE_IF(name, is_used) PROBE_FREEING(name, is_used, (void)0)
/* For a free. Once counting has stopped, `forget` runs in place of the body, if that is asked. */
#define PROBE_FREEING(name, is_used, forget)                            \
    static __always_inline void name##_body(const struct hit *hit);     \
    SEC("uprobe.s") int name(struct pt_regs *regs)                      \
    {                                                                   \
        struct hit hit;                                                 \
                                                                        \
        if (((is_used) || config.loads_all) && hit_begin(&hit, regs)) { \
            hit.started = start_timing(&hit);                           \
            bool enabled = hit.control->enabled;                        \
                                                                        \
            if (enabled)                                                \
                name##_body(&hit);                                      \
            else if (hit.control->forgets)                              \
                forget;                                                 \
            hit_end(&hit, enabled);                                     \
        }                                                               \
        return 0;                                                       \
    }                                                                   \
    static __always_inline void name##_body(const struct hit *hit)
