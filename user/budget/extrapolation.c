#include "budget/extrapolation.h"

#include <math.h>

/* An image that lives through fewer bursts also represents similar images that no burst saw. */
#define MIN_BURSTS 5
/* Ratio of the totals for costly and for cheap traps. Redis has about 3, and sqlite3 over 10. */
#define DENSE_SPREAD 8

struct row_sums {
    int64_t seen[COUNTER_COUNT];
    int64_t shown[COUNTER_COUNT];
    double unseen[COUNTER_COUNT]; /* before scaling */
};

struct image_sums {
    GHashTable *rows; /* key -> struct row_sums */
    guint bursts_before;
    bool concluded;
    double counted_work_ns[TRAP_GUESSES];
    double uncounted_work_ns;
    double seen[COUNTER_COUNT];

    /* The burst being read. */
    double weight[TRAP_GUESSES];
    double stands_for_ns[TRAP_GUESSES];
    double in_burst[COUNTER_COUNT];

    /* Sums over all bursts; x is the work that a burst represents, and y the events. */
    double x[TRAP_GUESSES], xx;
    double y[TRAP_GUESSES][COUNTER_COUNT], xy[COUNTER_COUNT], yy[COUNTER_COUNT];
};

struct totals {
    double seen[COUNTER_COUNT];
    double unseen[TRAP_GUESSES][COUNTER_COUNT];
    double variance[COUNTER_COUNT];
};

struct extrapolation {
    GHashTable *images;  /* id -> struct image_sums */
    GPtrArray *in_burst; /* images that ran in the current burst; NULL outside a burst */
    double burst_ns, mean_pause_ns;
    guint bursts;
    struct totals forgotten;
};

static void free_image(void *image)
{
    g_hash_table_unref(((struct image_sums *)image)->rows);
    g_free(image);
}

struct extrapolation *extrapolation_new(void)
{
    return NEW(struct extrapolation, .images = g_hash_table_new_full(NULL, NULL, NULL, free_image));
}

void extrapolation_free(struct extrapolation *extrapolation)
{
    if (extrapolation)
        g_hash_table_unref(extrapolation->images);
    g_free(extrapolation);
}

static struct image_sums *get_image(struct extrapolation *extrapolation, uint32_t id)
{
    struct image_sums *image = g_hash_table_lookup(extrapolation->images, GUINT_TO_POINTER(id));

    if (!image) {
        image = NEW(struct image_sums, .rows = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                    .bursts_before = extrapolation->bursts);
        g_hash_table_insert(extrapolation->images, GUINT_TO_POINTER(id), image);
    }
    return image;
}

/* How long the burst's work would have taken without probes. */
static double time_unprobed(double burst_ns, const struct split *split, enum trap_guess guess)
{
    double work = split->work_ns[guess], cpu = MAX(split->cpu_ns, work);

    /* Probes do not make sleep longer, but a wait for a CPU grows with the CPU time. */
    return split->had_idled && cpu < burst_ns ? burst_ns - cpu + work : burst_ns * work / cpu;
}

void extrapolation_add_usage(struct extrapolation *extrapolation, uint32_t id, bool counted,
                             const struct split *split)
{
    struct image_sums *image = get_image(extrapolation, id);

    if (!counted) {
        image->uncounted_work_ns += split->work_ns[LIKELY_TRAPS];
        return;
    }
    for (int guess = 0; guess < TRAP_GUESSES; guess++)
        image->counted_work_ns[guess] += split->work_ns[guess];
    if (!extrapolation->in_burst || split->work_ns[LIKELY_TRAPS] <= 0)
        return;
    for (int guess = 0; guess < TRAP_GUESSES; guess++) {
        image->weight[guess] =
            extrapolation->mean_pause_ns / time_unprobed(extrapolation->burst_ns, split, guess);
        image->stands_for_ns[guess] = image->weight[guess] * split->work_ns[guess];
    }
    g_ptr_array_add(extrapolation->in_burst, image);
}

