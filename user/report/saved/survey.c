#include "report/saved/survey.h"

#include "profile/survey.h"

#define MOST_NS (1LL << 61)

static int64_t get_amount(struct reader *reader, const json_t *object, const char *key)
{
    int64_t amount = get_bytes(reader, member(object, key), key);

    return MAX(amount, 0);
}

static void decode_sizes(struct reader *reader, const json_t *list, GArray *sizes)
{
    guint looks = reader->profile->survey->times->len;

    if (json_array_size(list) != looks)
        damaged(reader, "a row of the survey has no size for some look");
    for (guint i = 0; i < looks && !reader->error; i++)
        g_array_append_vals(sizes, &(int64_t){get_bytes(reader, json_array_get(list, i), "sizes")},
                            1);
}

static void decode_makings(struct reader *reader, const json_t *list, GArray *makings)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *each = json_array_get(list, i);
        struct making making = {
            as_reference(reader, member(each, "stack"), "stack", reader->stacks),
            get_amount(reader, each, "bytes"), get_flag(reader, each, "touch")};

        if (reader->error)
            return;
        making.stack->users++;
        g_array_append_val(makings, making);
    }
}

static struct survey_row *decode_row(struct reader *reader, const json_t *object)
{
    struct survey_row *row = survey_row_new(as_text(reader, member(object, "holder"), "holder"));
    const json_t *lasting = get_list(reader, object, "lasting_sizes");

    row->type = get_text(reader, object, "type");
    row->is_of_tasks = get_flag(reader, object, "of_tasks");
    row->seen_blocks = get_amount(reader, object, "seen");
    row->seen_bytes = get_amount(reader, object, "seen_bytes");
    decode_sizes(reader, get_list(reader, object, "sizes"), row->sizes);
    if (lasting)
        decode_sizes(reader, lasting, row->lasting_sizes = ARRAY_OF(int64_t));
    decode_makings(reader, get_list(reader, object, "makings"), row->makings);
    return row;
}

static enum crowd_kind decode_crowd_kind(struct reader *reader, const json_t *tasks)
{
    const char *name = get_text(reader, tasks, "of");
    enum crowd_kind kind = CROWD_KINDS - 1;

    while (kind != CROWD_OF_TASKS && g_strcmp0(name, crowd_kinds[kind].name))
        kind--;
    return kind;
}

void decode_survey(struct reader *reader, json_t *object)
{
    struct profile *profile = reader->profile;
    struct survey *survey = profile->survey = survey_new();
    const json_t *times = get_list(reader, object, "times_ns"), *tasks = member(object, "tasks");
    int64_t time = 0;

    if (!json_array_size(times) || !profile->run.is_snapshot || !profile->data.processes->len)
        damaged(reader, "the survey has no look at any process");
    for (size_t i = 0; i < json_array_size(times); i++) {
        time = as_number(reader, json_array_get(times, i), "times_ns", time, MOST_NS);
        g_array_append_val(survey->times, time);
    }
    survey->age_ns = get_number(reader, object, "age_ns", 0);
    survey->windows = get_number(reader, object, "windows", 0);
    survey->requested = get_number(reader, object, "requested", 0);
    survey->trimmable_bytes = get_amount(reader, object, "trimmable_bytes");
    survey->trim_call = get_text(reader, object, "trim_call");
    if (tasks)
        survey->tasks =
            (struct survey_tasks){decode_row(reader, tasks), get_text(reader, tasks, "file"),
                                  get_int(reader, tasks, "line"), decode_crowd_kind(reader, tasks)};
}

void decode_survey_row(struct reader *reader, json_t *object)
{
    if (reader->profile->survey)
        g_ptr_array_add(reader->profile->survey->rows, decode_row(reader, object));
    else
        damaged(reader, "it has \"survey_rows\", but no \"survey\"");
}
