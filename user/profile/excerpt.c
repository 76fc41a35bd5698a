#include "profile/excerpt.h"

#include "profile/history.h"

/* These are about the moment when all processes together held the most. */
#define PEAK_COUNTERS (HAS(PEAK_BYTES) | HAS(AT_PEAK_BYTES))

static void copy_history(struct profile *excerpt, const GPtrArray *history)
{
    g_autoptr(GHashTable) serials = g_hash_table_new(NULL, NULL);

    FOR_EACH_POINTER (const struct sample, sample, excerpt->data.samples)
        g_hash_table_add(serials, GSIZE_TO_POINTER(sample->serial));
    FOR_EACH_POINTER (const struct reading, reading, history) {
        struct reading *copy = history_add(excerpt, reading->time_ns);

        copy->most_unlisted = copy->most_unlisted_running = reading->most_unlisted_running;
        copy->is_excerpt = true;
        FOR_EACH (const struct level, level, reading->levels)
            if (g_hash_table_contains(serials, GSIZE_TO_POINTER(level->sample)))
                g_array_append_val(copy->levels, *level);
    }
}

static void copy_sample(struct profile *excerpt, const struct sample *sample)
{
    struct sample *copy = g_memdup2(sample, sizeof(*sample));

    copy->process = excerpt->data.processes->pdata[0];
    copy->counters.measured &= ~PEAK_COUNTERS;
    if (copy->holdings)
        g_array_ref(copy->holdings);
    g_ptr_array_add(excerpt->data.samples, copy);
}

static void copy_gc(struct profile *excerpt, const struct gc_figures *gc)
{
    g_array_ref(gc->heap_bytes);
    g_ptr_array_add(excerpt->data.gc, g_memdup2(gc, sizeof(*gc)));
}

/* The intervals are left out, as they are those of all processes together. */
static void copy_quality(struct quality *copy, const struct quality *whole, int pid)
{
    copy->lost = whole->lost;
    copy->estimated = whole->estimated;
    copy->method = whole->method;
    copy->unknown_method = whole->unknown_method;
    FOR_EACH_POINTER (const struct diagnostic, diagnostic, whole->diagnostics)
        if (!diagnostic->pid || diagnostic->pid == pid)
            quality_add(copy, diagnostic->kind, diagnostic->pid, diagnostic->message);
}

struct profile *profile_excerpt(const struct profile *whole, const struct profile_process *process)
{
    struct profile *excerpt = profile_new();

    excerpt->run = whole->run;
    excerpt->data.measured = whole->data.measured & ~PEAK_COUNTERS;
    excerpt->data.peak_bytes = whole->data.peak_bytes;
    *profile_add_process(excerpt, process->pid, process->image) = *process;
    FOR_EACH_POINTER (const struct sample, sample, whole->data.samples)
        if (sample->process == process)
            copy_sample(excerpt, sample);
    FOR_EACH_POINTER (const struct gc_figures, gc, whole->data.gc)
        if (gc->pid == process->pid)
            copy_gc(excerpt, gc);
    copy_quality(&excerpt->quality, &whole->quality, process->pid);
    copy_history(excerpt, whole->data.history);
    return excerpt;
}
