#include "profile/trim.h"

#include "profile/group.h"
#include "profile/hash.h"
#include "profile/holdings.h"

/* Processes with no rows that are still worth a line in the report. */
#define MAX_NOTED_PROCESSES 1000
#define MAX_ENDED_GC_ROWS 3000
#define KEPT_CALLERS 3

/* What a sample gives up, so that more can be merged with it. */
enum loss_of_detail {
    LOSE_PID,
    LOSE_OUTER_FRAMES,
    LOSE_ALL_BUT_REGION,
    LOSE_EVERYTHING
};

struct trimming {
    struct profile *profile;
    struct trim_rules *rules;
    GHashTable *programs; /* the processes with PID 0, by name and container */
    GHashTable *merged;   /* their samples, by all but the counters */
    guint ended;
};

static bool may_trim(const struct trim_rules *rules, const struct profile_process *process)
{
    return process && process->ended &&
           !(rules->spared && g_hash_table_contains(rules->spared, process));
}

static int compare_for_keeping(const void *a, const void *b, void *rules)
{
    const struct sample *x = *(struct sample *const *)a, *y = *(struct sample *const *)b;
    int64_t x_bytes = x->counters.value[BYTES] + x->counters.value[RESIDENT_BYTES];
    int64_t y_bytes = y->counters.value[BYTES] + y->counters.value[RESIDENT_BYTES];
    int order = may_trim(rules, x->process) - may_trim(rules, y->process);

    return order ? order : (x_bytes < y_bytes) - (x_bytes > y_bytes);
}

static guint hash_program(const void *process)
{
    return g_direct_hash(((const struct profile_process *)process)->comm);
}

static gboolean same_program(const void *a, const void *b)
{
    const struct profile_process *x = a, *y = b;

    return x->comm == y->comm && x->container == y->container;
}

static guint hash_sample(const void *key)
{
    const struct sample *s = key;
    const void *words[] = {s->process, s->stack, s->type, s->thread, GSIZE_TO_POINTER(s->size)};

    return hash_words(words, sizeof(words));
}

static gboolean same_sample(const void *a, const void *b)
{
    const struct sample *x = a, *y = b;

    return x->process == y->process && x->stack == y->stack && x->type == y->type &&
           x->thread == y->thread && x->size == y->size &&
           x->counters.measured == y->counters.measured;
}

static void move_to_program(struct trimming *trimming, struct sample *sample)
{
    struct profile_process *program = g_hash_table_lookup(trimming->programs, sample->process);

    if (!program) {
        program = profile_add_process(trimming->profile, 0, 0);
        program->comm = sample->process->comm;
        program->container = sample->process->container;
        program->pod_uid = sample->process->pod_uid;
        program->traits = sample->process->traits;
        program->ended = true;
        g_hash_table_add(trimming->programs, program);
    }
    sample->process->samples--;
    sample->process = program;
    sample->tid = 0;
    program->samples++;
}

static void shorten(struct profile *profile, struct sample *sample, guint callers)
{
    struct stack *old = sample->stack;
    g_autoptr(GPtrArray) frames = g_ptr_array_new();

    for (guint i = sample_region(sample); i < old->depth && frames->len <= callers; i++)
        g_ptr_array_add(frames, (void *)old->frames[i]);
    if (frames->len < old->depth)
        sample_set_stack(profile, sample, frames, true);
}

/* Returns the sample that should absorb it, or NULL if it is the first of its kind. */
static struct sample *blur(struct trimming *trimming, struct sample *sample,
                           enum loss_of_detail loss)
{
    struct profile *profile = trimming->profile;

    if (g_hash_table_lookup(trimming->merged, sample) == sample)
        g_hash_table_remove(trimming->merged, sample);
    if (loss == LOSE_EVERYTHING) {
        struct sample *other = profile_special_sample(profile, &profile->data.other, "[other]");

        other->has_ended = true;
        return other;
    }
    move_to_program(trimming, sample);
    if (loss != LOSE_PID)
        shorten(profile, sample, loss == LOSE_OUTER_FRAMES ? KEPT_CALLERS : 0);

    struct sample *alike = g_hash_table_lookup(trimming->merged, sample);

    if (!alike)
        g_hash_table_add(trimming->merged, sample);
    return alike;
}

