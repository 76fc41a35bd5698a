#include "why/makers.h"

#include "profile/holdings.h"
#include "profile/installed.h"
#include "profile/survey.h"

#define LEAST_SHARE 0.005

struct choosing {
    const struct view *view;
    struct survey_row *row;
    GHashTable *makings; /* by the sample that stands in for each */
    double whole;
};

static bool is_skipped(const struct view *view, const struct function *function)
{
    for (guint i = 0; view->skip && i < view->skip->len; i++)
        if (function_matches(view->skip->pdata[i], function))
            return true;
    return function->wrapper || !function->module;
}

/* The innermost of the native frames below `frame` that passes the test; or NULL. */
static const struct frame *native_below(const struct view *view, const struct stack *stack,
                                        guint frame, bool must_be_own)
{
    for (guint i = 0; i < frame && !stack->frames[i]->function->interpreted; i++) {
        const struct function *function = stack->frames[i]->function;

        if (!is_skipped(view, function) && !(must_be_own && is_installed(function)))
            return stack->frames[i];
    }
    return NULL;
}

/* What an extension loses or keeps for itself is not the fault of the code that calls it. */
static const struct frame *frame_to_blame(const struct choosing *choosing,
                                          const struct stack *stack, guint frame)
{
    const struct frame *native = native_below(choosing->view, stack, frame, true);
    const char *holder = choosing->row->holder;

    if (native && stack->frames[frame]->function->interpreted &&
        (g_str_equal(holder, HOLDER_UNREACHABLE) ||
         g_str_has_prefix(holder, native->function->module)))
        return native;
    return stack->frames[frame];
}

/* The outermost function of a library that the maker called. */
static const struct frame *call_below(const struct view *view, const struct stack *stack,
                                      const struct frame *maker)
{
    const struct frame *below = NULL;

    for (guint i = 0; i < stack->depth && stack->frames[i] != maker; i++) {
        const struct function *function = stack->frames[i]->function;

        if (!is_skipped(view, function) && !function->unnamed)
            below = stack->frames[i];
    }
    return below;
}

static bool is_same_line(const struct frame *a, const struct frame *b)
{
    return row_function(a->function) == row_function(b->function) && a->file == b->file &&
           a->line == b->line;
}

static struct maker *maker_at(const struct choosing *choosing, const struct stack *stack,
                              const struct frame *frame)
{
    GArray *makers = choosing->row->makers;

    FOR_EACH (struct maker, known, makers)
        if (is_same_line(known->frame, frame))
            return known;
    g_array_append_vals(
        makers,
        &(struct maker){frame, call_below(choosing->view, stack, frame), 0, g_ptr_array_new()}, 1);
    return &g_array_index(makers, struct maker, makers->len - 1);
}

static void charge(void *data, const struct group_key *key G_GNUC_UNUSED,
                   const struct sample *sample, guint frame)
{
    const struct choosing *choosing = data;
    struct making *making = g_hash_table_lookup(choosing->makings, sample);
    struct maker *maker =
        maker_at(choosing, sample->stack, frame_to_blame(choosing, sample->stack, frame));

    maker->share += (double)making->bytes / choosing->whole;
    g_ptr_array_add(maker->makings, making);
}

static int compare_shares(const void *a, const void *b)
{
    const struct maker *x = a, *y = b;

    return (x->share < y->share) - (x->share > y->share);
}

static void choose_for_row(const struct profile *profile, const struct view *view,
                           struct survey_row *row)
{
    struct view by_line = {
        .keys = {KEY_LINE}, .key_count = 1, .own_code = true, .skip = view->skip};
    g_autoptr(GPtrArray) samples = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) makings = g_hash_table_new(NULL, NULL);
    struct choosing choosing = {view, row, makings, 0};

    FOR_EACH (struct making, making, row->makings) {
        struct sample *sample = NEW(struct sample, .stack = making->stack);
        enum counter counter = making->is_touch ? RESIDENT_BYTES : BYTES;

        sample->counters.measured = HAS(counter);
        sample->counters.value[counter] = making->bytes;
        choosing.whole += (double)making->bytes;
        g_ptr_array_add(samples, sample);
        g_hash_table_insert(makings, sample, making);
    }
    struct selection part = select_part(ALL_OF(profile), samples);

    g_array_set_size(row->makers, 0);
    selection_visit(&part, &by_line, charge, &choosing);
    g_array_sort(row->makers, compare_shares);
    while (row->makers->len > 1 &&
           g_array_index(row->makers, struct maker, row->makers->len - 1).share < LEAST_SHARE)
        g_array_set_size(row->makers, row->makers->len - 1);
}

void makers_choose(const struct profile *profile, const struct view *view)
{
    g_autoptr(GPtrArray) rows = survey_all_rows(profile->survey);

    FOR_EACH_POINTER (struct survey_row, row, rows)
        choose_for_row(profile, view, row);
}
