#include "collect/samples.h"

#include "collect/resident.h"
#include "runtime/native_frames.h"
#include "target/image_table.h"

struct keyed_row {
    uint64_t key;
    struct row row;
};

/* A sample with JIT code that has no name yet. */
struct nameless {
    struct sample *sample;
    struct row row;
    uint64_t stack[];
};

struct samples {
    const struct parts *parts;
    GHashTable *by_row;      /* row key -> struct sample, or NULL if it is not reported */
    GHashTable *nameless;    /* row key -> struct nameless */
    GHashTable *final_peaks; /* image table of int64_t: the total's peak as the image ended */
    int64_t peak;            /* of the total, that each sample's at_peak_bytes is about */
    GHashTable *later_peaks; /* struct sample -> a later one, until samples_set_totals() */
    /* From samples_read() to samples_add_new(). */
    GArray *new_rows;   /* struct keyed_row */
    GArray *final_rows; /* their keys */
};

struct samples *samples_new(const struct parts *parts)
{
    return NEW(struct samples, .parts = parts, .by_row = g_hash_table_new(NULL, NULL),
               .nameless = g_hash_table_new_full(NULL, NULL, NULL, g_free),
               .final_peaks = image_table_new(g_free), .later_peaks = g_hash_table_new(NULL, NULL));
}

void samples_free(struct samples *samples)
{
    g_hash_table_unref(samples->by_row);
    g_hash_table_unref(samples->nameless);
    g_hash_table_unref(samples->final_peaks);
    g_hash_table_unref(samples->later_peaks);
    g_free(samples);
}

void samples_note_end(struct samples *samples, const struct image *image, int64_t peak)
{
    if (!image_table_find(samples->final_peaks, image))
        image_table_put(samples->final_peaks, image, NEW(int64_t, peak));
}

void samples_release_image(struct samples *samples, const struct image *image)
{
    image_table_remove(samples->final_peaks, image);
}

static void set_at_peak(struct sample *sample, int64_t bytes)
{
    sample->counters.value[AT_PEAK_BYTES] =
        sample->counters.measured & HAS(AT_PEAK_BYTES) ? bytes : 0;
}

/* A row that has not changed since `peak` held then what it holds now. */
static struct peak_mark mark_as_of(const struct sample *sample, struct peak_mark mark, int64_t peak)
{
    if (mark.peak >= peak)
        return mark;
    return (struct peak_mark){peak, sample->has_ended ? 0 : counters_held_bytes(&sample->counters)};
}

static void set_mark(const struct samples *samples, struct sample *sample, struct peak_mark mark)
{
    mark = mark_as_of(sample, mark, samples->peak);
    set_at_peak(sample, mark.live_bytes);
    if (mark.peak > samples->peak)
        g_hash_table_insert(samples->later_peaks, sample, GSIZE_TO_POINTER(mark.peak));
    else
        g_hash_table_remove(samples->later_peaks, sample);
}

/* The total's peak only rises, and is read after the rows, so no row's mark is later. */
static void bring_to_peak(struct samples *samples, int64_t peak)
{
    if (peak > samples->peak) {
        FOR_EACH_POINTER (struct sample, sample, samples->parts->profile->data.samples) {
            struct peak_mark mark = {
                (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(samples->later_peaks, sample)),
                sample->counters.value[AT_PEAK_BYTES]};

            set_at_peak(sample, mark_as_of(sample, mark, peak).live_bytes);
        }
    }
    samples->peak = peak;
    g_hash_table_remove_all(samples->later_peaks);
}

static void update_sample(const struct samples *samples, struct image *image, struct sample *sample,
                          const struct keyed_row *keyed)
{
    const struct parts *parts = samples->parts;
    int64_t before = sample->counters.value[RESIDENT_BYTES];
    struct peak_mark mark = keyed->row.mark;

    tallies_to_counters(keyed->row.tally, &sample->counters);
    if (image && sample->counters.value[RESIDENT_BYTES] != before)
        resident_note_change(parts->resident, image);
    /* Pages are followed between bursts too. */
    if (keyed->row.origin != ORIGIN_PAGES)
        throttle_scale_row(parts->throttle, keyed->row.image, keyed->key, &sample->counters);
    sample->has_ended = false;
    if (image && image_has_ended(image)) {
        const int64_t *peak = image_table_find(samples->final_peaks, image);

        if (peak)
            mark = mark_as_of(sample, mark, *peak);
        sample->has_ended = true;
    }
    set_mark(samples, sample, mark);
}

