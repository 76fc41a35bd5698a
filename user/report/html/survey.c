#include "report/html/survey.h"

#include "profile/survey.h"
#include "report/html/page_data.h"
#include "report/labels.h"
#include "report/survey_table.h"

/* With these, the survey takes under 1 MB of the page. */
#define MOST_ROWS 12
#define MOST_MAKERS 3
#define MOST_STACKS 3
#define MOST_FRAMES 32
#define MOST_LABEL_BYTES 160

static json_t *encode_stack(const struct making *making, const struct maker *maker)
{
    const struct stack *stack = making->stack;
    json_t *frames = json_array();
    guint own = 0;

    while (own < stack->depth && stack->frames[own]->function != maker->frame->function)
        own++;
    guint first = own > MOST_FRAMES / 2 ? own - MOST_FRAMES / 2 : 0;

    for (guint i = first; i < MIN(stack->depth, first + MOST_FRAMES); i++) {
        const struct frame *frame = stack->frames[i];
        g_autofree char *label = place_label(frame->function->region, frame->file, frame->line);
        g_autofree char *cut = shorten(label, MOST_LABEL_BYTES);

        json_array_append_new(frames, json_string(cut));
    }
    return json_pack("{so si sb}", "frames", frames, "own", own - first, "goesOn",
                     stack->depth > first + MOST_FRAMES);
}

static json_t *encode_makers(const struct survey_row *row)
{
    json_t *makers = json_array();

    for (guint i = 0; i < MIN(row->makers->len, MOST_MAKERS); i++) {
        const struct maker *maker = &g_array_index(row->makers, struct maker, i);
        g_autofree char *label = maker_label(maker);
        json_t *stacks = json_array();

        for (guint k = 0; k < MIN(maker->makings->len, MOST_STACKS); k++)
            json_array_append_new(stacks, encode_stack(maker->makings->pdata[k], maker));
        json_array_append_new(makers, json_pack("{so sf so}", "label", encode_text(label), "share",
                                                maker->share, "stacks", stacks));
    }
    return makers;
}

/* A row of tasks is explained by those who start them. */
static json_t *encode_row(const struct survey *survey, const struct survey_row *row)
{
    const struct survey_row *made =
        row->is_of_tasks && !row->makers->len && survey->tasks.row ? survey->tasks.row : row;
    json_t *sizes = json_array();

    FOR_EACH (const int64_t, size, row->sizes)
        json_array_append_new(sizes, json_integer(*size));
    return json_pack("{so so so so}", "holder", encode_text(row->holder), "type",
                     encode_text(row->type ? row->type : ""), "sizes", sizes, "makers",
                     encode_makers(made));
}

json_t *encode_survey(const struct profile *profile, const struct view *view)
{
    if (!view->shows_survey)
        return json_null();
    const struct survey *survey = profile->survey;
    struct survey_totals totals = survey_totals(survey);
    g_autofree char *headline = survey_headline(profile);
    json_t *verdicts = json_array(), *rows = json_array(), *times = json_array();

    FOR_EACH (const int64_t, time, survey->times)
        json_array_append_new(times, json_integer(*time));
    FOR_EACH (const struct survey_verdict, verdict, survey->verdicts)
        json_array_append_new(verdicts, json_pack("{ss so so}", "kind", verdict->kind, "holder",
                                                  encode_text(verdict->row->holder), "message",
                                                  encode_text(verdict->message)));
    FOR_EACH_POINTER (const struct survey_row, row, survey->rows)
        if (INDEX_OF(row) < MOST_ROWS || survey_has_verdict(survey, row))
            json_array_append_new(rows, encode_row(survey, row));
    return json_pack("{so ss so so so sI sI sI}", "headline", encode_text(headline), "allClear",
                     survey_all_clear(profile), "times", times, "verdicts", verdicts, "rows", rows,
                     "count", (json_int_t)survey->rows->len, "size", (json_int_t)totals.size,
                     "growth", (json_int_t)totals.growth);
}
