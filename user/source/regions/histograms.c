#include "source/regions/histograms.h"

#include "profile/calls.h"

struct histograms {
    struct profile *profile;
    GHashTable *by_key; /* struct calls */
};

static void read_region(void *data, const void *key, const void *value)
{
    struct histograms *histograms = data;
    const struct region *region = value;
    void *number = GSIZE_TO_POINTER(*(const uint64_t *)key);
    struct calls *calls = g_hash_table_lookup(histograms->by_key, number);

    if (!calls) {
        g_autofree char *name = g_strndup(region->name, sizeof(region->name));

        calls = profile_add_calls(histograms->profile, *name ? name : "[unnamed]", true);
        g_hash_table_insert(histograms->by_key, number, calls);
    }
    calls->samples = region->samples;
    calls->lost = region->lost;
    calls->allocs_elsewhere = region->allocs_elsewhere;
    calls->measured = region->without_peak ? ~HAS(PEAK_BYTES) : ~0U;
    calls->unmatched_ends = region->unmatched_ends;
    calls->left_open = MAX(region->begun - region->samples - region->lost, 0);
}

static void read_bucket(void *data, const void *raw_key, const void *value)
{
    const struct bucket_key *key = raw_key;
    const struct bucket_count *count = value;
    struct calls *calls =
        g_hash_table_lookup(((struct histograms *)data)->by_key, GSIZE_TO_POINTER(key->region));
    struct bucket bucket = {count->highest, count->count};

    if (calls && bucket.count > 0 && key->measure < MEASURE_COUNT)
        g_array_append_val(
            calls->histogram[key->measure == MEASURE_LIVE ? LIVE : tally_counters[key->measure]],
            bucket);
}

static int compare_calls(const void *a, const void *b)
{
    const struct calls *x = *(struct calls *const *)a, *y = *(struct calls *const *)b;

    return x->region == y->region ? x->marked - y->marked : strcmp(x->region, y->region);
}

void read_histograms(const struct context *context, const GPtrArray *functions)
{
    g_autoptr(GHashTable) by_key = g_hash_table_new(NULL, NULL);
    struct profile *profile = context->profile;
    struct histograms histograms = {profile, by_key};

    g_ptr_array_set_size(profile->data.calls, 0);
    for (guint i = 0; i < functions->len; i++)
        g_hash_table_insert(by_key, GSIZE_TO_POINTER(i + 1),
                            profile_add_calls(profile, functions->pdata[i], false));
    map_read(MAP(context->kernel, regions, regions), read_region, &histograms);
    if (profile->data.calls->len)
        map_read(MAP(context->kernel, regions, call_buckets), read_bucket, &histograms);
    FOR_EACH_POINTER (struct calls, calls, profile->data.calls)
        calls_complete(calls, calls->measured & profile->data.measured & ~HAS(AT_PEAK_BYTES));
    g_ptr_array_sort(profile->data.calls, compare_calls);
}
