/* Collections, and the interpreter's shutdown. */
#pragma once

#include "events.h"
#include "python_gc_stats.h"
#include "python_thread.h"

enum shutdown {
    SHUTDOWN_NOT_BEGUN,
    SHUTDOWN_RUNNING,
    SHUTDOWN_DONE
};

HASH_MAP(python_gc, struct gc_key, struct gc_record, 1 << 14);

static const struct gc_record no_collections;

static __always_inline void notify(const struct hit *hit, enum python_notice notice)
{
    struct python_event event = {.notice = notice};

    describe_thread(&event.event, hit->thread, EVENT_RUNTIME);
    event.event.origin = ORIGIN_PYTHON;
    send_event_and_hold(hit->control, &event.event, sizeof(event));
}

/*
 * Shutdown frees everything, leaks included, so no probe counts during it. CPython sets this flag
 * once its threads have been joined and its atexit functions have run.
 */
static __always_inline bool begins_shutdown(const struct hit *hit, const struct python_thread *py)
{
    __u64 *setting = hit->process->setting;

    if (!read_word(py->bias + py->build.runtime + py->build.layout.runtime_finalizing)) {
        if (setting[PYTHON_SHUTDOWN])
            setting[PYTHON_SHUTDOWN] = SHUTDOWN_NOT_BEGUN;
        return false;
    }
    if (setting[PYTHON_SHUTDOWN] == SHUTDOWN_NOT_BEGUN) {
        setting[PYTHON_SHUTDOWN] = SHUTDOWN_RUNNING;
        setting[SETTING_IGNORED] = true;
        notify(hit, NOTICE_SHUTDOWN);
    }
    return true;
}

/* At the exits of Py_FinalizeEx(), for a program that goes on. No PROBE() would run here. */
SEC("uprobe.s")
int python_shutdown_end(struct pt_regs *regs)
{
    union cookie site = {bpf_get_attach_cookie(regs)};
    struct control *c = get_control();
    __u32 pid = c ? process_id(c, bpf_get_current_task_btf()) : 0;
    struct process *p = bpf_map_lookup_elem(&processes, &pid);

    if (p && p->setting[PYTHON_SHUTDOWN] == SHUTDOWN_RUNNING && condition_holds(regs, site.op)) {
        p->setting[PYTHON_SHUTDOWN] = SHUTDOWN_DONE;
        p->setting[SETTING_IGNORED] = false;
    }
    return 0;
}

static __always_inline bool read_own_memory(const void *unused, __u64 address, void *to, __u32 size)
{
    return read_user(to, size, address);
}

static __always_inline struct gc_key gc_key_of(const struct python_thread *py, __u64 interpreter)
{
    return (struct gc_key){py->image, read_word(interpreter + py->build.layout.interp_id)};
}

PROBE(python_gc_begin)
{
    struct python_thread *py = python_thread(hit);

    if (!py || begins_shutdown(hit, py) || !load_state(py, true))
        return;
    const struct python_layout *layout = &py->build.layout;
    __u64 interpreter = state_field(py, STATE_INTERPRETER);
    struct gc_key key = gc_key_of(py, interpreter);

    /* From 3.13, it is the collector itself that turns away a call during a collection. */
    if (layout->minor >= 13 && (__u32)read_word(interpreter + layout->interp_collecting))
        return;
    bpf_map_update_elem(&python_gc, &key, &no_collections, BPF_NOEXIST);

    struct gc_record *record = bpf_map_lookup_elem(&python_gc, &key);

    if (!record)
        count_loss(hit->control, LOSS_EVENTS);
    else if (read_gc_stats(layout, interpreter, record->before, read_own_memory, NULL))
        record->started = bpf_ktime_get_ns();
}

PROBE(python_gc_end)
{
    struct python_thread *py = python_thread(hit);
    struct gc_counts after[GENERATIONS];

    if (!py || !condition_holds(hit->regs, hit->site.op) || !load_state(py, true))
        return;
    __u64 interpreter = state_field(py, STATE_INTERPRETER), now = bpf_ktime_get_ns();
    struct gc_key key = gc_key_of(py, interpreter);
    struct gc_record *record = bpf_map_lookup_elem(&python_gc, &key);

    if (!record || !record->started ||
        !read_gc_stats(&py->build.layout, interpreter, after, read_own_memory, NULL))
        return;
    /* The collector picks the generation, so only its counts tell which it was. */
    for (int i = 0; i < GENERATIONS; i++) {
        if (after[i].collections <= record->before[i].collections)
            continue;
        record->counts[i].collections += after[i].collections - record->before[i].collections;
        record->counts[i].collected += after[i].collected - record->before[i].collected;
        record->counts[i].uncollectable += after[i].uncollectable - record->before[i].uncollectable;
        record->pause_ns[i] += now - record->started;
        record->started = 0;
        break;
    }
}