static void merge_smallest(struct trimming *trimming, enum loss_of_detail loss, guint goal)
{
    struct profile *profile = trimming->profile;
    GPtrArray *samples = profile->data.samples;

    g_ptr_array_sort_with_data(samples, compare_for_keeping, trimming->rules);
    for (guint i = samples->len; i-- > 0 && trimming->ended > goal;) {
        struct sample *sample = samples->pdata[i];
        struct sample *into =
            may_trim(trimming->rules, sample->process) ? blur(trimming, sample, loss) : NULL;

        if (!into)
            continue;
        if (trimming->rules->checkpoints)
            checkpoints_merge(trimming->rules->checkpoints, sample, into);
        counters_add(&into->counters, &sample->counters);
        sample_merge_holdings(into, sample);
        sample->process->samples--;
        profile_release_stack(profile, sample->stack);
        g_ptr_array_remove_index_fast(samples, i);
        trimming->ended--;
    }
}

/* Goes well under the limit, so that the work is not needed again at once. */
static void merge_to_fit(struct profile *profile, struct trim_rules *rules, guint ended)
{
    g_autoptr(GHashTable) programs = g_hash_table_new(hash_program, same_program);
    g_autoptr(GHashTable) merged = g_hash_table_new(hash_sample, same_sample);
    struct trimming trimming = {profile, rules, programs, merged, ended};
    guint limit = rules->limit, goal = limit - limit / 8;

    FOR_EACH_POINTER (struct sample, sample, profile->data.samples) {
        if (may_trim(rules, sample->process) && sample->process->pid == 0) {
            g_hash_table_add(programs, sample->process);
            g_hash_table_add(merged, sample);
        }
    }
    for (enum loss_of_detail loss = LOSE_PID; trimming.ended > goal; loss++)
        merge_smallest(&trimming, loss, loss == LOSE_PID ? limit / 2 : goal);
    profile->run.is_trimmed = true;
}

static void drop_empty_processes(GPtrArray *processes, const struct trim_rules *rules)
{
    guint kept = 0, noted = 0;

    for (guint i = 0; i < processes->len; i++) {
        struct profile_process *process = g_steal_pointer(&processes->pdata[i]);

        if (!may_trim(rules, process) || process->samples ||
            ((process->not_covered || process->late || process->is_notable) &&
             noted++ < MAX_NOTED_PROCESSES))
            processes->pdata[kept++] = process;
        else
            process_free(process);
    }
    g_ptr_array_set_size(processes, (gint)kept);
}

static void add_if_measured(int64_t *sum, int64_t more)
{
    if (more != NOT_MEASURED)
        *sum = MAX(*sum, 0) + MIN(more, INT64_MAX - MAX(*sum, 0));
}

/* Python's rows count objects and Julia's do not, and each keeps to its own kind. */
static struct gc_figures *sum_row_for(struct profile *profile, const struct gc_figures *row)
{
    FOR_EACH_POINTER (struct gc_figures, sum, profile->data.gc)
        if (sum->pid == 0 && sum->generation == row->generation &&
            (sum->collected == NOT_MEASURED) == (row->collected == NOT_MEASURED))
            return sum;
    return profile_add_gc(profile, 0, 0, row->generation);
}

static void merge_oldest_gc(struct profile *profile, guint limit)
{
    guint ended = 0;

    FOR_EACH_POINTER (const struct gc_figures, row, profile->data.gc)
        ended += row->has_ended;
    for (guint i = 0; ended > limit;) {
        const struct gc_figures *row = profile->data.gc->pdata[i];

        if (!row->has_ended) {
            i++;
            continue;
        }
        struct gc_figures *sum = sum_row_for(profile, row);

        add_if_measured(&sum->collections, row->collections);
        add_if_measured(&sum->collected, row->collected);
        add_if_measured(&sum->uncollectable, row->uncollectable);
        add_if_measured(&sum->pause_ns, row->pause_ns);
        sum->longest_pause_ns = MAX(sum->longest_pause_ns, row->longest_pause_ns);
        g_ptr_array_remove_index(profile->data.gc, i);
        ended--;
    }
}

void profile_trim(struct profile *profile, struct trim_rules rules)
{
    guint ended = 0;

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
        ended += may_trim(&rules, sample->process);
    if (ended > rules.limit)
        merge_to_fit(profile, &rules, ended);
    drop_empty_processes(profile->data.processes, &rules);
    merge_oldest_gc(profile, MIN(rules.limit, MAX_ENDED_GC_ROWS));
}
