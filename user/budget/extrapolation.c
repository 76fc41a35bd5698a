#include "budget/extrapolation.h"

#include <math.h>

#include "budget/ticks.h"

/* An image that lives through fewer bursts also represents similar images that no burst saw. */
#define MIN_BURSTS 5
/* Such bursts all but replace those whose work was guessed. */
#define KNOWN_WORK_WEIGHT 50
#define BURSTS_FOR_INTERVAL 3
/* Ratio of the totals for costly and for cheap traps, after what ticks tell. */
#define DENSE_SPREAD 3
/* A burst slows the target, which then batches its work differently. */
#define LEAST_ERROR 0.1

struct row_sums {
    int64_t seen[COUNTER_COUNT];
    int64_t shown[COUNTER_COUNT];
    double unseen[COUNTER_COUNT]; /* before scaling */
};

struct image_sums {
    GHashTable *rows; /* key -> struct row_sums */
    guint bursts_before;
    guint bursts_lived; /* up to its last use of the CPU: it may be concluded long after its end */
    bool concluded;
    bool has_known_work;
    double counted_work_ns[TRAP_GUESSES];
    double uncounted_work_ns;
    double seen[COUNTER_COUNT];

    /* The burst being read. */
    double weight[TRAP_GUESSES];
    double stands_for_ns;
    struct split burst;
    double in_burst[COUNTER_COUNT];

    /* Sums over all bursts; x is the work that a burst represents, y the events, t the ticks. */
    double x, xx;
    double y[TRAP_GUESSES][COUNTER_COUNT], xy[COUNTER_COUNT], ty[COUNTER_COUNT], yy[COUNTER_COUNT];
    struct ticks ticks;
    struct correction correction;
};

struct totals {
    double seen[COUNTER_COUNT];
    double unseen[TRAP_GUESSES][COUNTER_COUNT];
    double variance[COUNTER_COUNT];
};

struct extrapolation {
    GHashTable *images;  /* id -> struct image_sums */
    GPtrArray *in_burst; /* the images that the burst being read stands for */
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
    return NEW(struct extrapolation, .images = g_hash_table_new_full(NULL, NULL, NULL, free_image),
               .in_burst = g_ptr_array_new());
}

void extrapolation_free(struct extrapolation *extrapolation)
{
    g_hash_table_unref(extrapolation->images);
    g_ptr_array_unref(extrapolation->in_burst);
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

void extrapolation_add_usage(struct extrapolation *extrapolation, uint32_t id, bool counted,
                             const struct split *split)
{
    struct image_sums *image = get_image(extrapolation, id);

    image->bursts_lived = extrapolation->bursts - image->bursts_before;
    for (int guess = 0; counted && guess < TRAP_GUESSES; guess++)
        image->counted_work_ns[guess] += split->work_ns[guess];
    if (counted)
        return;
    image->uncounted_work_ns += split->work_ns[LIKELY_TRAPS];
    image->ticks.between_bursts += split->ticks;
}

static bool is_scaled(const struct image_sums *image)
{
    /* An image present from the start could not have been missed, so it represents no others. */
    return image->bursts_before == 0 || image->has_known_work || image->bursts_lived >= MIN_BURSTS;
}

void extrapolation_add_burst(struct extrapolation *extrapolation, uint32_t id,
                             const struct split *split, double stands_for_ns)
{
    struct image_sums *image = get_image(extrapolation, id);

    image->has_known_work |= split->is_work_known && stands_for_ns > 0;
    /* Or a lucky early look at a process that mostly sleeps would outweigh its whole periods. */
    if (!split->is_work_known && image->bursts_before == 0 && image->uncounted_work_ns > 0)
        stands_for_ns = MIN(stands_for_ns, image->uncounted_work_ns);
    image->stands_for_ns = stands_for_ns * (split->is_work_known ? KNOWN_WORK_WEIGHT : 1);
    image->burst = *split;
    if (split->work_ns[LIKELY_TRAPS] > 0)
        g_ptr_array_add(extrapolation->in_burst, image);
}

/* Short processes are weighed as one. One that was found running shows only its later part. */
void extrapolation_weigh_burst(struct extrapolation *extrapolation)
{
    GPtrArray *images = extrapolation->in_burst;
    double pool_ns = 0, pool_work_ns[TRAP_GUESSES] = {0};

    FOR_EACH_POINTER (const struct image_sums, image, images) {
        if (is_scaled(image))
            continue;
        pool_ns += image->stands_for_ns;
        for (int guess = 0; guess < TRAP_GUESSES; guess++)
            pool_work_ns[guess] += image->burst.work_ns[guess];
    }
    for (guint i = images->len; i-- > 0;) {
        struct image_sums *image = images->pdata[i];

        for (int guess = 0; guess < TRAP_GUESSES; guess++)
            image->weight[guess] = is_scaled(image)
                                       ? image->stands_for_ns / image->burst.work_ns[guess]
                                       : pool_ns / pool_work_ns[guess];
        if (image->weight[LIKELY_TRAPS] <= 0)
            g_ptr_array_remove_index_fast(images, i);
    }
}

static struct correction correction_of(const struct image_sums *image)
{
    return ticks_correction(&image->ticks, image->x, image->xx, image->uncounted_work_ns,
                            image->y[COSTLY_TRAPS][ALLOCS] / image->y[CHEAP_TRAPS][ALLOCS]);
}

static void add_burst(struct image_sums *image)
{
    double weight = image->weight[LIKELY_TRAPS], x = weight * image->burst.work_ns[LIKELY_TRAPS];
    double ticks = weight * image->burst.ticks;

    image->x += x;
    image->xx += x * x;
    ticks_add_burst(&image->ticks, x, weight, &image->burst);
    for (int i = 0; i < COUNTER_COUNT; i++) {
        double y = weight * image->in_burst[i];

        for (int guess = 0; guess < TRAP_GUESSES; guess++)
            image->y[guess][i] += image->weight[guess] * image->in_burst[i];
        image->xy[i] += x * y;
        image->ty[i] += ticks * y;
        image->yy[i] += y * y;
        image->in_burst[i] = 0;
    }
    image->weight[LIKELY_TRAPS] = 0;
    image->correction = correction_of(image);
}

void extrapolation_end_burst(struct extrapolation *extrapolation)
{
    FOR_EACH_POINTER (struct image_sums, image, extrapolation->in_burst)
        add_burst(image);
    extrapolation->bursts += extrapolation->in_burst->len > 0;
    g_ptr_array_set_size(extrapolation->in_burst, 0);
}

/* `weighed` is the weighted sum over bursts. The image may have done no work in any burst. */
static double unseen_of(const struct image_sums *image, enum trap_guess guess, double weighed,
                        double seen)
{
    double counted = image->counted_work_ns[guess];

    if (!is_scaled(image))
        return weighed;
    if (image->x > 0)
        return weighed * image->correction.factor * image->uncounted_work_ns / image->x;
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

        int64_t estimate = row->seen[i] + rounded(unseen_of(image, LIKELY_TRAPS, row->unseen[i],
                                                            (double)row->seen[i]));

        /* Never decrease before the end: a metrics scraper would read that as a restart. */
        if (image->concluded)
            row->shown[i] = estimate;
        else if (!extrapolation->in_burst->len)
            row->shown[i] = MAX(row->shown[i], estimate);
        counters->value[i] = row->shown[i];
    }
}

