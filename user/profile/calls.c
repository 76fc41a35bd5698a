#include "profile/calls.h"

#define WHOLE 100000

const int usual_percentiles[USUAL_PERCENTILE_COUNT] = {0, 25, 50, 75, 90, 99, 100};

struct calls *profile_add_calls(struct profile *profile, const char *region, bool marked)
{
    struct calls *calls =
        NEW(struct calls, .region = profile_string(profile, region), .marked = marked);

    for (int i = 0; i < COUNTER_COUNT; i++)
        calls->histogram[i] = ARRAY_OF(struct bucket);
    g_ptr_array_add(profile->data.calls, calls);
    return calls;
}

void calls_free(void *calls)
{
    for (int i = 0; i < COUNTER_COUNT; i++)
        g_array_unref(((struct calls *)calls)->histogram[i]);
    g_free(calls);
}

static int64_t total_count(const GArray *histogram)
{
    int64_t total = 0;

    FOR_EACH (const struct bucket, bucket, histogram)
        total += bucket->count;
    return total;
}

static int compare_buckets(const void *a, const void *b)
{
    const struct bucket *x = a, *y = b;

    return (x->value > y->value) - (x->value < y->value);
}

void calls_complete(struct calls *calls, unsigned measured)
{
    calls->measured = measured;
    /* While calls go on, buckets may have been read later than the number of samples. */
    for (int i = 0; i < COUNTER_COUNT; i++)
        calls->samples = MAX(calls->samples, total_count(calls->histogram[i]));
    for (int i = 0; i < COUNTER_COUNT; i++) {
        struct bucket zeros = {0, calls->samples - total_count(calls->histogram[i])};

        if (zeros.count)
            g_array_append_val(calls->histogram[i], zeros);
        g_array_sort(calls->histogram[i], compare_buckets);
    }
}

/* Whether `function` is `name`, or is that with argument labels. */
static bool is_spelled(const char *name, const char *function)
{
    if (!g_str_has_prefix(function, name))
        return false;
    const char *labels = function + strlen(name);

    return !*labels || (*labels == '(' && labels[strcspn(labels, ") ")] == ')' &&
                        !labels[strcspn(labels, ")") + 1]);
}

bool calls_name_matches(const char *name, const char *region)
{
    const char *colon = strchr(region, ':'), *function = colon ? colon + 1 : region;
    const char *dot = function + strcspn(function, ". :<(");

    return is_spelled(name, region) || is_spelled(name, function) ||
           (*dot == '.' && is_spelled(name, dot + 1));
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
