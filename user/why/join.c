#include "why/join.h"

#include "why/crowd.h"
#include "why/row_types.h"

#define MOST_MAKINGS 64           /* stacks for one row */
#define LEAST_TOUCHED (512 << 10) /* less may be heap that grew during a look */
#define LEAST_GAIN (128 << 10)    /* for which a maker has to account */
#define LEAST_EXPLAINED 0.03      /* of that gain */
#define CLEAR_GAIN 0.01           /* of the row's blocks of one size */
#define MOST_UNMAPPED_CODE (4 << 20)

struct joining {
    const GPtrArray *looks;
    const struct look *first, *last;
    struct profile *profile;
    GHashTable *rows; /* by interned holder */
};

static struct survey_row *row_for(const struct joining *joining, const char *holder)
{
    struct survey_row *row = g_hash_table_lookup(joining->rows, holder);

    if (row)
        return row;
    row = survey_row_new(profile_string(joining->profile, holder));
    FOR_EACH_POINTER (const struct look, look, joining->looks)
        g_array_append_val(row->sizes, look_held(look, holder)->resident);
    g_hash_table_insert(joining->rows, (char *)holder, row);
    g_ptr_array_add(joining->profile->survey->rows, row);
    return row;
}

static void add_rows(const struct joining *joining, const struct look *look)
{
    FOR_EACH (const struct held_by_process, part, look->by_process)
        row_for(joining, part->holder);
}

static bool has_lasted(const struct joining *joining, pid_t pid)
{
    FOR_EACH_POINTER (const struct look, look, joining->looks)
        if (!g_hash_table_contains(look->processes, GINT_TO_POINTER(pid)))
            return false;
    return true;
}

/* A worker that ends takes its part of a growing holder along. */
static void add_lasting_sizes(const struct joining *joining)
{
    FOR_EACH_POINTER (const struct look, look, joining->looks) {
        FOR_EACH (const struct held_by_process, part, look->by_process) {
            struct survey_row *row = g_hash_table_lookup(joining->rows, part->holder);

            if (!row || has_lasted(joining, part->pid))
                continue;
            if (!row->lasting_sizes)
                row->lasting_sizes = g_array_copy(row->sizes);
            g_array_index(row->lasting_sizes, int64_t, INDEX_OF(look)) -= part->resident;
        }
    }
}

/* ---- Makings ---- */

static int compare_makings(const void *a, const void *b)
{
    const struct making *x = a, *y = b;

    return (x->bytes < y->bytes) - (x->bytes > y->bytes);
}

static double weight_of(const struct evidence *evidence)
{
    return (double)evidence->making.bytes * evidence->credibility.lasting *
           evidence->credibility.same;
}

/* `scales` is by size class. */
static void set_makings(struct survey_row *row, const GPtrArray *evidence, const double *scales)
{
    g_autoptr(GHashTable) positions = g_hash_table_new(NULL, NULL);

    FOR_EACH_POINTER (const struct evidence, each, evidence) {
        struct making making = each->making;
        guint position = GPOINTER_TO_UINT(g_hash_table_lookup(positions, making.stack));

        row->seen_bytes += making.is_touch ? 0 : making.bytes;
        making.bytes = MAX((int64_t)(weight_of(each) * (scales ? scales[each->size_class] : 1)), 1);
        if (position)
            g_array_index(row->makings, struct making, position - 1).bytes += making.bytes;
        else
            g_hash_table_insert(positions, making.stack,
                                GUINT_TO_POINTER(g_array_append_val(row->makings, making)->len));
    }
    row->seen_blocks = evidence->len;
    g_array_sort(row->makings, compare_makings);
    g_array_set_size(row->makings, MIN(row->makings->len, MOST_MAKINGS));
    FOR_EACH (const struct making, making, row->makings)
        making->stack->users++;
}

/*
 * Windows see some sizes of block for longer than others, and also blocks that only replace older
 * ones. So the blocks of each size stand for what the row gained in that size. Returns false if
 * the gain is in other sizes, so that the makers which were seen are likely to be innocent.
 */
static bool weigh_by_growth(const struct held *first, const struct held *last,
                            const GPtrArray *evidence, double scales[SIZE_CLASSES])
{
    double seen[SIZE_CLASSES] = {0}, surest[SIZE_CLASSES] = {0}, explained = 0;
    int64_t growth = MIN(last->live - first->live, last->resident - first->resident);
    bool has_clear_part = false;

    FOR_EACH_POINTER (const struct evidence, each, evidence) {
        seen[each->size_class] += weight_of(each);
        surest[each->size_class] = MAX(surest[each->size_class], each->credibility.same);
    }
    for (int i = 0; i < SIZE_CLASSES; i++) {
        double gain = surest[i] * (double)MAX(last->by_size[i] - first->by_size[i], 0);

        scales[i] = 0.01 + gain / MAX(seen[i], 1);
        explained += gain;
        has_clear_part |= surest[i] == 1 && gain > CLEAR_GAIN * (double)first->by_size[i];
    }
    return growth < LEAST_GAIN || has_clear_part || explained >= LEAST_EXPLAINED * (double)growth;
}

