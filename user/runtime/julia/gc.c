/* The collector's own counters, minus their values when profiling began. */
#include "binary/elf/symbols.h"
#include "runtime/julia/julia.h"

#define SIZE_IN_1_10 176
#define SIZE_IN_1_12 224
#define SHORTEST_PAUSE_NS 1000
#define MAX_HEAP_SIZES 100000 /* then the older half go */

/* Figures in another layout can look plausible, so an unknown version must match in size too. */
static bool has_known_size(const struct julia_process *process, uint64_t size)
{
    if (process->minor == 10 || process->minor == 12)
        return size >= sizeof(struct julia_gc_counters);
    return size == SIZE_IN_1_10 || size == SIZE_IN_1_12;
}

/* The layout is private; these checks fail if it is not the one we know. */
static bool is_plausible(const struct julia_gc_counters *counters)
{
    return counters->collections >= 0 && counters->full_sweeps >= 0 &&
           counters->full_sweeps <= 2 * (int64_t)counters->collections + 2 &&
           counters->longest_pause_ns >= 0 && counters->longest_pause_ns <= counters->pause_ns &&
           counters->pause_ns / SHORTEST_PAUSE_NS >= counters->collections;
}

static void warn_of_layout(const struct julia_process *process)
{
    warn(process->julia->context, DIAG_UNSUPPORTED_RUNTIME,
         "this Julia keeps its GC counters in an unknown layout, so GC figures are missing; "
         "use Julia 1.10 or 1.12");
}

void julia_start_gc(struct julia_process *process, const struct mapping *runtime)
{
    const struct context *context = process->julia->context;
    const struct symbol *counters = binary_symbol(runtime->module->binary, "gc_num");
    const struct symbol *heap = binary_symbol(runtime->module->binary, "live_bytes");
    struct image *image = process->image;

    if (!counters)
        return;
    uint64_t address = runtime->bias + counters->address;

    if (!image_read(image, address, &process->gc_start, sizeof(process->gc_start)))
        return;
    if (!has_known_size(process, counters->size) || !is_plausible(&process->gc_start)) {
        warn_of_layout(process);
        return;
    }
    process->gc_counters = address;
    process->gc = profile_add_gc(context->profile, image->pid, 0, 0);
    process->gc->collections = process->gc->pause_ns = process->gc->longest_pause_ns = 0;
    process->gc_last_listed = process->gc_start.collections;
    process->gc_listed_pause_ns = process->gc_start.pause_ns;
    kernel_set(context->kernel, image->pid, image->id, SETTING(julia.gc_counters),
               process->gc_counters);
    if (heap)
        kernel_set(context->kernel, image->pid, image->id, SETTING(julia.heap_size),
                   runtime->bias + heap->address);
}

/* Events and polls may come out of order. */
static void update(struct julia_process *process, const struct julia_gc_counters *now)
{
    struct gc_figures *gc = process->gc;

    gc->collections = MAX(gc->collections, now->collections - process->gc_start.collections);
    gc->pause_ns = MAX(gc->pause_ns, now->pause_ns - process->gc_start.pause_ns);
    /* Julia's own longest may be older than the profile. */
    if (now->longest_pause_ns > process->gc_start.longest_pause_ns)
        gc->longest_pause_ns = MAX(gc->longest_pause_ns, now->longest_pause_ns);
}

int julia_collections(const struct julia_process *process)
{
    return (int)julia_word(process,
                           process->gc_counters + offsetof(struct julia_gc_counters, collections));
}

void julia_poll_gc(struct julia_process *process)
{
    struct julia_gc_counters now;

    if (process->gc && image_read(process->image, process->gc_counters, &now, sizeof(now)) &&
        is_plausible(&now))
        update(process, &now);
}

void julia_end_gc(struct julia_process *process)
{
    if (process->gc)
        process->gc->has_ended = true;
    process->gc = NULL;
}

void julia_collected(struct julia_process *process, const struct julia_gc_event *event)
{
    int64_t heap_size = (int64_t)event->event.value;

    if (!process->gc)
        return;
    if (!is_plausible(&event->counters)) {
        process->gc->collections = process->gc->pause_ns = process->gc->longest_pause_ns =
            NOT_MEASURED;
        julia_end_gc(process);
        warn_of_layout(process);
        return;
    }
    update(process, &event->counters);
    if (process->gc->heap_bytes->len == MAX_HEAP_SIZES)
        g_array_remove_range(process->gc->heap_bytes, 0, MAX_HEAP_SIZES / 2);
    /* A collection may make two passes, and counts after the second. */
    if (event->counters.collections > process->gc_last_listed)
        g_array_append_val(process->gc->heap_bytes, heap_size);
    if (event->counters.collections - 1 == process->gc_last_listed)
        process->gc->longest_pause_ns = MAX(process->gc->longest_pause_ns,
                                            event->counters.pause_ns - process->gc_listed_pause_ns);
    if (event->counters.collections > process->gc_last_listed)
        process->gc_listed_pause_ns = event->counters.pause_ns;
    process->gc_last_listed = event->counters.collections;
}
