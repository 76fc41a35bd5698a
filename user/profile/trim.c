/* Keeps a profile's size bounded while processes come and go. */
#include "profile/profile.h"

/* Processes with no rows that are still worth a line in the report. */
#define MAX_NOTED_PROCESSES 1000

static bool has_ended(const struct sample *sample)
{
    return sample->process && sample->process->ended;
}

static int compare_for_keeping(const void *a, const void *b)
{
    const struct sample *x = *(struct sample *const *)a, *y = *(struct sample *const *)b;
    int64_t x_bytes = x->counters.value[BYTES], y_bytes = y->counters.value[BYTES];

    if (has_ended(x) != has_ended(y))
        return has_ended(x) - has_ended(y);
    return (x_bytes < y_bytes) - (x_bytes > y_bytes);
}

static void fold_smallest(struct profile *profile, guint count)
{
    struct sample *other = profile_special_sample(profile, &profile->other, "[other]");
    GPtrArray *samples = profile->samples;

    g_ptr_array_sort(samples, compare_for_keeping);
    for (; count; count--) {
        struct sample *sample = samples->pdata[samples->len - 1];

        counters_add(&other->counters, &sample->counters);
        sample->process->samples--;
        if (--sample->stack->users == 0)
            g_hash_table_remove(profile->stacks, sample->stack);
        g_ptr_array_remove_index(samples, samples->len - 1);
    }
}

static void drop_empty_processes(GPtrArray *processes)
{
    guint kept = 0, noted = 0;

    for (guint i = 0; i < processes->len; i++) {
        struct profile_process *process = g_steal_pointer(&processes->pdata[i]);

        if (!process->ended || process->samples ||
            ((process->not_covered || process->late) && noted++ < MAX_NOTED_PROCESSES))
            processes->pdata[kept++] = process;
        else
            g_free(process);
    }
    g_ptr_array_set_size(processes, (gint)kept);
}

void profile_trim(struct profile *profile, guint limit)
{
    guint ended = 0;

    for (guint i = 0; i < profile->samples->len; i++)
        ended += has_ended(profile->samples->pdata[i]);
    /* Go well under the limit, so that the sort is not needed again at once. */
    if (ended > limit)
        fold_smallest(profile, ended - limit + limit / 8);
    drop_empty_processes(profile->processes);
}
