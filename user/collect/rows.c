#include <malloc.h>

#include "collect/session.h"
#include "runtime/native_frames.h"

/* Sweeping walks the whole block map, so it gets at most this share of our time. */
#define SWEEP_PAUSE_FACTOR 50
/* Fewer images than this leave too little free memory to be worth a walk of the heap. */
#define MANY_IMAGES 64

struct keyed_row {
    uint64_t key;
    struct row row;
};

struct reading {
    struct session *session;
    GArray *new_rows;   /* struct keyed_row */
    GArray *final_rows; /* likewise */
};

static void set_counters(struct counters *counters, const __s64 tally[TALLY_COUNT])
{
    const int64_t values[COUNTER_COUNT] = {
        [ALLOCS] = tally[TALLY_ALLOCS],         [BYTES] = tally[TALLY_BYTES],
        [FREES] = tally[TALLY_FREES],           [LIVE] = tally[TALLY_ALLOCS] - tally[TALLY_FREES],
        [LIVE_BYTES] = tally[TALLY_LIVE_BYTES], [PEAK_BYTES] = tally[TALLY_PEAK_BYTES],
        [TEMPORARY] = tally[TALLY_TEMPORARY],   [RETAINS] = tally[TALLY_RETAINS],
        [RELEASES] = tally[TALLY_RELEASES],     [TASKS] = tally[TALLY_TASKS],
        [BALANCE] = tally[TALLY_BALANCE],
    };

    for (int i = 0; i < COUNTER_COUNT; i++)
        counters->value[i] = counters->measured & HAS(i) ? values[i] : 0;
}

static void update_sample(struct session *session, struct sample *sample, const struct row *row)
{
    set_counters(&sample->counters, row->tally);
    if (session->extrapolation)
        extrapolate_row(session->extrapolation, row->image, row->id, &sample->counters);
}

static void name_frame(struct session *session, struct image *image, uint64_t raw,
                       GPtrArray *frames)
{
    struct module *module =
        FRAME_KIND(raw) == FRAME_NATIVE ? module_by_id(session, FRAME_MODULE(raw)) : NULL;

    if (module)
        module->last_used = g_get_monotonic_time();
    FOR_EACH_RUNTIME (runtime, session, name_frame)
        if (runtime->is->name_frame(runtime->state, image, raw, frames))
            return;
    if (module)
        name_native_frame(session->profile, module, FRAME_OFFSET(raw), frames);
    else
        g_ptr_array_add(frames, (void *)profile_placeholder(
                                    session->profile,
                                    FRAME_KIND(raw) == FRAME_ANONYMOUS ? "[jit]" : "[unknown]"));
}

/* Takes the row's stack out of the kernel, which has no further use for it. */
static GPtrArray *take_stack(struct session *session, struct image *image, const struct row *row)
{
    int chunks = kernel_map(session->kernel, "chunks");
    GPtrArray *frames = g_ptr_array_sized_new(row->depth);

    for (uint32_t first = 0; first < row->depth; first += CHUNK_FRAMES) {
        struct piece_key key = {row->id, first / CHUNK_FRAMES};
        struct chunk chunk = {0};

        bpf_map_lookup_and_delete_elem(chunks, &key, &chunk);
        for (uint32_t i = 0; i < CHUNK_FRAMES && first + i < row->depth && !image->ignored; i++)
            name_frame(session, image, chunk.frames[i], frames);
    }
    return frames;
}

static struct sample *make_sample(struct session *session, struct image *image,
                                  const struct row *row)
{
    g_autoptr(GPtrArray) frames = take_stack(session, image, row);
    g_autofree char *thread = g_strndup(row->comm, COMM_LENGTH);
    struct row_meaning meaning = {0};

    if (image->ignored) {
        session->dropped_rows = true;
        return NULL;
    }
    FOR_EACH_RUNTIME (runtime, session, edit_stack)
        runtime->is->edit_stack(runtime->state, image, frames);
    FOR_EACH_RUNTIME (runtime, session, describe)
        if (runtime->is->origin == row->origin)
            meaning = runtime->is->describe(runtime->state, image, row);
    if (frames->len == 0)
        g_ptr_array_add(frames, (void *)profile_placeholder(session->profile, "[unknown]"));

    struct sample *sample =
        profile_add_sample(session->profile, image->record, frames, row->end != STACK_WHOLE);

    sample->type = meaning.type;
    sample->counters.measured = meaning.measured;
    sample->tid = (int)row->tid;
    sample->thread = row->tid ? profile_string(session->profile, thread) : NULL;
    sample->size = row->size_class ? 1ULL << MIN(row->size_class - 1, 62) : 0;
    session->profile->measured |= meaning.measured;
    update_sample(session, sample, row);
    return sample;
}

static void read_row(void *data, const void *key, const void *value)
{
    struct reading *reading = data;
    struct keyed_row keyed = {*(const uint64_t *)key, *(const struct row *)value};
    const struct image *image =
        g_hash_table_lookup(reading->session->images, GUINT_TO_POINTER(keyed.row.image));
    void *sample;

    if (!g_hash_table_lookup_extended(reading->session->samples, GUINT_TO_POINTER(keyed.row.id),
                                      NULL, &sample))
        g_array_append_val(reading->new_rows, keyed);
    else if (sample)
        update_sample(reading->session, sample, &keyed.row);
    if (image && image->settled)
        g_array_append_val(reading->final_rows, keyed);
}

