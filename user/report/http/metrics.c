#include "report/http/metrics.h"

#include <inttypes.h>

#include "report/grid.h"
#include "report/http/exposition.h"
#include "report/http/gc_metrics.h"
#include "report/labels.h"
#include "report/resident.h"

#define MAX_LABEL_WIDTH 200
#define MAX_RESTING_SERIES (4 * MAX_METRIC_ROWS)

/* The rows of one name. Unlike theirs, its counts are kept when a sample is trimmed. */
struct series {
    char *labels;
    struct counters sum;
    struct counters said;
    const struct sample *last_added; /* NULL if the profile no longer has any of its samples */
    bool was_shown;
    GList resting; /* its place in that queue; `data` is NULL if it has none */
};

struct metrics {
    struct view view;
    Checkpoints *checkpoints;
    struct checkpoint *last;
    struct counters totals;
    int64_t lost;
    struct gc_metrics *gc;
    GQueue resting; /* series that were shown and have no samples now, the latest first */
    GHashTable *by_labels;
    GHashTable *by_key; /* during one scrape */
};

static void free_series(void *series)
{
    g_free(((struct series *)series)->labels);
    g_free(series);
}

struct metrics *metrics_new(const struct view *view, Checkpoints *checkpoints)
{
    return NEW(struct metrics, .view = *view, .checkpoints = checkpoints, .gc = gc_metrics_new(),
               .by_labels = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_series),
               .by_key = g_hash_table_new_full(group_key_hash, group_key_equal, g_free, NULL));
}

void metrics_free(struct metrics *metrics)
{
    checkpoint_free(metrics->last);
    gc_metrics_free(metrics->gc);
    g_hash_table_unref(metrics->by_labels);
    g_hash_table_unref(metrics->by_key);
    g_free(metrics);
}

/* Names are printable, so there is no newline to escape. */
static void append_label(GString *labels, const char *name, const char *value)
{
    g_autofree char *text = shorten(value, MAX_LABEL_WIDTH);

    g_string_append_printf(labels, "%s%s=\"", labels->len ? "," : "", name);
    for (const char *at = text; *at; at++) {
        if (*at == '"' || *at == '\\')
            g_string_append_c(labels, '\\');
        g_string_append_c(labels, *at);
    }
    g_string_append_c(labels, '"');
}

static struct series *series_of(struct metrics *metrics, const struct group_key *key)
{
    struct series *series = g_hash_table_lookup(metrics->by_key, key);

    if (series)
        return series;
    g_autoptr(GString) labels = g_string_new(NULL);

    for (int k = 0; k < metrics->view.key_count; k++) {
        g_autofree char *value = lasting_key_label(key, metrics->view.keys[k]);

        append_label(labels, key_word(metrics->view.keys[k]), value);
    }
    if (key->pod_uid)
        append_label(labels, "pod_uid", key->pod_uid);
    series = g_hash_table_lookup(metrics->by_labels, labels->str);
    if (!series) {
        series = NEW(struct series, .labels = g_strdup(labels->str));
        g_hash_table_insert(metrics->by_labels, series->labels, series);
    }
    g_hash_table_insert(metrics->by_key, g_memdup2(key, sizeof(*key)), series);
    return series;
}

static void charge(void *data, const struct group_key *key, const struct sample *sample,
                   guint frame G_GNUC_UNUSED)
{
    struct metrics *metrics = data;
    struct series *series = series_of(metrics, key);
    struct counters before = checkpoint_counters(metrics->last, sample), now = sample_now(sample);

    if (series->last_added == sample)
        return;
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        if (!counter_is(counter, IS_LEVEL))
            series->sum.value[counter] -= before.value[counter];
        else if (!series->last_added)
            series->sum.value[counter] = 0;
    }
    counters_add(&series->sum, &now);
    series->last_added = sample;
}

/* A count whose estimate was revised downwards waits until the estimate is back. */
static void advance(struct counters *said, const struct counters *now)
{
    said->measured = now->measured;
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (counter_is(counter, IS_LEVEL) || now->value[counter] > said->value[counter])
            said->value[counter] = now->value[counter];
}

static int compare_series(const void *a, const void *b, void *metric)
{
    const struct series *x = *(struct series *const *)a, *y = *(struct series *const *)b;
    int64_t first = x->said.value[*(enum counter *)metric];
    int64_t second = y->said.value[*(enum counter *)metric];

    return first != second ? (first < second) - (first > second) : strcmp(x->labels, y->labels);
}

/* When a program runs again, its series must go on from where it was. */
static void set_resting(struct metrics *metrics, struct series *series, bool rests)
{
    if (rests && !series->resting.data)
        g_queue_push_head_link(&metrics->resting, &series->resting);
    else if (!rests && series->resting.data)
        g_queue_unlink(&metrics->resting, &series->resting);
    series->resting.data = rests ? series : NULL;
}