void extrapolation_begin_burst(struct extrapolation *extrapolation, double length_ns,
                               double mean_pause_ns)
{
    extrapolation->in_burst = g_ptr_array_new();
    extrapolation->burst_ns = length_ns;
    extrapolation->mean_pause_ns = mean_pause_ns;
}

static void add_burst(struct image_sums *image)
{
    double x = image->stands_for_ns[LIKELY_TRAPS];

    for (int guess = 0; guess < TRAP_GUESSES; guess++)
        image->x[guess] += image->stands_for_ns[guess];
    image->xx += x * x;
    for (int i = 0; i < COUNTER_COUNT; i++) {
        double y = image->weight[LIKELY_TRAPS] * image->in_burst[i];

        for (int guess = 0; guess < TRAP_GUESSES; guess++)
            image->y[guess][i] += image->weight[guess] * image->in_burst[i];
        image->xy[i] += x * y;
        image->yy[i] += y * y;
        image->in_burst[i] = 0;
    }
    image->weight[LIKELY_TRAPS] = 0;
}

void extrapolation_end_burst(struct extrapolation *extrapolation)
{
    g_autoptr(GPtrArray) images = g_steal_pointer(&extrapolation->in_burst);

    for (guint i = 0; i < images->len; i++)
        add_burst(images->pdata[i]);
    extrapolation->bursts++;
}

static bool is_scaled(const struct extrapolation *extrapolation, const struct image_sums *image)
{
    /* An image present from the start could not have been missed, so it represents no others. */
    return image->bursts_before == 0 || extrapolation->bursts - image->bursts_before >= MIN_BURSTS;
}

/* `weighed` is the weighted sum over bursts. The image may have done no work in any burst. */
static double unseen_of(const struct extrapolation *extrapolation, const struct image_sums *image,
                        enum trap_guess guess, double weighed, double seen)
{
    double counted = image->counted_work_ns[guess];

    if (!is_scaled(extrapolation, image))
        return weighed;
    if (image->x[guess] > 0)
        return weighed * image->uncounted_work_ns / image->x[guess];
    return counted > 0 ? seen * image->uncounted_work_ns / counted : 0;
}

static int64_t rounded(double value)
{
    return llround(CLAMP(value, -0x1p62, 0x1p62));
}

void extrapolate_row(struct extrapolation *extrapolation, uint32_t image_id, uint64_t key,
                     struct counters *counters)
{
    struct image_sums *image = get_image(extrapolation, image_id);
    struct row_sums *row = g_hash_table_lookup(image->rows, GSIZE_TO_POINTER(key));

    if (!row)
        g_hash_table_insert(image->rows, GSIZE_TO_POINTER(key), row = g_new0(struct row_sums, 1));
    for (int i = 0; i < COUNTER_COUNT; i++) {
        double more = (double)(counters->value[i] - row->seen[i]);

        row->seen[i] = counters->value[i];
        row->unseen[i] += more * image->weight[LIKELY_TRAPS];
        image->seen[i] += more;
        image->in_burst[i] += image->weight[LIKELY_TRAPS] > 0 ? more : 0;

        int64_t estimate = row->seen[i] + rounded(unseen_of(extrapolation, image, LIKELY_TRAPS,
                                                            row->unseen[i], (double)row->seen[i]));

        /* Never decrease before the end: a metrics scraper would read that as a restart. */
        if (image->concluded)
            row->shown[i] = estimate;
        else if (!extrapolation->in_burst)
            row->shown[i] = MAX(row->shown[i], estimate);
        counters->value[i] = row->shown[i];
    }
}

static void add_image(const struct extrapolation *extrapolation, const struct image_sums *image,
                      struct totals *totals)
{
    double x = image->x[LIKELY_TRAPS];
    bool scaled = is_scaled(extrapolation, image) && x > 0;
    double scale = scaled ? image->uncounted_work_ns / x : 1;

