/* One line a stack, as flame graph tools read it. A comparison has two weights on a line. */
#include <inttypes.h>

#include "report/labels.h"
#include "report/report.h"

#define MAX_COLUMNS 2

struct lines {
    FILE *out;
    int columns;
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

static gboolean write_line(void *line, void *weights, void *data)
{
    const struct lines *lines = data;

    fputs(line, lines->out);
    for (int i = 0; i < lines->columns; i++)
        fprintf(lines->out, " %" PRId64, ((const int64_t *)weights)[i]);
    fputc('\n', lines->out);
    return FALSE;
}

static int compare_lines(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

static void write_columns(FILE *out, const struct profile *const *profiles, int count,
                          enum counter metric)
{
    g_autoptr(GTree) lines = g_tree_new_full(compare_lines, NULL, g_free, g_free);
    /* Stacks must stay alike across the columns, so one estimate marks them all. */
    bool estimated = profiles[0]->quality.method || profiles[count - 1]->quality.method;

    for (int column = 0; column < count; column++) {
        for (guint i = 0; i < profiles[column]->samples->len; i++) {
            const struct sample *sample = profiles[column]->samples->pdata[i];

            if (sample->counters.value[metric] == 0)
                continue;
            g_autofree char *line = fold(sample, estimated);
            int64_t *weights = g_tree_lookup(lines, line);

            if (!weights)
                g_tree_insert(lines, g_steal_pointer(&line),
                              weights = g_new0(int64_t, MAX_COLUMNS));
            weights[column] += sample->counters.value[metric];
        }
    }
    g_tree_foreach(lines, write_line, &(struct lines){out, count});
}

static void write_folded(FILE *out, const struct profile *profile, const struct view *view)
{
    write_columns(out, &profile, 1, view->metric);
}

static void write_diff(FILE *out, const struct profile *old, const struct profile *new,
                       const struct view *view)
{
    write_columns(out, (const struct profile *[]){old, new}, MAX_COLUMNS, view->metric);
}

const struct format folded_format = {
    .name = "folded", .ending = ".folded", .write = write_folded, .write_diff = write_diff};
