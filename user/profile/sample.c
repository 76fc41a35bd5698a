#include "profile/sample.h"

#include "profile/profile.h"

struct sample *profile_add_sample_at(struct profile *profile, struct profile_process *process,
                                     struct stack *stack)
{
    struct sample *sample =
        NEW(struct sample, .serial = ++profile->data.last_serial, .stack = stack);

    sample->stack->users++;
    sample->process = process;
    if (process)
        process->samples++;
    g_ptr_array_add(profile->data.samples, sample);
    return sample;
}

struct sample *profile_add_sample(struct profile *profile, struct profile_process *process,
                                  const GPtrArray *frames, bool truncated)
{
    return profile_add_sample_at(profile, process, profile_stack(profile, frames, truncated));
}

struct sample *profile_special_sample(struct profile *profile, struct sample **slot,
                                      const char *name)
{
    if (!*slot) {
        g_autoptr(GPtrArray) frames = g_ptr_array_new();

        g_ptr_array_add(frames, (void *)profile_placeholder(profile, name));
        *slot = profile_add_sample(profile, NULL, frames, false);
    }
    return *slot;
}

void sample_free(void *sample)
{
    g_clear_pointer(&((struct sample *)sample)->holdings, g_array_unref);
    g_free(sample);
}

void sample_set_stack(struct profile *profile, struct sample *sample, const GPtrArray *frames,
                      bool truncated)
{
    profile_replace_stack(profile, &sample->stack, frames, truncated);
}

bool sample_has_ended(const struct sample *sample)
{
    return sample->process ? sample->process->ended : sample->has_ended;
}

struct counters sample_now(const struct sample *sample)
{
    struct counters now = sample->counters;

    if (sample_has_ended(sample))
        counters_clear_held(&now);
    return now;
}

struct counters samples_sum(const GPtrArray *samples, unsigned measured, int64_t peak_bytes)
{
    struct counters sum = {.measured = measured};

    FOR_EACH_POINTER (const struct sample, sample, samples)
        counters_add(&sum, &sample->counters);
    sum.value[PEAK_BYTES] = MIN(sum.value[PEAK_BYTES], peak_bytes);
    return sum;
}
