/* What every uprobe program does first: find its thread and process, and time itself. */
#pragma once

#include "core/events.h"
#include "core/hit.h"
#include "core/tasks.h"
#include "hooks.h"

#define USUAL_HANDLER_NS 20000 /* a longer one may have slept or been preempted */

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

/* False if the hit is not to be counted. A `permanent` probe is never detached for a pause. */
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
    if (!p || hit->site.epoch !=
                  (__u8)(p->setting[SETTING_EPOCH] + (permanent ? 0 : hook_epoch_offset(hit))))
        return false;
    if (p->setting[SETTING_IGNORED]) {
        hook_ignored_hit(p, hit->site, regs);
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

    if (timed)
        __sync_fetch_and_add(&hit->process->sampled_hits, 1);
    return timed || hook_times_every_hit() ? bpf_ktime_get_ns() : 0;
}

static __always_inline void hit_end(const struct hit *hit, bool enabled)
{
    __u32 zero = 0;
    struct cost *cost = bpf_map_lookup_elem(&costs, &zero);
    __u64 ended = hit->started ? bpf_ktime_get_ns() : 0, elapsed = ended - hit->started;

    if (!cost)
        return;
    if (elapsed > USUAL_HANDLER_NS && !hook_kept_cpu_since(hit->started))
        elapsed = 0;
    cost->hits++;
    cost->stepped_hits += hit->site.flags / SITE_STEPPED;
    cost->timed_hits += elapsed != 0;
    cost->timed_ns += elapsed;
    hook_hit_ended(hit, enabled, ended, elapsed);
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
