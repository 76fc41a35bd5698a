#include "report/http/gc_metrics.h"

#include <inttypes.h>

#include "report/http/exposition.h"

#define GENERATIONS 3
#define NS_PER_SECOND 1000000000
#define AT(field) offsetof(struct gc_figures, field)

static const struct family {
    const char *name, *help;
    size_t field;
    bool is_time, is_maximum;
} families[] = {
    {"gc_collections_total", "Garbage collections", AT(collections), false, false},
    {"gc_collected_objects_total", "Objects that they freed", AT(collected), false, false},
    {"gc_uncollectable_objects_total", "Unreachable objects that they could not free",
     AT(uncollectable), false, false},
    {"gc_pause_seconds_total", "The time that they took", AT(pause_ns), true, false},
    {"gc_longest_pause_seconds", "The longest of them since profiling began", AT(longest_pause_ns),
     true, true},
};

#define FAMILIES G_N_ELEMENTS(families)

struct gc_metrics {
    int64_t said[FAMILIES][GENERATIONS]; /* or NOT_MEASURED */
};

struct gc_metrics *gc_metrics_new(void)
{
    struct gc_metrics *metrics = g_new(struct gc_metrics, 1);

    for (size_t f = 0; f < FAMILIES; f++)
        for (int generation = 0; generation < GENERATIONS; generation++)
            metrics->said[f][generation] = NOT_MEASURED;
    return metrics;
}

void gc_metrics_free(struct gc_metrics *metrics)
{
    g_free(metrics);
}

static int64_t total_of(const struct profile *profile, const struct family *family, int generation)
{
    int64_t total = NOT_MEASURED;

    FOR_EACH_POINTER (const struct gc_figures, gc, profile->data.gc) {
        int64_t value = G_STRUCT_MEMBER(int64_t, gc, family->field);

        /* The figures come from the targets' memory, so a sum may be of any size. */
        if (gc->generation == generation && value >= 0)
            total = family->is_maximum || total == NOT_MEASURED
                        ? MAX(total, value)
                        : total + MIN(value, INT64_MAX - total);
    }
    return total;
}

static void write_generations(FILE *out, const struct family *family, const int64_t *values)
{
    bool has_heading = false;

    for (int generation = 0; generation < GENERATIONS; generation++) {
        int64_t value = values[generation];

        if (value == NOT_MEASURED)
            continue;
        if (!has_heading)
            write_family(out, family->name, family->help);
        has_heading = true;
        fprintf(out, "allocprof_%s{generation=\"%d\"} ", family->name, generation);
        if (family->is_time)
            fprintf(out, "%" PRId64 ".%09" PRId64 "\n", value / NS_PER_SECOND,
                    value % NS_PER_SECOND);
        else
            fprintf(out, "%" PRId64 "\n", value);
    }
}

static void write_heap(FILE *out, const struct profile *profile)
{
    g_autoptr(GHashTable) running = g_hash_table_new(NULL, NULL);
    int64_t total = 0;
    bool is_known = false;

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        if (!process->ended)
            g_hash_table_add(running, GINT_TO_POINTER(process->pid));
    /* Backwards, as the earlier rows of a PID are those of programs that have ended. */
    for (guint i = profile->data.gc->len; i-- > 0;) {
        const struct gc_figures *gc = profile->data.gc->pdata[i];
        const GArray *sizes = gc->heap_bytes;

        is_known |= sizes->len > 0;
        if (g_hash_table_remove(running, GINT_TO_POINTER(gc->pid)) && sizes->len)
            total += CLAMP(g_array_index(sizes, int64_t, sizes->len - 1), 0, INT64_MAX - total);
    }
    if (is_known)
        write_single(out, "gc_heap_bytes",
                     "The heaps of the running targets after their latest collections", total);
}

void gc_metrics_write(FILE *out, struct gc_metrics *metrics, const struct profile *profile)
{
    for (size_t f = 0; f < FAMILIES; f++) {
        int64_t *said = metrics->said[f];

        /* Under --max-overhead the pauses are estimates, which may be revised downwards. */
        for (int generation = 0; generation < GENERATIONS; generation++) {
            int64_t total = total_of(profile, &families[f], generation);

            said[generation] = MAX(said[generation], total);
        }
        write_generations(out, &families[f], said);
    }
    write_heap(out, profile);
}
