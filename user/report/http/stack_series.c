#include "report/http/stack_series.h"

#include "report/digest.h"
#include "report/labels.h"
#include "report/pprof.h"

/* Unless told otherwise, Pyroscope refuses over 16,000 samples or 4 MiB. Alloy sends it only the
 * series that grew or hold something, but also every mapping, and two bytes for each string. */
#define MAX_ACTIVE_SERIES 16000
#define MAX_ACTIVE_BYTES (3 << 20)
/* The most that each takes on the wire, without its text. */
#define SAMPLE_BYTES 128
#define LOCATION_ID_BYTES 3
#define LOCATION_BYTES 40
#define FUNCTION_BYTES 40
#define TEXT_LABELS 7

static const enum counter counts[] = {ALLOCS, BYTES};

#define COUNTS G_N_ELEMENTS(counts)

struct series {
    uint64_t digest;
    uint64_t number;
    int64_t said[COUNTS];
    int64_t unsaid[COUNTS]; /* negative until an estimate is back where it was */
    struct sample *shown;   /* during a scrape */
};

/* Pyroscope and Parca drop a PID, and Alloy would remember every one for ever. */
struct shown_sample {
    struct sample sample;
    struct profile_process program;
};

struct texts {
    const char *text[TEXT_LABELS];
};

struct stack_series {
    unsigned counters;
    uint64_t last_number;
    Checkpoints *checkpoints;
    struct checkpoint *last;
    GHashTable *by_digest;
};

struct scrape {
    struct stack_series *all;
    struct selection result;
    GHashTable *digests; /* of frames and texts */
};

struct stack_series *stack_series_new(unsigned counters, Checkpoints *checkpoints)
{
    /* From the clock, so that no series of an earlier run has the same number. */
    return NEW(struct stack_series, .counters = counters, .checkpoints = checkpoints,
               .last_number = g_get_real_time() * 1000,
               .by_digest = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free));
}

void stack_series_free(struct stack_series *all)
{
    checkpoint_free(all->last);
    g_hash_table_unref(all->by_digest);
    g_free(all);
}

/* ---- From samples to series ---- */

static uint64_t digest_of(const struct scrape *scrape, const void *item, bool is_frame)
{
    uint64_t digest = GPOINTER_TO_SIZE(g_hash_table_lookup(scrape->digests, item));

    if (!digest) {
        digest = is_frame ? frame_address(item) : text_digest(item);
        g_hash_table_insert(scrape->digests, (void *)item, GSIZE_TO_POINTER(digest));
    }
    return digest;
}

static struct texts labels_of(const struct scrape *scrape, const struct sample *sample)
{
    static const struct profile_process no_process;
    const struct profile_process *process = sample->process ? sample->process : &no_process;

    return (struct texts){{process->comm, process->container, process->pod_uid, sample->type,
                           sample->thread, sample->holder,
                           estimate_label(&scrape->result.profile->quality)}};
}

static uint64_t sample_digest(const struct scrape *scrape, const struct sample *sample)
{
    struct texts labels = labels_of(scrape, sample);
    uint64_t digest = sample->stack->truncated;

    for (size_t i = 0; i < TEXT_LABELS; i++)
        digest = digest_add(digest, digest_of(scrape, labels.text[i], false));
    for (guint i = 0; i < sample->stack->depth; i++)
        digest = digest_add(digest, digest_of(scrape, sample->stack->frames[i], true));
    return digest;
}

static struct sample *show(const struct scrape *scrape, const struct sample *like, uint64_t number)
{
    struct shown_sample *shown = NEW(struct shown_sample, .sample = {.serial = number,
                                                                     .stack = like->stack,
                                                                     .type = like->type,
                                                                     .thread = like->thread,
                                                                     .holder = like->holder});

    if (like->process) {
        shown->program = *like->process;
        shown->program.pid = 0;
        shown->sample.process = &shown->program;
    }
    g_ptr_array_add(scrape->result.samples, shown);
    return &shown->sample;
}

static struct series *series_of(const struct scrape *scrape, const struct sample *sample)
{
    uint64_t digest = sample_digest(scrape, sample);
    struct series *series = g_hash_table_lookup(scrape->all->by_digest, &digest);

    if (!series) {
        series = NEW(struct series, .digest = digest, .number = ++scrape->all->last_number);
        g_hash_table_insert(scrape->all->by_digest, &series->digest, series);
    }
    if (!series->shown)
        series->shown = show(scrape, sample, series->number);
    return series;
}

