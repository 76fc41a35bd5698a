#include "profile/checkpoint.h"

static void note(struct checkpoint *checkpoint, const struct sample *sample,
                 struct counters counters)
{
    void *serial = GSIZE_TO_POINTER(sample->serial);
    guint position = GPOINTER_TO_UINT(g_hash_table_lookup(checkpoint->positions, serial));

    if (!position) {
        position = g_array_set_size(checkpoint->counters, checkpoint->counters->len + 1)->len;
        g_hash_table_insert(checkpoint->positions, serial, GUINT_TO_POINTER(position));
    }
    g_array_index(checkpoint->counters, struct counters, position - 1) = counters;
}

struct checkpoint *checkpoint_take(const struct profile *profile, Checkpoints *in_use)
{
    const GPtrArray *samples = profile->data.samples;
    struct checkpoint *checkpoint = NEW(
        struct checkpoint, .time_ns = profile->run.duration_ns, .totals = profile_totals(profile),
        .counters = g_array_sized_new(FALSE, FALSE, sizeof(struct counters), samples->len),
        .positions = g_hash_table_new(NULL, NULL), .in_use = g_ptr_array_ref(in_use));

    g_ptr_array_add(checkpoint->in_use, checkpoint);
    counters_clear_held(&checkpoint->totals);
    FOR_EACH_POINTER (struct sample, sample, samples) {
        struct counters now = sample_now(sample);

        note(checkpoint, sample, now);
        checkpoint->totals.value[LIVE] += now.value[LIVE];
        checkpoint->totals.value[LIVE_BYTES] += now.value[LIVE_BYTES];
        checkpoint->totals.value[RESIDENT_BYTES] += now.value[RESIDENT_BYTES];
    }
    return checkpoint;
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    g_ptr_array_remove_fast(checkpoint->in_use, checkpoint);
    g_ptr_array_unref(checkpoint->in_use);
    g_array_unref(checkpoint->counters);
    g_hash_table_unref(checkpoint->positions);
    g_free(checkpoint);
}

void checkpoints_merge(const Checkpoints *in_use, const struct sample *from,
                       const struct sample *into)
{
    FOR_EACH_POINTER (struct checkpoint, checkpoint, in_use) {
        struct counters sum = checkpoint_counters(checkpoint, into);
        struct counters more = checkpoint_counters(checkpoint, from);

        counters_add(&sum, &more);
        if (!counters_are_zero(&more))
            note(checkpoint, into, sum);
    }
}

struct counters checkpoint_counters(const struct checkpoint *checkpoint,
                                    const struct sample *sample)
{
    void *serial = GSIZE_TO_POINTER(sample->serial);
    guint position =
        checkpoint ? GPOINTER_TO_UINT(g_hash_table_lookup(checkpoint->positions, serial)) : 0;

    return position ? g_array_index(checkpoint->counters, struct counters, position - 1)
                    : (struct counters){0};
}

struct counters counters_since(struct counters now, struct counters before)
{
    counters_subtract(&now, &before);
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (!counter_is(counter, IS_LEVEL))
            now.value[counter] = MAX(now.value[counter], 0);
    return now;
}

struct selection change_since(const struct checkpoint *checkpoint, const struct profile *profile)
{
    struct selection change = select_none(profile);

    /* The intervals are those of the whole run. */
    if (checkpoint)
        change.has_interval = 0;
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        struct counters gain =
            counters_since(sample_now(sample), checkpoint_counters(checkpoint, sample));

        if (!counters_are_zero(&gain))
            selection_add_copy(&change, sample)->counters = gain;
    }
    return change;
}
