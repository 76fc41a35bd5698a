#include "report/survey_json.h"

#include <math.h>

static json_t *encode_place(const struct frame *frame)
{
    return json_pack("{ss ss si}", "region", frame->function->region, "file",
                     frame->file ? frame->file : "", "line", frame->line);
}

static json_t *encode_makers(const struct survey_row *row)
{
    json_t *list = json_array();

    FOR_EACH (const struct maker, maker, row->makers) {
        json_t *object = encode_place(maker->frame);

        json_object_set_new(object, "share", json_real(floor(1024 * maker->share + 1e-6) / 1024));
        if (maker->through)
            json_object_set_new(object, "through", encode_place(maker->through));
        json_array_append_new(list, object);
    }
    return list;
}

json_t *json_of_survey_row(const struct survey_row *row)
{
    return json_pack("{ss ss sI sI so}", "holder", row->holder, "type", row->type ? row->type : "",
                     "resident_bytes", (json_int_t)row_size(row), "growth_bytes",
                     (json_int_t)row_growth(row), "makers", encode_makers(row));
}

json_t *json_of_verdicts(const struct survey *survey)
{
    json_t *list = json_array();

    FOR_EACH (const struct survey_verdict, verdict, survey->verdicts)
        json_array_append_new(
            list, json_pack("{ss ss sI ss}", "kind", verdict->kind, "holder", verdict->row->holder,
                            "bytes", (json_int_t)verdict->bytes, "message", verdict->message));
    return list;
}

static json_t *encode_numbers(const GArray *numbers)
{
    json_t *list = json_array();

    FOR_EACH (const int64_t, number, numbers)
        json_array_append_new(list, json_integer(*number));
    return list;
}

json_t *json_of_measured_row(const struct survey_row *row, struct numbering *stacks)
{
    json_t *object = json_pack("{ss ss* so so* so*}", "holder", row->holder, "type", row->type,
                               "sizes", encode_numbers(row->sizes), "lasting_sizes",
                               row->lasting_sizes ? encode_numbers(row->lasting_sizes) : NULL,
                               "of_tasks", row->is_of_tasks ? json_true() : NULL);

    if (!row->makings->len)
        return object;
    json_t *makings = json_array();

    FOR_EACH (const struct making, making, row->makings)
        json_array_append_new(makings, json_pack("{sI sI so*}", "stack",
                                                 (json_int_t)number_of(stacks, making->stack),
                                                 "bytes", (json_int_t)making->bytes, "touch",
                                                 making->is_touch ? json_true() : NULL));
    json_object_set_new(object, "seen", json_integer(row->seen_blocks));
    json_object_set_new(object, "seen_bytes", json_integer(row->seen_bytes));
    json_object_set_new(object, "makings", makings);
    return object;
}

json_t *json_of_survey(const struct survey *survey, struct numbering *stacks)
{
    const struct survey_tasks *tasks = &survey->tasks;
    json_t *waiting = tasks->row ? json_of_measured_row(tasks->row, stacks) : NULL;

    if (waiting)
        json_object_update_new(waiting,
                               json_pack("{ss ss* si}", "of", crowd_kinds[tasks->kind].name, "file",
                                         tasks->file, "line", tasks->line));
    return json_pack("{so sI sI sI sI ss* so*}", "times_ns", encode_numbers(survey->times),
                     "age_ns", (json_int_t)survey->age_ns, "windows", (json_int_t)survey->windows,
                     "requested", (json_int_t)survey->requested, "trimmable_bytes",
                     (json_int_t)survey->trimmable_bytes, "trim_call", survey->trim_call, "tasks",
                     waiting);
}
