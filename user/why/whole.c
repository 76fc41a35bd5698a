#include "why/whole.h"

#include "profile/holdings.h"
#include "profile/survey.h"

static const char *const area_rows[AREA_COUNT] = {[AREA_PYTHON_FREE] = ROW_PYTHON_FREE,
                                                  [AREA_MALLOC] = ROW_HEADERS,
                                                  [AREA_MALLOC_FREE] = ROW_MALLOC_FREE,
                                                  [AREA_ANONYMOUS] = HOLDER_ANONYMOUS,
                                                  [AREA_STACK] = ROW_STACKS,
                                                  [AREA_SHARED] = ROW_SHARED,
                                                  [AREA_FILE] = ROW_FILES,
                                                  [AREA_LAZY_FREE] = ROW_LAZY_FREE};

char *whole_row_of_heap(const struct collected_heap *heap)
{
    return g_strdup_printf("[%s heap]", area_names[heap->area]);
}

char *whole_row_of_block(const char *holder, const struct collected_heap *heap, bool is_copied)
{
    g_autofree char *of_heap = heap ? whole_row_of_heap(heap) : NULL;

    if (g_strcmp0(holder, of_heap) == 0)
        return g_strconcat("[held by ", holder + 1, NULL);
    return g_strconcat(is_copied ? COPIED_PREFIX : "", holder, NULL);
}

static struct sample *add_resident(struct profile *profile, struct profile_process *process,
                                   struct stack *stack, const char *holder, int64_t bytes)
{
    struct sample *sample = profile_add_sample_at(profile, process, stack);

    sample->holder = profile_string(profile, holder);
    sample->counters.measured = profile->data.measured;
    sample->counters.value[RESIDENT_BYTES] = bytes;
    return sample;
}

static void split_copied(struct profile *profile, struct sample *sample)
{
    int64_t *value = sample->counters.value, copied = value[COPIED_BYTES];
    g_autofree char *holder = whole_row_of_block(sample->holder, NULL, true);
    struct sample *copy = add_resident(profile, sample->process, sample->stack, holder, copied);

    copy->type = sample->type;
    copy->size = sample->size;
    copy->counters.value[COPIED_BYTES] = copied;
    value[RESIDENT_BYTES] -= copied;
    value[COPIED_BYTES] = 0;
}

static void add_area(struct profile *profile, struct profile_process *process, enum area area,
                     int64_t bytes)
{
    const struct collected_heap *heap = collected_heap_named(area_names[area]);
    g_autofree char *name = heap ? whole_row_of_heap(heap) : g_strdup(area_rows[area]);
    g_autoptr(GPtrArray) frames = g_ptr_array_new();

    g_ptr_array_add(frames, (void *)profile_placeholder(profile, name));

    struct sample *sample =
        add_resident(profile, process, profile_stack(profile, frames, false), name, bytes);

    sample->type = sample->holder;
}

/* Blocks lie in the heaps that were walked, or else in memory that passes for something else. */
static void add_areas(struct profile *profile, struct profile_process *process, int64_t in_blocks)
{
    static const enum area homes[] = {AREA_PYTHON,      AREA_MALLOC,      AREA_ANONYMOUS,
                                      AREA_MALLOC_FREE, AREA_PYTHON_FREE, AREA_LAZY_FREE,
                                      AREA_SHARED,      AREA_FILE};
    int64_t left[AREA_COUNT];

    memcpy(left, process->memory.counted, sizeof(left));
    for (size_t i = 0; i < G_N_ELEMENTS(homes); i++) {
        int64_t part = MIN(in_blocks, left[homes[i]]);

        left[homes[i]] -= part;
        in_blocks -= part;
    }
    left[AREA_MALLOC] += left[AREA_PYTHON];
    left[AREA_PYTHON] = 0;
    for (enum area area = 0; area < AREA_COUNT; area++)
        if (left[area] > 0)
            add_area(profile, process, area, left[area]);
}

void whole_complete(struct profile *snapshot, GHashTable *forked)
{
    g_autoptr(GArray) in_blocks = ZEROS_OF(int64_t, snapshot->data.processes->len + 1);
    GPtrArray *samples = snapshot->data.samples;

    snapshot->data.measured |= HAS(RESIDENT_BYTES);
    for (guint i = 0, count = samples->len; i < count; i++) {
        struct sample *sample = samples->pdata[i];
        struct profile_process *process = sample->process;

        g_array_index(in_blocks, int64_t, process->image) += sample->counters.value[RESIDENT_BYTES];
        if (process->heap) {
            g_autofree char *holder = whole_row_of_block(sample->holder, process->heap, false);

            sample->holder = profile_string(snapshot, holder);
        }
        if (sample->counters.value[COPIED_BYTES] && g_hash_table_contains(forked, process))
            split_copied(snapshot, sample);
    }
    FOR_EACH_POINTER (struct profile_process, process, snapshot->data.processes)
        add_areas(snapshot, process, g_array_index(in_blocks, int64_t, process->image));
}
