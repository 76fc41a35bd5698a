#include "profile/culprit.h"

static int64_t sum_of(const GPtrArray *samples, enum counter counter)
{
    int64_t sum = 0;

    FOR_EACH_POINTER (const struct sample, sample, samples)
        sum += MAX(sample->counters.value[counter], 0);
    return sum;
}

/* What a call left live may have been freed since; then only its allocation is in the rows. */
static enum counter counter_in_rows(const GPtrArray *samples, enum counter counter)
{
    if (counter == PEAK_BYTES)
        counter = AT_PEAK_BYTES;
    if (sum_of(samples, counter) > 0)
        return counter;
    return counter_is(counter, IN_BYTES) ? BYTES : ALLOCS;
}

static char *name_top_line(const struct selection *shown, GPtrArray *samples,
                           const struct view *view, enum counter counter, const char *scope)
{
    struct view by_line = {.keys = {KEY_LINE},
                           .key_count = 1,
                           .metric = counter_in_rows(samples, counter),
                           .own_code = view->own_code,
                           .skip = view->skip};
    struct selection part = select_part(shown, samples);
    g_autoptr(GPtrArray) lines = selection_group(&part, &by_line);
    const struct group *top = lines->len ? lines->pdata[0] : NULL;

    /* A snapshot does not know who made a block. */
    if (shown->profile->run.is_snapshot || !top || !top->key.function || top->own_weight <= 0)
        return NULL;
    g_autofree char *place = top->key.file
                                 ? g_strdup_printf(" (%s:%d)", top->key.file, (int)top->key.line)
                                 : g_strdup("");

    return g_strdup_printf("%.0f%% of the %s%s came from %s%s",
                           100 * (double)top->own_weight / (double)sum_of(samples, by_line.metric),
                           counter_name(by_line.metric), scope, top->key.function->region, place);
}

char *culprit_among(const struct selection *shown, GPtrArray *samples, const struct view *view,
                    enum counter counter)
{
    return name_top_line(shown, samples, view, counter, "");
}

static bool is_named_like(const struct function *function, const struct calls *calls)
{
    return calls->marked ? calls_name_matches(calls->region, function->region)
                         : g_str_equal(calls->region, function->region);
}

static GPtrArray *samples_under(const struct selection *shown, const struct calls *calls)
{
    GPtrArray *samples = g_ptr_array_new();

    FOR_EACH_POINTER (struct sample, sample, shown->samples) {
        guint at = 0;

        while (at < sample->stack->depth &&
               !is_named_like(sample->stack->frames[at]->function, calls))
            at++;
        if (at < sample->stack->depth)
            g_ptr_array_add(samples, sample);
    }
    return samples;
}

static bool is_most_of_run(const struct selection *shown, const struct calls *calls,
                           enum counter counter)
{
    enum counter in_rows = counter_in_rows(shown->samples, counter);
    double own = 0;

    if (!(calls->measured & HAS(in_rows)))
        in_rows = BYTES;
    FOR_EACH (const struct bucket, bucket, calls->histogram[in_rows])
        own += (double)bucket->value * (double)bucket->count;
    return 2 * own >= (double)sum_of(shown->samples, in_rows);
}

/* A stack does not show markers, so a function of the marker's name, or the whole run, stands in.
 */
char *culprit_of_calls(const struct selection *shown, const struct calls *calls,
                       const struct view *view, enum counter counter)
{
    g_autoptr(GPtrArray) samples = samples_under(shown, calls);
    g_autofree char *scope = g_strconcat(" under the function ", calls->region, NULL);

    if (samples->len || !calls->marked)
        return name_top_line(shown, samples, view, counter, scope);
    if (is_most_of_run(shown, calls, counter))
        return name_top_line(shown, shown->samples, view, counter, " of the whole run");
    return g_strdup_printf("to see the lines behind %s, name that marker after its function, or "
                           "add --by line",
                           calls->region);
}
