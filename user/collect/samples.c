#include "collect/samples.h"

#include "runtime/native_frames.h"

struct keyed_row {
    uint64_t key;
    struct row row;
};

struct samples {
    const struct parts *parts;
    GHashTable *by_row; /* row key -> struct sample, or NULL if it is not reported */
    /* From samples_read() to samples_add_new(). */
    GArray *new_rows;   /* struct keyed_row */
    GArray *final_rows; /* their keys */
};

struct samples *samples_new(const struct parts *parts)
{
    return NEW(struct samples, .parts = parts, .by_row = g_hash_table_new(NULL, NULL));
}

void samples_free(struct samples *samples)
{
    g_hash_table_unref(samples->by_row);
    g_free(samples);
}

static void set_mark(struct sample *sample, struct peak_mark mark)
{
    sample->marked_peak = mark.peak;
    sample->counters.value[AT_PEAK_BYTES] =
        sample->counters.measured & HAS(AT_PEAK_BYTES) ? mark.live_bytes : 0;
}

/* A row that has not changed since that peak held then what it holds now. */
static void bring_to_peak(struct sample *sample, int64_t peak)
{
    if (sample->marked_peak < peak)
        set_mark(sample, (struct peak_mark){
                             peak, sample->has_ended ? 0 : sample->counters.value[LIVE_BYTES]});
}

static void update_sample(const struct parts *parts, const struct image *image,
                          struct sample *sample, const struct keyed_row *keyed)
{
    tallies_to_counters(keyed->row.tally, &sample->counters);
    policy_scale_row(parts->policy, keyed->row.image, keyed->key, &sample->counters);
    set_mark(sample, keyed->row.mark);
    sample->has_ended = false;
    if (image && image_has_ended(image)) {
        bring_to_peak(sample, image->peak_at_end);
        sample->has_ended = true;
    }
}

static void name_frame(const struct parts *parts, struct image *image, uint64_t raw, gint64 now,
                       GPtrArray *frames)
{
    struct module *module =
        FRAME_KIND(raw) == FRAME_NATIVE ? cache_find(parts->cache, FRAME_MODULE(raw)) : NULL;
    const char *unnamed = FRAME_KIND(raw) == FRAME_ANONYMOUS ? "[jit]" : "[unknown]";

    if (module)
        module->last_used = now;
    if (sources_name_frame(parts->sources, image, raw, frames))
        return;
    if (!module)
        g_ptr_array_add(frames, (void *)profile_placeholder(parts->profile, unnamed));
    else if (!module->is_hidden)
        name_native_frame(parts->profile, module, FRAME_OFFSET(raw), frames);
}

static struct sample *make_sample(const struct parts *parts, const struct keyed_row *keyed)
{
    const struct row *row = &keyed->row;
    struct profile *profile = parts->profile;
    struct image *image = processes_of_row(parts->processes, row);
    g_autoptr(GPtrArray) frames = g_ptr_array_sized_new(row->depth);
    g_autofree char *thread = g_strndup(row->comm, COMM_LENGTH);
    uint64_t stack[MAX_FRAMES];
    gint64 now = g_get_monotonic_time();

    ledger_take_stack(parts->ledger, keyed->key, row, stack);
    if (image->is_ignored) {
        if (sources_follow_frees(parts->sources))
            diagnose(&profile->quality, DIAG_FILTERED_PEAK, 0,
                     "the total peak_bytes may include the first moments of processes that --comm "
                     "or --cgroup left out");
        return NULL;
    }
    for (int i = 0; i < MIN(row->depth, MAX_FRAMES); i++)
        name_frame(parts, image, stack[i], now, frames);

    struct row_meaning meaning = sources_describe(parts->sources, image, row, frames);

    if (row->end == STACK_IN_IMPORT)
        g_ptr_array_add(frames, (void *)profile_placeholder(profile, "[import]"));
    else if (frames->len == 0)
        g_ptr_array_add(frames, (void *)profile_placeholder(profile, "[unknown]"));

    bool is_cut = row->end != STACK_WHOLE && row->end != STACK_IN_IMPORT;
    struct sample *sample = profile_add_sample(profile, image->record, frames, is_cut);

    sample->type = meaning.type;
    sample->counters.measured = meaning.measured;
    sample->tid = (int)row->tid;
    sample->thread = row->tid ? profile_string(profile, thread) : NULL;
    sample->size = row->size_class ? 1ULL << MIN(row->size_class - 1, 62) : 0;
    profile->measured |= meaning.measured;
    update_sample(parts, image, sample, keyed);
    return sample;
}

static void read_row(void *data, const void *key, const void *value)
{
    struct samples *samples = data;
    struct keyed_row keyed = {*(const uint64_t *)key, *(const struct row *)value};
    const struct image *image = processes_find(samples->parts->processes, keyed.row.image);
    void *sample;

    if (!g_hash_table_lookup_extended(samples->by_row, GSIZE_TO_POINTER(keyed.key), NULL, &sample))
        g_array_append_val(samples->new_rows, keyed);
    else if (sample)
        update_sample(samples->parts, image, sample, &keyed);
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
                            make_sample(samples->parts, keyed));
        policy_watch(samples->parts->policy);
    }
    FOR_EACH (const uint64_t, key, final_rows) {
        ledger_remove_row(samples->parts->ledger, *key);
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
    struct counters lost = {.measured = profile->measured};

    tallies_to_counters(totals->lost, &lost);
    profile->quality.lost = counters_events(&lost) + (int64_t)totals->losses[LOSS_THREADS];
    policy_scale_lost(samples->parts->policy, &lost);
    if (!counters_are_zero(&lost)) {
        profile_special_sample(profile, &profile->lost, "[lost]")->counters = lost;
        set_mark(profile->lost, totals->lost_mark);
    }
    int64_t held = 0;

    FOR_EACH_POINTER (struct sample, sample, profile->samples) {
        bring_to_peak(sample, totals->peak_bytes);
        held += sample->counters.value[AT_PEAK_BYTES];
    }
    const struct request *request = samples->parts->request;
    bool has_every_row =
        !request->comm && !request->cgroup && !profile->lost && !totals->losses[LOSS_EVENTS];

    /* They differ by the calls that other threads had under way, which may count either way. */
    profile->peak_bytes = last && has_every_row ? held : totals->peak_bytes;
}
