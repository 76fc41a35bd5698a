/* One line a stack, as flame graph tools read it. */
#include <inttypes.h>

#include "report/report.h"

static void append_name(GString *line, const char *name)
{
    if (line->len)
        g_string_append_c(line, ';');
    for (; *name; name++)
        g_string_append_c(line, *name == ';' ? ':' : *name);
}

static char *fold(const struct sample *sample)
{
    const struct stack *stack = sample->stack;
    GString *line = g_string_new(NULL);

    append_name(line, sample->process && *sample->process->comm ? sample->process->comm : "[all]");
    if (stack->truncated)
        append_name(line, "[truncated]");
    for (guint i = stack->depth; i-- > 0;) {
        const struct function *function = stack->frames[i]->function;

        append_name(line, function->qualified ? function->region : function->name);
    }
    return g_string_free(line, FALSE);
}

static gboolean write_line(void *line, void *weight, void *out)
{
    fprintf(out, "%s %" PRId64 "\n", (const char *)line, *(const int64_t *)weight);
    return FALSE;
}

static int compare_lines(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

static void write_folded(FILE *out, const struct profile *profile, const struct view *view)
{
    g_autoptr(GTree) weights = g_tree_new_full(compare_lines, NULL, g_free, g_free);

    for (guint i = 0; i < profile->samples->len; i++) {
        const struct sample *sample = profile->samples->pdata[i];
        int64_t weight = sample->counters.value[view->metric];

        if (weight == 0)
            continue;
        g_autofree char *line = fold(sample);
        int64_t *sum = g_tree_lookup(weights, line);

        if (sum)
            *sum += weight;
        else
            g_tree_insert(weights, g_steal_pointer(&line), g_memdup2(&weight, sizeof(weight)));
    }
    g_tree_foreach(weights, write_line, out);
}

const struct format folded_format = {"folded", ".folded", write_folded};
