/*
 * GC statistics. Counts are read from the process at each poll. If the build has GC sites, the
 * probes add pause times, and the last counts of interpreters that ended since the previous poll.
 */
#include "python/gc_stats.h"
#include "runtime/python/process.h"

#define MAX_INTERPRETERS 1024
#define MAX_SECONDS 1e9

/* What an interpreter has counted since it began. */
struct lifetime {
    struct gc_counts counts[GENERATIONS];
    double seconds[GENERATIONS];
};

/* Collections that the probes have timed. */
struct timing {
    int64_t count, ns, longest_ns;
};

struct collector {
    struct gc_figures *figures[GENERATIONS];
    struct lifetime baseline, latest;
    struct timing timed[GENERATIONS];
    struct timing timed_earlier[GENERATIONS]; /* the part from before a shutdown */
    bool has_baseline;
};

struct gc_poll {
    const struct context *context;
    const struct image *image;
    struct python_process *process;
};

static struct collector *collector_of(const struct gc_poll *poll, int64_t interpreter)
{
    const struct python_process *process = poll->process;
    struct collector *collector =
        g_hash_table_lookup(process->collectors, GSIZE_TO_POINTER(interpreter));

    if (collector)
        return collector;
    collector = NEW(struct collector, .has_baseline = !process->lacks_gc_baseline);
    for (int i = 0; i < GENERATIONS; i++)
        collector->figures[i] =
            profile_add_gc(poll->context->profile, poll->image->pid, interpreter, i);
    g_hash_table_insert(process->collectors, GSIZE_TO_POINTER(interpreter), collector);
    return collector;
}

static int64_t pause_of(const struct gc_poll *poll, const struct collector *collector,
                        int generation)
{
    const struct build *build = &poll->process->build;
    int64_t all = collector->figures[generation]->collections,
            timed = collector->timed[generation].count;
    bool has_gaps = kernel_pauses(poll->context->kernel) != 0;

    if (build->shared.layout.has_gc_rings && !build->has_gc_sites)
        return (int64_t)(1e9 * (collector->latest.seconds[generation] -
                                collector->baseline.seconds[generation]));
    if (!build->has_gc_sites || (all && !timed))
        return NOT_MEASURED;
    /* Assume that collections without probes took as long as the timed ones. */
    if (has_gaps && timed)
        return (int64_t)((double)collector->timed[generation].ns * (double)all / (double)timed);
    return collector->timed[generation].ns;
}

/* Counts come from both process memory and the probes, so they may arrive out of order. */
static void update_figures(const struct gc_poll *poll, struct collector *collector,
                           const struct lifetime *read)
{
    struct lifetime *latest = &collector->latest;

    if (!collector->has_baseline)
        collector->baseline = *latest = *read;
    collector->has_baseline = true;
    for (int i = 0; i < GENERATIONS; i++) {
        const struct gc_counts *from = &collector->baseline.counts[i], *to = &latest->counts[i];
        struct gc_figures *figures = collector->figures[i];

        if (read->counts[i].collections >= to->collections) {
            latest->counts[i] = read->counts[i];
            latest->seconds[i] = read->seconds[i];
        }
        figures->collections = to->collections - from->collections;
        figures->collected = to->collected - from->collected;
        figures->uncollectable = to->uncollectable - from->uncollectable;
        figures->pause_ns = pause_of(poll, collector, i);
        figures->longest_pause_ns = poll->process->build.has_gc_sites && figures->pause_ns >= 0
                                        ? collector->timed[i].longest_ns
                                        : NOT_MEASURED;
    }
}

static bool is_plausible(const struct lifetime *counted)
{
    for (int i = 0; i < GENERATIONS; i++) {
        const struct gc_counts *counts = &counted->counts[i];

        if ((counts->collections | counts->collected | counts->uncollectable) < 0 ||
            !(counted->seconds[i] >= 0 && counted->seconds[i] < MAX_SECONDS))
            return false;
    }
    return true;
}

static bool read_image(const void *image, __u64 address, void *to, __u32 size)
{
    return image_read(image, address, to, size);
}

static uint64_t word_at(const struct image *image, uint64_t address)
{
    uint64_t word;

    return image_read(image, address, &word, sizeof(word)) ? word : 0;
}

/* CPython takes an interpreter off its list before it frees it. */
static bool is_listed(const struct image *image, uint64_t link, uint64_t interpreter)
{
    return word_at(image, link) == interpreter;
}