/* Of the logarithm of y over x^(1 - trust) * t^trust, which is what a scaled estimate is. */
static double relative_variance(const struct image_sums *image, enum counter counter)
{
    double trust = image->correction.trust, y = image->y[LIKELY_TRAPS][counter];
    double a = y > 0 ? 1 / y : 0, b = (1 - trust) / image->x,
           c = trust ? trust / image->ticks.t : 0;

    return a * a * image->yy[counter] + b * b * image->xx + c * c * image->ticks.tt +
           2 * (b * c * image->ticks.xt - a * b * image->xy[counter] - a * c * image->ty[counter]);
}

static void add_image(const struct image_sums *image, struct totals *totals)
{
    bool scaled = is_scaled(image) && image->x > 0;

    for (int i = 0; i < COUNTER_COUNT; i++) {
        double likely = unseen_of(image, LIKELY_TRAPS, image->y[LIKELY_TRAPS][i], image->seen[i]);

        totals->seen[i] += image->seen[i];
        if (likely <= 0)
            continue;
        totals->variance[i] +=
            scaled ? likely * likely * MAX(relative_variance(image, i), 0) : image->yy[i];
        for (int guess = 0; guess < TRAP_GUESSES; guess++) {
            double unseen = unseen_of(image, guess, image->y[guess][i], image->seen[i]);

            totals->unseen[guess][i] +=
                likely * pow(unseen / likely, scaled ? 1 - image->correction.trust : 1);
        }
    }
}

static struct totals sum_up(const struct extrapolation *extrapolation)
{
    struct totals totals = extrapolation->forgotten;

    FOR_EACH_VALUE (const struct image_sums, image, extrapolation->images)
        add_image(image, &totals);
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
    struct image_sums *sums = get_image(extrapolation, image);

    sums->concluded = true;
    sums->correction = correction_of(sums);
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
        add_image(image, &extrapolation->forgotten);
        g_hash_table_iter_remove(&each);
    }
}

void extrapolation_intervals(const struct extrapolation *extrapolation, struct counters estimates,
                             struct quality *quality)
{
    quality->has_interval = 0;
    if (extrapolation->bursts < BURSTS_FOR_INTERVAL)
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
        double chance = hypot(t * sqrt(totals.variance[i]) / likely, LEAST_ERROR);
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
