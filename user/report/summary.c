#include "report/summary.h"

#include "report/labels.h"

#define HIGH_LOAD_PERCENT 10

const char *total_name(enum counter counter)
{
    const char *name = counter_table[counter].total_name;

    return name ? name : counter_name(counter);
}

double probe_load(const struct profile *profile)
{
    return 100.0 * (double)profile->probe_cost_ns / (double)MAX(profile->duration_ns, 1);
}

static char *totals_note(const struct profile *profile)
{
    struct counters totals = profile_totals(profile);
    g_autofree char *duration = format_time(profile->duration_ns);
    GString *line = g_string_new(NULL);
    char separator = ':';

    g_string_printf(line, "Total in %s", duration);
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        g_autofree char *value = counter_label(&totals, counter, profile->quality.method);

        if (totals.measured & HAS(counter)) {
            g_string_append_printf(line, "%c %s %s", separator, value, total_name(counter));
            separator = ',';
        }
    }
    return g_string_free(line, FALSE);
}

char *estimate_note(const struct quality *quality)
{
    const char *separator = "; 95% intervals of the totals: ";

    if (!quality->method)
        return quality->estimated ? g_strdup("Some figures are estimates") : NULL;
    GString *line = g_string_new(NULL);

    g_string_printf(line, "Every figure is estimated from %s", quality->method);
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        g_autofree char *low = amount_label(counter, quality->interval[counter].low, false);
        g_autofree char *high = amount_label(counter, quality->interval[counter].high, false);

        if (quality->has_interval & HAS(counter)) {
            g_string_append_printf(line, "%s%s to %s %s", separator, low, high,
                                   total_name(counter));
            separator = ", ";
        }
    }
    return g_string_free(line, FALSE);
}

/* Takes over `text`, which may be NULL. */
static void add_note(GArray *notes, enum style style, char *text)
{
    if (text)
        g_array_append_vals(notes, &(struct note){style, text}, 1);
}

static void release_note(void *note)
{
    g_free(((struct note *)note)->text);
}

GArray *profile_summary(const struct profile *profile)
{
    const struct quality *quality = &profile->quality;
    GArray *notes = ARRAY_OF(struct note);
    int64_t truncated = profile_truncated(profile);
    g_autofree char *lost = format_count(quality->lost), *cut = format_count(truncated);
    g_autofree char *hits = format_count(profile->probe_hits);
    g_autofree char *cost = format_time(profile->probe_cost_ns);

    g_array_set_clear_func(notes, release_note);
    add_note(notes, STYLE_HEADING, totals_note(profile));
    add_note(notes, STYLE_WARNING, estimate_note(quality));
    add_note(notes, quality->lost || truncated ? STYLE_WARNING : STYLE_FAINT,
             g_strdup_printf("%s event%s lost, %s with a cut stack", lost,
                             quality->lost == 1 ? "" : "s", cut));
    add_note(notes, STYLE_FAINT,
             g_strdup_printf("%s probe hits cost the target about %s of CPU (%.1f%% of a core)",
                             hits, cost, probe_load(profile)));
    if (!quality->method && probe_load(profile) > HIGH_LOAD_PERCENT)
        add_note(notes, STYLE_FAINT,
                 g_strdup("Estimates cost far less: try --max-overhead 1 or --sample 512K"));
    FOR_EACH_POINTER (const struct diagnostic, diagnostic, quality->diagnostics)
        add_note(notes, STYLE_WARNING, g_strconcat("Warning: ", diagnostic->message, NULL));
    return notes;
}