/* Returns every series that has samples, the largest first. */
static GPtrArray *update(struct metrics *metrics, const struct profile *profile)
{
    GPtrArray *all = g_ptr_array_new();
    GHashTableIter each;
    void *value;

    selection_visit(ALL_OF(profile), &metrics->view, charge, metrics);
    g_hash_table_remove_all(metrics->by_key);
    checkpoint_free(metrics->last);
    metrics->last = checkpoint_take(profile, metrics->checkpoints);
    advance(&metrics->totals, &metrics->last->totals);
    metrics->lost = MAX(metrics->lost, profile->quality.lost);
    for (g_hash_table_iter_init(&each, metrics->by_labels);
         g_hash_table_iter_next(&each, NULL, &value);) {
        struct series *series = value;

        set_resting(metrics, series, series->was_shown && !series->last_added);
        if (g_steal_pointer(&series->last_added)) {
            advance(&series->said, &series->sum);
            g_ptr_array_add(all, series);
        } else if (!series->was_shown) {
            g_hash_table_iter_remove(&each);
        }
    }
    while (metrics->resting.length > MAX_RESTING_SERIES) {
        const struct series *oldest = g_queue_pop_tail_link(&metrics->resting)->data;

        g_hash_table_remove(metrics->by_labels, oldest->labels);
    }
    g_ptr_array_sort_with_data(all, compare_series, &metrics->view.metric);
    return all;
}

static void write_top(FILE *out, enum counter counter, struct series *const *top, guint count)
{
    g_autofree char *name = g_strconcat("top_", counter_table[counter].prometheus_name, NULL);
    g_autofree char *help = g_strconcat(counter_table[counter].meaning, ", for the top rows", NULL);

    write_family(out, name, help);
    for (guint i = 0; i < count; i++)
        if (top[i]->said.measured & HAS(counter))
            fprintf(out, "allocprof_%s{%s} %" PRId64 "\n", name, top[i]->labels,
                    top[i]->said.value[counter]);
}

static void write_quality(FILE *out, const struct profile *profile)
{
    const struct quality *quality = &profile->quality;
    const char *method = estimate_label(quality);

    write_single(out, "warnings", "Warnings that the report holds now", quality->diagnostics->len);
    write_family(out, "probe_cpu_seconds", "An estimate of what the probes have cost the targets");
    fprintf(out, "allocprof_probe_cpu_seconds %.6f\n", (double)profile->run.probe_cost_ns / 1e9);
    write_family(out, "estimated", "1 if figures are estimates");
    fprintf(out, "allocprof_estimated{method=\"%s\"} %d\n", method ? method : "none", !!method);
    if (quality->has_interval)
        write_family(out, "total_bound", "The ends of the 95% interval of an estimated total");
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (quality->has_interval & HAS(counter))
            fprintf(out,
                    "allocprof_total_bound{counter=\"%s\",end=\"low\"} %" PRId64 "\n"
                    "allocprof_total_bound{counter=\"%s\",end=\"high\"} %" PRId64 "\n",
                    counter_name(counter), quality->interval[counter].low, counter_name(counter),
                    quality->interval[counter].high);
}

static void write_resident(FILE *out, const struct profile *profile)
{
    struct resident_sum sum = resident_sum(profile);
    struct memory memory = sum.have_ended ? (struct memory){0} : sum.memory;

    write_single(out, "resident_bytes", "The resident memory of the running targets",
                 memory.rss_end);
    write_single(out, "anonymous_bytes", "Their anonymous memory, resident or swapped",
                 memory.anon_end);
    write_single(out, "anonymous_growth_bytes", "Its change while they were profiled",
                 memory.anon_end - memory.anon_start);
}

void metrics_write(FILE *out, struct metrics *metrics, const struct profile *profile)
{
    g_autoptr(GPtrArray) all = update(metrics, profile);
    guint top = metrics->view.top ? MIN(metrics->view.top, MAX_METRIC_ROWS) : MAX_METRIC_ROWS;

    top = MIN(top, all->len);
    for (guint i = 0; i < top; i++)
        ((struct series *)all->pdata[i])->was_shown = true;
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        if (!(metrics->totals.measured & HAS(counter)))
            continue;
        /* The plain name is that of the processes' whole resident size. */
        write_single(out,
                     counter == RESIDENT_BYTES ? "attributed_resident_bytes"
                                               : counter_table[counter].prometheus_name,
                     counter_table[counter].meaning, metrics->totals.value[counter]);
        if (!counter_is(counter, IS_MAXIMUM))
            write_top(out, counter, (struct series *const *)all->pdata, top);
    }
    write_single(out, "rows", "Rows in the profile, of which the top ones have series", all->len);
    write_resident(out, profile);
    gc_metrics_write(out, metrics->gc, profile);
    write_single(out, "lost_events_total", "Events that could not be attributed", metrics->lost);
    write_quality(out, profile);
}
