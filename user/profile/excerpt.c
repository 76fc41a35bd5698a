#include "profile/excerpt.h"

#include "profile/history.h"

/* They are about the moment when all processes together held the most. */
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

struct profile *profile_excerpt(const struct profile *whole, struct profile_process *process)
{
    struct profile *excerpt = g_memdup2(whole, sizeof(*whole));

    excerpt->data.processes = g_ptr_array_new();
    excerpt->data.samples = g_ptr_array_new_with_free_func(g_free);
    excerpt->data.gc = g_ptr_array_new();
    excerpt->data.calls = g_ptr_array_new();
    excerpt->data.timeline = ARRAY_OF(struct moment);
    excerpt->data.history = g_ptr_array_new_with_free_func(reading_free);
    excerpt->quality.diagnostics = g_ptr_array_new();
    excerpt->data.lost = excerpt->data.other = NULL;
    excerpt->data.measured &= ~PEAK_COUNTERS;
    excerpt->quality.has_interval = 0;

    g_ptr_array_add(excerpt->data.processes, process);
    FOR_EACH_POINTER (const struct sample, sample, whole->data.samples) {
        if (sample->process != process)
            continue;
        struct sample *copy = g_memdup2(sample, sizeof(*sample));

        copy->counters.measured &= ~PEAK_COUNTERS;
        g_ptr_array_add(excerpt->data.samples, copy);
    }
    FOR_EACH_POINTER (struct gc_figures, gc, whole->data.gc)
        if (gc->pid == process->pid)
            g_ptr_array_add(excerpt->data.gc, gc);
    FOR_EACH_POINTER (struct diagnostic, diagnostic, whole->quality.diagnostics)
        if (!diagnostic->pid || diagnostic->pid == process->pid)
            g_ptr_array_add(excerpt->quality.diagnostics, diagnostic);
    copy_history(excerpt, whole->data.history);
    return excerpt;
}

void excerpt_free(struct profile *excerpt)
{
    GPtrArray *lists[] = {excerpt->data.processes, excerpt->data.samples,
                          excerpt->data.gc,        excerpt->data.calls,
                          excerpt->data.history,   excerpt->quality.diagnostics};

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_ptr_array_unref(lists[i]);
    g_array_unref(excerpt->data.timeline);
    g_free(excerpt);
}