/* False if the process is gone. */
static bool read_interpreters(const struct gc_poll *poll)
{
    const struct python_process *process = poll->process;
    const struct python_layout *layout = &process->build.shared.layout;
    const struct image *image = poll->image;
    uint64_t link = process->bias + process->build.shared.runtime + layout->runtime_interpreters;
    uint64_t interpreter;

    if (!image_read(image, link, &interpreter, sizeof(interpreter)))
        return false;
    for (int i = 0; interpreter && i < MAX_INTERPRETERS; i++) {
        int64_t id = (int64_t)word_at(image, interpreter + layout->interp_id);
        struct lifetime counted = {0};

        if (read_gc_stats(layout, interpreter, counted.counts, counted.seconds, read_image,
                          image) &&
            is_listed(image, link, interpreter) && is_plausible(&counted))
            update_figures(poll, collector_of(poll, id), &counted);
        link = interpreter + layout->interp_next;
        interpreter = word_at(image, link);
    }
    return true;
}

static void read_record(void *data, const void *key, const void *value)
{
    const struct gc_poll *poll = data;
    const struct gc_key *owner = key;
    const struct gc_record *record = value;
    struct lifetime first = {0}, last = {0};

    memcpy(first.counts, record->first, sizeof(first.counts));
    memcpy(last.counts, record->after, sizeof(last.counts));
    if (owner->image != poll->image->id || !record->has_first || !is_plausible(&first) ||
        !is_plausible(&last))
        return;
    struct collector *collector = collector_of(poll, owner->interpreter);

    for (int i = 0; i < GENERATIONS; i++) {
        const struct timing *earlier = &collector->timed_earlier[i];

        collector->timed[i] =
            (struct timing){earlier->count + record->timed[i], earlier->ns + record->pause_ns[i],
                            MAX(earlier->longest_ns, record->longest_ns[i])};
        /* A forked child may collect before we first read its counts. */
        if (first.counts[i].collections < collector->baseline.counts[i].collections)
            collector->baseline.counts[i] = first.counts[i];
    }
    update_figures(poll, collector, &first);
    update_figures(poll, collector, &last);
}

void gc_begin(const struct context *context, const struct image *image,
              struct python_process *process, bool has_history)
{
    process->collectors = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    process->lacks_gc_baseline = has_history;
    /* Interpreters created later start from zero. */
    if (has_history && read_interpreters(&(struct gc_poll){context, image, process}))
        process->lacks_gc_baseline = false;
}

void gc_poll(const struct context *context, const struct image *image,
             struct python_process *process, bool is_held)
{
    const struct python_build *build = &process->build.shared;
    struct gc_poll poll = {context, image, process};

    /* Collections during shutdown are left out. */
    if (is_held ||
        !word_at(image, process->bias + build->runtime + build->layout.runtime_finalizing))
        read_interpreters(&poll);
    if (process->build.has_gc_sites)
        map_read(MAP(context->kernel, python, python_gc), read_record, &poll);
}

static void delete_records(const struct context *context, const struct image *image,
                           const struct python_process *process)
{
    g_autoptr(GList) ids = g_hash_table_get_keys(process->collectors);

    for (GList *id = ids; id; id = id->next) {
        struct gc_key key = {image->id, (int64_t)GPOINTER_TO_SIZE(id->data)};

        map_delete(MAP(context->kernel, python, python_gc), &key);
    }
}

/* The next interpreter with this id counts from zero, and its figures go on from these. */
static void carry_over(struct collector *collector)
{
    for (int i = 0; i < GENERATIONS; i++) {
        struct gc_counts *from = &collector->baseline.counts[i];
        const struct gc_counts *to = &collector->latest.counts[i];

        from->collections -= to->collections;
        from->collected -= to->collected;
        from->uncollectable -= to->uncollectable;
        collector->baseline.seconds[i] -= collector->latest.seconds[i];
        collector->timed_earlier[i] = collector->timed[i];
    }
    collector->latest = (struct lifetime){0};
}

void gc_note_shutdown(const struct context *context, const struct image *image,
                      struct python_process *process)
{
    if (process->build.has_gc_sites)
        map_read(MAP(context->kernel, python, python_gc), read_record,
                 &(struct gc_poll){context, image, process});
    delete_records(context, image, process);
    FOR_EACH_VALUE (struct collector, collector, process->collectors)
        carry_over(collector);
}

void gc_end(const struct context *context, const struct image *image,
            struct python_process *process)
{
    delete_records(context, image, process);
    FOR_EACH_VALUE (struct collector, collector, process->collectors)
        for (int i = 0; i < GENERATIONS; i++)
            collector->figures[i]->has_ended = true;
    g_hash_table_unref(process->collectors);
}
