/* Times each collection, and keeps the counts for when the process is gone. */
#pragma once

#include "python/gc_stats.h"
#include "python/process.h"

HASH_MAP(python_gc, struct gc_key, struct gc_record, 1 << 14);

static const struct gc_record no_collections;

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
    __u64 interpreter = py->interpreter;
    struct gc_key key = gc_key_of(py, interpreter);

    /* From 3.13, the collector is entered during a collection too, and returns at once. */
    if (layout->interp_collecting && hit->site.flags & GC_MAY_DECLINE &&
        (__u32)read_word(interpreter + layout->interp_collecting))
        return;
    bpf_map_update_elem(&python_gc, &key, &no_collections, BPF_NOEXIST);

    struct gc_record *record = bpf_map_lookup_elem(&python_gc, &key);

    if (!record) {
        count_loss(hit->control, LOSS_EVENTS);
        return;
    }
    if (!read_gc_stats(layout, interpreter, record->before, NULL, read_own_memory, NULL))
        return;
    if (!record->has_first)
        __builtin_memcpy(record->first, record->before, sizeof(record->first));
    record->has_first = true;
    record->pauses = hit->control->pauses;
    record->started = bpf_ktime_get_ns();
}

PROBE(python_gc_end)
{
    struct python_thread *py = python_thread(hit);
    struct gc_counts after[GENERATIONS];

    if (!py || !load_state(py, true))
        return;
    __u64 interpreter = py->interpreter, now = bpf_ktime_get_ns();
    struct gc_key key = gc_key_of(py, interpreter);
    struct gc_record *record = bpf_map_lookup_elem(&python_gc, &key);

    if (!record || !record->started || record->pauses != hit->control->pauses ||
        !read_gc_stats(&py->build.layout, interpreter, after, NULL, read_own_memory, NULL))
        return;
    /* The collector picks the generation, so only its counts tell which it was. */
    for (int i = 0; i < GENERATIONS; i++) {
        if (after[i].collections <= record->before[i].collections)
            continue;
        __s64 pause_ns = (__s64)(now - record->started);

        record->after[i] = after[i];
        record->timed[i]++;
        record->pause_ns[i] += pause_ns;
        if (pause_ns > record->longest_ns[i])
            record->longest_ns[i] = pause_ns;
        record->started = 0;
        break;
    }
}