    for (int i = 0; i < COUNTER_COUNT; i++) {
        double rate = scaled ? image->y[LIKELY_TRAPS][i] / x : 0;
        double squares = image->yy[i] - 2 * rate * image->xy[i] + rate * rate * image->xx;

        totals->seen[i] += image->seen[i];
        totals->variance[i] += scale * scale * MAX(squares, 0);
        for (int guess = 0; guess < TRAP_GUESSES; guess++)
            totals->unseen[guess][i] +=
                unseen_of(extrapolation, image, guess, image->y[guess][i], image->seen[i]);
    }
}

static struct totals sum_up(const struct extrapolation *extrapolation)
{
    struct totals totals = extrapolation->forgotten;

    FOR_EACH_VALUE (const struct image_sums, image, extrapolation->images)
        add_image(extrapolation, image, &totals);
    return totals;
}

void extrapolate_lost(const struct extrapolation *extrapolation, struct counters *counters)
{
    struct totals totals = sum_up(extrapolation);

    for (int i = 0; i < COUNTER_COUNT; i++)
        if (totals.seen[i] > 0)
            counters->value[i] += rounded((double)counters->value[i] *
                                          totals.unseen[LIKELY_TRAPS][i] / totals.seen[i]);
}

void extrapolation_conclude(struct extrapolation *extrapolation, uint32_t image)
{
    get_image(extrapolation, image)->concluded = true;
}

void extrapolation_forget(struct extrapolation *extrapolation, image_test *is_gone,
                          const void *data)
{
    GHashTableIter each;
    void *id, *image;

    for (g_hash_table_iter_init(&each, extrapolation->images);
         g_hash_table_iter_next(&each, &id, &image);) {
        if (!is_gone(data, GPOINTER_TO_UINT(id)))
            continue;
        add_image(extrapolation, image, &extrapolation->forgotten);
        g_hash_table_iter_remove(&each);
    }
}

void extrapolation_intervals(const struct extrapolation *extrapolation, struct counters estimates,
                             struct quality *quality)
{
    quality->has_interval = 0;
    if (extrapolation->bursts < MIN_BURSTS)
        return;
    struct totals totals = sum_up(extrapolation);
    double freedom = extrapolation->bursts - 1;
    /* Student's t at 97.5%, for a variance that was taken around the sample's own mean. */
    double t = (1.96 + 2.4 / freedom + 3.5 / (freedom * freedom)) * sqrt(1 + 1 / freedom);

    for (int i = 0; i < COUNTER_COUNT; i++) {
        double likely = totals.unseen[LIKELY_TRAPS][i], seen = totals.seen[i];

        /* A counter with no events in any burst gets no interval. */
        if (!(estimates.measured & HAS(i)) || likely <= 0)
            continue;
        /* Errors are multiplicative, as a rate is never negative and has a long tail. */
        double chance = t * sqrt(totals.variance[i]) / likely;
        double below = hypot(chance, log(likely / totals.unseen[CHEAP_TRAPS][i]));
        double above = hypot(chance, log(totals.unseen[COSTLY_TRAPS][i] / likely));
        /* The estimate also includes lost events, and the excess of rows kept from decreasing. */
        double all = (double)estimates.value[i] / (seen + likely);

        quality->interval[i] = (struct interval){rounded(all * (seen + likely * exp(-below))),
                                                 rounded(all * (seen + likely * exp(above)))};
        quality->has_interval |= HAS(i);
    }
}

bool extrapolation_is_too_dense(const struct extrapolation *extrapolation)
{
    struct totals totals = sum_up(extrapolation);

    for (int i = 0; i < COUNTER_COUNT; i++)
        if (totals.seen[i] + totals.unseen[COSTLY_TRAPS][i] >
            DENSE_SPREAD * (totals.seen[i] + totals.unseen[CHEAP_TRAPS][i]))
            return true;
    return false;
}