static void add_sample(const struct scrape *scrape, const struct sample *sample)
{
    unsigned counters = scrape->all->counters & sample->counters.measured;
    struct counters now = sample_now(sample);
    struct counters before = checkpoint_counters(scrape->all->last, sample);

    if (!counters)
        return;
    struct series *series = series_of(scrape, sample);

    for (size_t i = 0; i < COUNTS; i++)
        if (counters & HAS(counts[i]))
            series->unsaid[i] += now.value[counts[i]] - before.value[counts[i]];
    /* Pyroscope drops a sample that has any negative value. */
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (counters & HAS(counter) && counter_is(counter, IS_LEVEL))
            series->shown->counters.value[counter] += MAX(now.value[counter], 0);
}

/* ---- Keeping to Pyroscope's limits ---- */

/* 0 if the scraper will find nothing to send on. */
static int64_t activity(const struct series *series)
{
    int64_t sum = counters_held_bytes(&series->shown->counters);

    for (size_t i = 0; i < COUNTS; i++)
        sum += MAX(series->unsaid[i], 0);
    return sum + series->shown->counters.value[LIVE];
}

static int compare_activity(const void *a, const void *b)
{
    const struct series *x = *(struct series *const *)a, *y = *(struct series *const *)b;
    int64_t first = activity(x), second = activity(y);

    return first != second ? (first < second) - (first > second)
                           : (x->number > y->number) - (x->number < y->number);
}

static size_t new_text_bytes(GHashTable *sent, const char *text, size_t most)
{
    size_t length = text && g_hash_table_add(sent, (char *)text) ? strlen(text) : 0;

    return MIN(length, most);
}

static size_t added_bytes(const struct scrape *scrape, GHashTable *sent,
                          const struct sample *sample)
{
    struct texts labels = labels_of(scrape, sample);
    size_t bytes = SAMPLE_BYTES + (size_t)sample->stack->depth * LOCATION_ID_BYTES;

    for (size_t i = 0; i < TEXT_LABELS; i++)
        bytes += new_text_bytes(sent, labels.text[i], MAX_PPROF_LABEL_BYTES);
    for (guint i = 0; i < sample->stack->depth; i++) {
        const struct frame *frame = sample->stack->frames[i];
        const struct function *function = frame->function;

        if (g_hash_table_add(sent, (void *)frame))
            bytes += LOCATION_BYTES;
        if (g_hash_table_add(sent, (void *)function))
            bytes += FUNCTION_BYTES + new_text_bytes(sent, frame_label(function), SIZE_MAX) +
                     new_text_bytes(sent, function->symbol, SIZE_MAX) +
                     new_text_bytes(sent, function->file, SIZE_MAX);
    }
    return bytes;
}

static void move_activity(struct series *from, struct series *to)
{
    for (size_t i = 0; i < COUNTS; i++) {
        int64_t gain = MAX(from->unsaid[i], 0);

        from->unsaid[i] -= gain;
        to->unsaid[i] += gain;
    }
    counters_add(&to->shown->counters, &from->shown->counters);
    from->shown->counters = (struct counters){0};
}

static void fold_smallest(const struct scrape *scrape)
{
    struct series *other = series_of(scrape, &(struct sample){.stack = other_stack()});
    g_autoptr(GPtrArray) active = g_ptr_array_new();
    g_autoptr(GHashTable) sent = g_hash_table_new(NULL, NULL);
    size_t bytes = 0;
    guint kept = 1;

    FOR_EACH_VALUE (struct series, series, scrape->all->by_digest)
        if (series != other && series->shown && activity(series))
            g_ptr_array_add(active, series);
    g_ptr_array_sort(active, compare_activity);
    FOR_EACH_POINTER (struct series, series, active)
        if (++kept > MAX_ACTIVE_SERIES || bytes > MAX_ACTIVE_BYTES ||
            (bytes += added_bytes(scrape, sent, series->shown)) > MAX_ACTIVE_BYTES)
            move_activity(series, other);
}

/* ---- One scrape ---- */

/* Returns whether the series has ended. */
static gboolean settle(void *digest G_GNUC_UNUSED, void *value, void *data G_GNUC_UNUSED)
{
    struct series *series = value;
    struct sample *shown = g_steal_pointer(&series->shown);

    for (size_t i = 0; shown && i < COUNTS; i++) {
        int64_t gain = MAX(series->unsaid[i], 0);

        series->unsaid[i] -= gain;
        series->said[i] += gain;
        shown->counters.value[counts[i]] = series->said[i];
    }
    return !shown;
}

struct selection stack_series_scrape(struct stack_series *all, const struct profile *profile)
{
    g_autoptr(GHashTable) digests = g_hash_table_new(NULL, NULL);
    struct scrape scrape = {all, select_none(profile), digests};

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
        add_sample(&scrape, sample);
    fold_smallest(&scrape);
    g_hash_table_foreach_remove(all->by_digest, settle, NULL);
    /* Levels need no memory of the last scrape. */
    if (all->counters & ALLOCATION_COUNTERS) {
        checkpoint_free(all->last);
        all->last = checkpoint_take(profile, all->checkpoints);
    }
    return scrape.result;
}
