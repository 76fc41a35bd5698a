/* One line a stack, as flame graph tools read it. A comparison has two weights on a line. */
#include <inttypes.h>

#include "report/labels.h"
#include "report/report.h"

#define MAX_COLUMNS 2

struct line {
    char *stack;
    int column;
    int64_t weight;
};

static void append_name(GString *line, const char *name)
{
    if (line->len)
        g_string_append_c(line, ';');
    for (; *name; name++)
        g_string_append_c(line, *name == ';' ? ':' : *name);
}

static char *fold(const struct sample *sample, bool estimated)
{
    const struct stack *stack = sample->stack;
    GString *line = g_string_new(NULL);

    append_name(line, root_label(sample));
    if (stack->truncated)
        append_name(line, "[truncated]");
    if (estimated)
        append_name(line, "[estimated]");
    for (guint i = stack->depth; i-- > 0;)
        append_name(line, frame_label(stack->frames[i]->function));

    /* A name that ends like "worker 12" would be read as one more weight. */
    char *space = strrchr(line->str, ' ');

    if (space && !space[1 + strspn(space + 1, "0123456789.")])
        *space = '_';
    return g_string_free(line, FALSE);
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(((const struct line *)a)->stack, ((const struct line *)b)->stack);
}

/* Adds up the neighbours that have one stack, and frees their text. */
static void write_sorted(FILE *out, struct line *lines, guint count, int columns)
{
    int64_t weights[MAX_COLUMNS] = {0};

    for (guint i = 0; i < count; i++) {
        weights[lines[i].column] += lines[i].weight;
        if (i + 1 == count || compare_lines(&lines[i], &lines[i + 1])) {
            fputs(lines[i].stack, out);
            for (int column = 0; column < columns; column++)
                fprintf(out, " %" PRId64, weights[column]);
            fputc('\n', out);
            memset(weights, 0, sizeof(weights));
        }
        g_free(lines[i].stack);
    }
}

static void write_columns(FILE *out, const struct selection *const *sides, int count,
                          enum counter metric)
{
    g_autoptr(GArray) lines = ARRAY_OF(struct line);
    /* Stacks must stay alike across the columns, so one estimate marks them all. */
    bool estimated = sides[0]->profile->quality.method || sides[count - 1]->profile->quality.method;

    for (int column = 0; column < count; column++) {
        FOR_EACH_POINTER (const struct sample, sample, sides[column]->samples) {
            int64_t weight = sample->counters.value[metric];

            /* What shrank under --last cannot be drawn. */
            if (weight > 0)
                g_array_append_vals(lines, &(struct line){fold(sample, estimated), column, weight},
                                    1);
        }
    }
    g_array_sort(lines, compare_lines);
    write_sorted(out, (struct line *)lines->data, lines->len, count);
}

static void write_folded(FILE *out, const struct selection *shown, const struct view *view)
{
    write_columns(out, &shown, 1, view->metric);
}

static void write_diff(FILE *out, const struct selection *old, const struct selection *new,
                       const struct view *view)
{
    write_columns(out, (const struct selection *[]){old, new}, MAX_COLUMNS, view->metric);
}

const struct format folded_format = {
    .name = "folded", .ending = ".folded", .write = write_folded, .write_diff = write_diff};
