#include "profile/calls.h"

#define WHOLE 100000

const int usual_percentiles[USUAL_PERCENTILE_COUNT] = {0, 25, 50, 75, 90, 99, 100};

struct calls *profile_add_calls(struct profile *profile, const char *region, bool marked)
{
    struct calls *calls = g_new0(struct calls, 1);

    calls->region = profile_string(profile, region);
    calls->marked = marked;
    for (int i = 0; i < COUNTER_COUNT; i++)
        calls->histogram[i] = g_array_new(FALSE, FALSE, sizeof(struct bucket));
    g_ptr_array_add(profile->calls, calls);
    return calls;
}

void calls_free(void *calls)
{
    for (int i = 0; i < COUNTER_COUNT; i++)
        g_array_unref(((struct calls *)calls)->histogram[i]);
    g_free(calls);
}

int64_t calls_percentile(const struct calls *calls, enum counter counter, int millipercent)
{
    const GArray *histogram = calls->histogram[counter];
    __int128 rank = ((__int128)calls->samples * millipercent + WHOLE - 1) / WHOLE;
    int64_t value = 0;

    for (guint i = 0; i < histogram->len && (i == 0 || rank > 0); i++) {
        value = g_array_index(histogram, struct bucket, i).value;
        rank -= g_array_index(histogram, struct bucket, i).count;
    }
    return value;
}
