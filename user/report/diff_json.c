/* A comparison, for scripts. */
#include "report/diff.h"
#include "report/json.h"

static json_t *with_sides(json_t *object, const struct counters *counters, unsigned measured)
{
    struct counters old = counters[OLD], new = counters[NEW], change = new;

    counters_subtract(&change, &old);
    old.measured = new.measured = change.measured = measured;
    json_object_set_new(object, "old", with_counters(json_object(), &old));
    json_object_set_new(object, "new", with_counters(json_object(), &new));
    json_object_set_new(object, "change", with_counters(json_object(), &change));
    return object;
}

void write_diff_json(FILE *out, const struct selection *old, const struct selection *new,
                     const struct view *view)
{
    struct comparison comparison = compare_profiles(old, new, view);
    const struct counters totals[SIDES] = {selection_totals(old), selection_totals(new)};
    unsigned measured = totals[OLD].measured & totals[NEW].measured;
    json_t *rows = json_array();

    FOR_EACH_POINTER (const struct change, change, comparison.changes) {
        json_t *row = json_object();

        for (int k = 0; k < view->key_count; k++)
            json_object_set_new(row, key_word(view->keys[k]), json_string(change->labels[k]));
        json_array_append_new(rows, with_sides(row, change->counters,
                                               measured & (change->counters[OLD].measured |
                                                           change->counters[NEW].measured)));
    }
    json_t *all = json_pack("{si ss sb so so}", "version", SAVED_FORMAT_VERSION, "metric",
                            counter_name(view->metric), "estimated", comparison.estimated, "totals",
                            with_sides(json_object(), totals, measured), "rows", rows);

    json_dumpf(all, out, JSON_INDENT(1));
    fputc('\n', out);
    json_decref(all);
    comparison_release(&comparison);
}