static void add_makings(const struct joining *joining, const char *holder, const GPtrArray *all)
{
    const struct held *first = look_held(joining->first, holder),
                      *last = look_held(joining->last, holder);
    struct survey_row *row = g_hash_table_lookup(joining->rows, holder);
    int64_t growth = last->resident - first->resident;
    /* Then old blocks fill up, or the row has no blocks. */
    bool is_touched = last->live - first->live < growth / 2 && growth >= LEAST_TOUCHED;
    g_autoptr(GPtrArray) blocks = g_ptr_array_new(), pages = g_ptr_array_new();
    double scales[SIZE_CLASSES];

    if (!row)
        return;
    FOR_EACH_POINTER (struct evidence, each, all)
        g_ptr_array_add(each->making.is_touch ? pages : blocks, each);
    if (is_touched && pages->len)
        set_makings(row, pages, NULL);
    else if (weigh_by_growth(first, last, blocks, scales))
        set_makings(row, blocks, growth > last->resident / 1000 ? scales : NULL);
}

static void add_all_makings(const struct joining *joining)
{
    g_autoptr(GHashTable) by_holder =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);

    FOR_EACH (struct evidence, each, joining->last->evidence) {
        GPtrArray *list = g_hash_table_lookup(by_holder, each->holder);

        if (!list)
            g_hash_table_insert(by_holder, (char *)each->holder, list = g_ptr_array_new());
        g_ptr_array_add(list, each);
    }
    FOR_EACH_VALUE (const GPtrArray, list, by_holder)
        add_makings(joining, ((const struct evidence *)list->pdata[0])->holder, list);
}

/* ---- The whole ---- */

static void add_crowd(const struct joining *joining)
{
    struct profile *profile = joining->profile;
    g_autoptr(GPtrArray) starts = g_ptr_array_new();
    struct crowd crowd;

    if (!crowd_find(joining->looks, &crowd))
        return;
    struct task_wait place =
        crowd.place ? *crowd.place : (struct task_wait){.region = crowd_kinds[crowd.kind].name};
    struct survey_row *row = survey_row_new(profile_string(profile, place.region));

    FOR_EACH_POINTER (const struct look, look, joining->looks)
        g_array_append_vals(row->sizes, &(int64_t){crowd_size(&crowd, look)}, 1);
    FOR_EACH (struct evidence, each, joining->last->evidence)
        if (crowd_began_with(&crowd, each))
            g_ptr_array_add(starts, each);
    set_makings(row, starts, NULL);
    profile->survey->tasks =
        (struct survey_tasks){row, profile_string(profile, place.file), place.line, crowd.kind};
    FOR_EACH_POINTER (struct survey_row, each, profile->survey->rows)
        each->is_of_tasks = crowd_holds(&crowd, each);
}

/* As probes go out, the kernel unmaps the code around them until the process needs it again. */
static void discount_unmapped_code(const struct joining *joining)
{
    struct survey_row *files = g_hash_table_lookup(joining->rows, g_intern_string(ROW_FILES));
    int64_t most = MOST_UNMAPPED_CODE * (int64_t)g_hash_table_size(joining->first->processes);

    if (files && row_growth(files) < 0 && row_growth(files) > -most)
        g_array_index(files->sizes, int64_t, 0) = row_size(files);
}

static int compare_rows(const void *a, const void *b)
{
    const struct survey_row *x = *(struct survey_row *const *)a,
                            *y = *(struct survey_row *const *)b;

    return row_size(x) != row_size(y) ? (row_size(x) < row_size(y)) - (row_size(x) > row_size(y))
                                      : strcmp(x->holder, y->holder);
}

struct profile *join_looks(const GPtrArray *looks, bool were_probed)
{
    struct look *first = looks->pdata[0], *last = looks->pdata[looks->len - 1];
    g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);
    struct profile *profile = g_steal_pointer(&last->profile);
    struct joining joining = {looks, first, last, profile, rows};
    struct survey *survey = profile->survey = survey_new();

    FOR_EACH_POINTER (const struct look, look, looks)
        g_array_append_vals(survey->times, &(int64_t){1000 * (look->began - first->began)}, 1);
    add_rows(&joining, last);
    add_rows(&joining, first);
    add_lasting_sizes(&joining);
    add_all_makings(&joining);
    add_crowd(&joining);
    if (were_probed)
        discount_unmapped_code(&joining);
    g_ptr_array_sort(survey->rows, compare_rows);
    row_types_choose(profile);
    survey->trimmable_bytes = last->trimmable_bytes;
    survey->trim_call = profile_string(profile, last->trim_call);
    profile->run.start_ms -= (last->began - first->began) / 1000;
    profile->run.duration_ns = 1000 * (last->ended - first->began);
    return profile;
}
