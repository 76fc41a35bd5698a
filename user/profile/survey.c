#include "profile/survey.h"

const struct crowd_facts crowd_kinds[] = {[CROWD_OF_TASKS] = {"tasks", 50},
                                          [CROWD_OF_THREADS] = {"threads", 20},
                                          [CROWD_OF_PROCESSES] = {"processes", 5}};

static void release_maker(void *maker)
{
    g_ptr_array_unref(((struct maker *)maker)->makings);
}

struct survey_row *survey_row_new(const char *holder)
{
    struct survey_row *row =
        NEW(struct survey_row, holder, .sizes = ARRAY_OF(int64_t),
            .makings = ARRAY_OF(struct making), .makers = ARRAY_OF(struct maker));

    g_array_set_clear_func(row->makers, release_maker);
    return row;
}

static void row_free(void *data)
{
    struct survey_row *row = data;

    g_array_unref(row->sizes);
    g_clear_pointer(&row->lasting_sizes, g_array_unref);
    g_array_unref(row->makings);
    g_array_unref(row->makers);
    g_free(row);
}

static void release_verdict(void *verdict)
{
    g_free(((struct survey_verdict *)verdict)->message);
}

struct survey *survey_new(void)
{
    struct survey *survey =
        NEW(struct survey, ARRAY_OF(int64_t), g_ptr_array_new_with_free_func(row_free),
            .verdicts = ARRAY_OF(struct survey_verdict));

    g_array_set_clear_func(survey->verdicts, release_verdict);
    return survey;
}

void survey_free(struct survey *survey)
{
    g_array_unref(survey->times);
    g_ptr_array_unref(survey->rows);
    g_clear_pointer(&survey->tasks.row, row_free);
    g_array_unref(survey->verdicts);
    g_free(survey);
}

static int64_t last_of(const GArray *values)
{
    return g_array_index(values, int64_t, values->len - 1);
}

int64_t survey_length_ns(const struct survey *survey)
{
    return last_of(survey->times);
}

int64_t row_size(const struct survey_row *row)
{
    return last_of(row->sizes);
}

int64_t sizes_growth(const GArray *sizes)
{
    return g_array_index(sizes, int64_t, sizes->len - 1) - g_array_index(sizes, int64_t, 0);
}

int64_t row_growth(const struct survey_row *row)
{
    return sizes_growth(row->sizes);
}

GPtrArray *survey_all_rows(const struct survey *survey)
{
    GPtrArray *rows = g_ptr_array_new();

    g_ptr_array_extend(rows, survey->rows, NULL, NULL);
    if (survey->tasks.row)
        g_ptr_array_add(rows, survey->tasks.row);
    return rows;
}

bool survey_has_verdict(const struct survey *survey, const struct survey_row *row)
{
    FOR_EACH (const struct survey_verdict, verdict, survey->verdicts)
        if (verdict->row == row)
            return true;
    return false;
}

struct survey_totals survey_totals(const struct survey *survey)
{
    struct survey_totals totals = {0};

    FOR_EACH_POINTER (const struct survey_row, row, survey->rows) {
        totals.size += row_size(row);
        totals.growth += row_growth(row);
    }
    return totals;
}

char *place_label(const char *region, const char *file, int line)
{
    g_autofree char *name = file ? g_path_get_basename(file) : NULL;

    return name ? g_strdup_printf("%s (%s:%d)", region, name, line) : g_strdup(region);
}

char *maker_label(const struct maker *maker)
{
    return place_label(maker->frame->function->region, maker->frame->file, maker->frame->line);
}

char *format_seconds(int64_t nanoseconds)
{
    double seconds = (double)nanoseconds / 1e9;

    return g_strdup_printf("%.*f s", seconds < 9.95, seconds);
}