/* Returns false for JIT code that has no name. */
static bool name_frame(const struct parts *parts, struct image *image, uint64_t raw, gint64 now,
                       GPtrArray *frames)
{
    struct module *module =
        FRAME_KIND(raw) == FRAME_NATIVE ? cache_find(parts->cache, FRAME_MODULE(raw)) : NULL;
    const char *unnamed = FRAME_KIND(raw) == FRAME_ANONYMOUS ? "[jit]" : "[unknown]";

    if (module)
        module->last_used = now;
    if (sources_name_frame(parts->sources, image, raw, frames) ||
        (FRAME_KIND(raw) == FRAME_ANONYMOUS &&
         perf_map_name_frame(perf_map_of(parts->perf_maps, image), parts->profile, FRAME_VALUE(raw),
                             frames)))
        return true;
    if (!module)
        g_ptr_array_add(frames, (void *)profile_placeholder(parts->profile, unnamed));
    else if (!module->is_hidden)
        name_native_frame(parts->profile, module, FRAME_OFFSET(raw), frames);
    return FRAME_KIND(raw) != FRAME_ANONYMOUS;
}

/* Returns whether all its JIT code has names. */
static bool name_stack(const struct parts *parts, struct image *image, const struct row *row,
                       const uint64_t *stack, GPtrArray *frames)
{
    gint64 now = g_get_monotonic_time();
    bool is_named = true;

    for (int i = 0; i < MIN(row->depth, MAX_FRAMES); i++)
        is_named &= name_frame(parts, image, stack[i], now, frames);
    sources_edit_stack(parts->sources, image, frames);
    late_names_apply(parts->late_names, frames);
    if (row->end == STACK_IN_IMPORT)
        g_ptr_array_add(frames, (void *)profile_placeholder(parts->profile, "[import]"));
    else if (frames->len == 0)
        g_ptr_array_add(frames, (void *)profile_placeholder(parts->profile, "[unknown]"));
    return is_named;
}

static void keep_nameless(struct samples *samples, const struct keyed_row *keyed,
                          struct sample *sample, const uint64_t *stack)
{
    size_t size = MIN(keyed->row.depth, MAX_FRAMES) * sizeof(*stack);
    struct nameless *nameless = g_malloc(sizeof(*nameless) + size);

    *nameless = (struct nameless){sample, keyed->row};
    memcpy(nameless->stack, stack, size);
    g_hash_table_insert(samples->nameless, GSIZE_TO_POINTER(keyed->key), nameless);
}

static struct sample *make_sample(struct samples *samples, const struct keyed_row *keyed)
{
    const struct parts *parts = samples->parts;
    const struct row *row = &keyed->row;
    struct profile *profile = parts->profile;
    struct image *image = processes_of_row(parts->processes, row);
    g_autoptr(GPtrArray) frames = g_ptr_array_sized_new(row->depth);
    g_autofree char *thread = g_strndup(row->comm, COMM_LENGTH);
    uint64_t stack[MAX_FRAMES];

    ledger_take_stack(parts->ledger, keyed->key, row, stack);
    if (image->is_ignored) {
        if (profile->data.measured & HAS(PEAK_BYTES))
            diagnose(&profile->quality, DIAG_FILTERED_PEAK, 0,
                     "the total peak_bytes may include the first moments of processes that --comm "
                     "or --cgroup left out");
        return NULL;
    }
    bool is_named = name_stack(parts, image, row, stack, frames);
    struct row_meaning meaning = sources_describe(parts->sources, image, row);
    bool is_cut = row->end != STACK_WHOLE && row->end != STACK_IN_IMPORT;
    struct sample *sample = profile_add_sample(profile, image->record, frames, is_cut);

    sample->type = meaning.type;
    sample->counters.measured = meaning.measured;
    sample->tid = (int)row->tid;
    sample->thread = row->tid ? profile_name(profile, thread) : NULL;
    sample->size = row->size_class ? 1ULL << MIN(row->size_class - 1, 62) : 0;
    profile->data.measured |= meaning.measured;
    update_sample(samples, image, sample, keyed);
    if (!is_named) {
        keep_nameless(samples, keyed, sample, stack);
        perf_map_advise(perf_map_of(parts->perf_maps, image), image, &profile->quality);
    }
    return sample;
}