static void read_touched(struct reading *reading)
{
    const struct kernel *kernel = reading->session->kernel;
    int rows = kernel_map(kernel, "rows");
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    struct row row;

    for (uint32_t i = 0; i < MIN(kernel->control->touched_count, MAX_TOUCHED_ROWS); i++) {
        uint64_t key = kernel->control->touched[i];

        /* Two threads may each have listed it. */
        if (g_hash_table_add(listed, GSIZE_TO_POINTER(key)) &&
            bpf_map_lookup_elem(rows, &key, &row) == 0)
            read_row(reading, &key, &row);
    }
}

/* Returns the time spent on rows that are new or final. */
static gint64 read_rows(struct session *session, bool only_touched)
{
    g_autoptr(GArray) new_rows = g_array_new(FALSE, FALSE, sizeof(struct keyed_row));
    g_autoptr(GArray) final_rows = g_array_new(FALSE, FALSE, sizeof(struct keyed_row));
    struct reading reading = {session, new_rows, final_rows};

    if (only_touched)
        read_touched(&reading);
    else
        kernel_read_map(session->kernel, "rows", sizeof(uint64_t), sizeof(struct row), read_row,
                        &reading);

    gint64 start = g_get_monotonic_time();

    /* Whatever these rows refer to was announced before they were made. */
    images_read_events(session);
    for (guint i = 0; i < new_rows->len; i++) {
        const struct row *row = &g_array_index(new_rows, struct keyed_row, i).row;

        g_hash_table_insert(session->samples, GUINT_TO_POINTER(row->id),
                            make_sample(session, image_of_row(session, row), row));
        bursts_watch(session);
    }
    for (guint i = 0; i < final_rows->len; i++) {
        const struct keyed_row *keyed = &g_array_index(final_rows, struct keyed_row, i);

        session->dead_blocks += keyed->row.tally[TALLY_ALLOCS] - keyed->row.tally[TALLY_FREES];
        bpf_map_delete_elem(kernel_map(session->kernel, "rows"), &keyed->key);
        g_hash_table_remove(session->samples, GUINT_TO_POINTER(keyed->row.id));
    }
    return g_get_monotonic_time() - start;
}

static void read_lost(struct session *session)
{
    const struct control *control = session->kernel->control;
    struct profile *profile = session->profile;
    struct counters lost = {.measured = profile->measured};

    set_counters(&lost, control->lost);
    profile->quality.lost = counters_events(&lost) + (int64_t)control->losses[LOSS_THREADS];
    if (session->extrapolation)
        extrapolate_lost(session->extrapolation, &lost);
    if (!counters_are_zero(&lost))
        profile_special_sample(profile, &profile->lost, "[lost]")->counters = lost;
    profile->peak_bytes = control->peak_bytes;
}

void rows_forget_frees(struct session *session, const struct image *image)
{
    struct profile *profile = session->profile;

    profile->measured &= ~FREE_COUNTERS;
    for (guint i = 0; i < profile->samples->len; i++) {
        struct sample *sample = profile->samples->pdata[i];

        if (sample->process == image->record && !sample->type)
            sample->counters.measured &= ~FREE_COUNTERS;
        profile->measured |= sample->counters.measured;
    }
}

static void sweep_blocks(struct session *session)
{
    gint64 start = g_get_monotonic_time();
    bool crowded = session->dead_blocks > session->request->capacity.blocks / 8;

    if (!session->host.frees || !session->dead_blocks || (start < session->next_sweep && !crowded))
        return;
    kernel_command(session->kernel, COMMAND_SWEEP, 0, 0);
    session->dead_blocks = 0;
    session->next_sweep = start + SWEEP_PAUSE_FACTOR * (g_get_monotonic_time() - start);
}

static gboolean release_if_settled(void *id G_GNUC_UNUSED, void *image, void *session)
{
    if (!((struct image *)image)->settled)
        return FALSE;
    image_release(session, image);
    return TRUE;
}

/* Releases the images that have ended, and their blocks. Returns the time it took. */
static gint64 clear_settled(struct session *session, bool last)
{
    gint64 start = g_get_monotonic_time();
    guint released = g_hash_table_foreach_remove(session->images, release_if_settled, session);

    if (released)
        profile_trim(session->profile, session->request->max_rows);
    /* Otherwise glibc keeps, for good, what the largest rush of processes took. */
    if (released >= MANY_IMAGES)
        malloc_trim(0);
    if (!last)
        sweep_blocks(session);
    return g_get_monotonic_time() - start;
}

void rows_read(struct session *session, bool only_touched)
{
    read_rows(session, only_touched && session->kernel->control->touched_count <= MAX_TOUCHED_ROWS);
}

gint64 rows_poll(struct session *session, bool last)
{
    gint64 start = g_get_monotonic_time(), once_us = 0;
    GHashTableIter each;
    void *value;

    bursts_settle(session, last);
    images_read_events(session);
    for (g_hash_table_iter_init(&each, session->images);
         g_hash_table_iter_next(&each, NULL, &value);) {
        struct image *image = value;

        image->settled = image->ended;
        if (session->extrapolation && (image->settled || last))
            extrapolation_conclude(session->extrapolation, image->id);
        FOR_EACH_RUNTIME (runtime, session, poll)
            if (!image->ignored)
                runtime->is->poll(runtime->state, image, last);
    }
    once_us += read_rows(session, false);
    read_lost(session);
    FOR_EACH_RUNTIME (runtime, session, after_poll)
        runtime->is->after_poll(runtime->state, last);
    once_us += clear_settled(session, last);
    if (!last)
        modules_drop_idle(session);
    note_estimates(session);
    session->profile->duration_ns = 1000 * (g_get_monotonic_time() - session->started_at);
    note_moment(session, last);
    return g_get_monotonic_time() - start - once_us;
}