struct renaming {
    const struct parts *parts;
    struct image *image;
};

static gboolean name_again(void *key G_GNUC_UNUSED, void *value, void *data)
{
    const struct nameless *nameless = value;
    const struct renaming *job = data;

    if (nameless->row.image != job->image->id)
        return false;
    g_autoptr(GPtrArray) frames = g_ptr_array_new();

    /* Only once: later, other code may have the addresses that have names now. */
    name_stack(job->parts, job->image, &nameless->row, nameless->stack, frames);
    sample_set_stack(job->parts->profile, nameless->sample, frames,
                     nameless->sample->stack->truncated);
    return true;
}

void samples_learn_jit_names(struct samples *samples, struct image *image)
{
    struct perf_map *map = perf_map_find(samples->parts->perf_maps, image);

    if (!map)
        return;
    if (perf_map_update(map) && perf_map_has_names(map))
        g_hash_table_foreach_remove(samples->nameless, name_again,
                                    &(struct renaming){samples->parts, image});
    if (perf_map_has_names(map))
        quality_drop(&samples->parts->profile->quality, DIAG_MISSING_JIT_NAMES, image->pid);
}

static void read_row(void *data, const void *key, const void *value)
{
    struct samples *samples = data;
    struct keyed_row keyed = {*(const uint64_t *)key, *(const struct row *)value};
    struct image *image = processes_find(samples->parts->processes, keyed.row.image);
    void *sample;

    if (!g_hash_table_lookup_extended(samples->by_row, GSIZE_TO_POINTER(keyed.key), NULL, &sample))
        g_array_append_val(samples->new_rows, keyed);
    else if (sample)
        update_sample(samples, image, sample, &keyed);
    if (image && image->state == IMAGE_FINAL)
        g_array_append_val(samples->final_rows, keyed.key);
}

void samples_read(struct samples *samples, bool only_touched)
{
    samples->new_rows = ARRAY_OF(struct keyed_row);
    samples->final_rows = ARRAY_OF(uint64_t);
    ledger_read_rows(samples->parts->ledger, only_touched, read_row, samples);
}

void samples_add_new(struct samples *samples)
{
    g_autoptr(GArray) new_rows = g_steal_pointer(&samples->new_rows);
    g_autoptr(GArray) final_rows = g_steal_pointer(&samples->final_rows);

    FOR_EACH (const struct keyed_row, keyed, new_rows) {
        g_hash_table_insert(samples->by_row, GSIZE_TO_POINTER(keyed->key),
                            make_sample(samples, keyed));
        throttle_watch(samples->parts->throttle);
    }
    FOR_EACH (const uint64_t, key, final_rows) {
        ledger_remove_row(samples->parts->ledger, *key);
        g_hash_table_remove(samples->nameless, GSIZE_TO_POINTER(*key));
        g_hash_table_remove(samples->by_row, GSIZE_TO_POINTER(*key));
    }
}

struct sample *samples_find(const struct samples *samples, uint64_t row)
{
    return g_hash_table_lookup(samples->by_row, GSIZE_TO_POINTER(row));
}

void samples_set_totals(struct samples *samples, const struct ledger_totals *totals, bool last)
{
    struct profile *profile = samples->parts->profile;
    struct counters lost = {.measured = profile->data.measured & ~HAS(RESIDENT_BYTES)};

    tallies_to_counters(totals->lost, &lost);
    profile->quality.lost = counters_events(&lost) + (int64_t)totals->losses[LOSS_THREADS];
    throttle_scale_lost(samples->parts->throttle, &lost);
    if (!counters_are_zero(&lost)) {
        profile_special_sample(profile, &profile->data.lost, "[lost]")->counters = lost;
        set_mark(samples, profile->data.lost, totals->lost_mark);
    }
    int64_t held = 0;

    bring_to_peak(samples, totals->peak_bytes);
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
        held += sample->counters.value[AT_PEAK_BYTES];

    const struct request *request = samples->parts->request;
    bool has_every_row =
        !request->comm && !request->cgroup && !profile->data.lost && !totals->losses[LOSS_EVENTS];

    /* They differ by the calls that other threads had under way, which may count either way. */
    if (profile->data.measured & HAS(PEAK_BYTES))
        profile->data.peak_bytes = last && has_every_row ? held : totals->peak_bytes;
}
