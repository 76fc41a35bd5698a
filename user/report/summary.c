#include "report/summary.h"

#include "profile/advice.h"
#include "profile/amounts.h"
#include "report/labels.h"
#include "report/resident.h"

#define HIGH_LOAD_PERCENT 10
#define SMALL_PART 4 /* one in so many, or less */

const char *total_name(enum counter counter)
{
    const char *name = counter_table[counter].total_name;

    return name ? name : counter_name(counter);
}

double probe_load(const struct profile *profile)
{
    return 100.0 * (double)profile->run.probe_cost_ns / (double)MAX(profile->run.duration_ns, 1);
}

/* What ended processes left, where another has rows too; else 0. */
static int64_t left_behind(const struct selection *shown, enum counter level)
{
    const struct profile_process *first = NULL;
    bool are_several = false;
    int64_t left = 0;

    FOR_EACH_POINTER (const struct sample, sample, shown->samples) {
        left += sample->counters.value[level] - sample_now(sample).value[level];
        first = first ? first : sample->process;
        are_several |= sample->process && (sample->process != first || !first->pid);
    }
    return are_several && !shown->window_ns ? left : 0;
}

static char *name_in_totals(const struct selection *shown, enum counter counter)
{
    bool is_level = counter == LIVE_BYTES || counter == RESIDENT_BYTES;

    return g_strconcat(is_level && shown->window_ns ? "more " : "", total_name(counter),
                       is_level && left_behind(shown, counter) ? " or left at exit" : "", NULL);
}

static char *ended_note(const struct selection *shown)
{
    enum counter level = level_of(shown->measured);
    int64_t left = left_behind(shown, level);
    g_autofree char *ended = format_bytes(left);
    g_autofree char *now = format_bytes(selection_totals(shown).value[level] - left);

    return left ? g_strdup_printf(
                      "%s is %s now; ended processes left %s, which --running leaves out", now,
                      total_name(level), ended)
                : NULL;
}

static char *window_note(const struct selection *shown)
{
    g_autofree char *length = format_time(shown->window_ns);
    g_autofree char *anonymous = format_bytes(shown->window_anon_growth);
    g_autofree char *error = format_bytes(shown->window_error);

    if (!shown->window_ns)
        return NULL;
    GString *line = g_string_new(!(shown->measured & HAS(RESIDENT_BYTES)) ? "Live"
                                 : shown->measured & HAS(LIVE_BYTES)      ? "Live and resident"
                                                                          : "Resident");

    g_string_append_printf(line, " bytes are their change over the last %s", length);
    if (shown->window_error)
        g_string_append_printf(line, ", for each stack to within %s", error);
    if (!shown->window_lacks_anon)
        g_string_append_printf(line, "; anonymous memory changed by %s in that time", anonymous);
    return g_string_free(line, FALSE);
}

static char *excused_note(const struct selection *shown)
{
    g_autofree char *amount =
        amount_label(LEAKED_BYTES, shown->excused_bytes, shown->profile->quality.method);

    return shown->excused_bytes ? g_strdup_printf("--excuse leaves out %s of leaks", amount) : NULL;
}

/* For a snapshot whose larger part has holders that go by their addresses; or NULL. */
static char *nameless_note(const struct selection *shown)
{
    int64_t nameless = 0;

    FOR_EACH_POINTER (const struct sample, sample, shown->samples)
        if (sample->holder && strstr(sample->holder, ":0x"))
            nameless += sample->counters.value[LIVE_BYTES];
    return nameless > selection_totals(shown).value[LIVE_BYTES] / 2
               ? g_strdup("For the names of holders, install debug symbols, or name them with "
                          "--debug-dir DIR or DEBUGINFOD_URLS")
               : NULL;
}

static char *scan_note(const struct profile *profile)
{
    int64_t unsettled = 0;

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        unsettled += process->memory.unsettled;

    g_autofree char *amount = format_bytes(unsettled),
                    *time = format_time(profile->run.duration_ns);

    if (profile->run.is_snapshot)
        return g_strdup_printf("%s %s without stopping the target; %s was caught mid-change",
                               profile->survey ? "Watched for" : "Read in", time, amount);
    return unsettled ? g_strdup_printf("The scan for holders caught %s mid-change", amount) : NULL;
}

static char *cheaper_mode(const struct profile *profile)
{
    if (profile->quality.method || probe_load(profile) <= HIGH_LOAD_PERCENT ||
        profile->data.measured & HAS(RESIDENT_BYTES) || profile->data.calls->len)
        return NULL;
    g_autofree char *modes = advice_on_cost(profile);

    return modes ? g_strconcat("Estimates cost far less: try ", modes, NULL) : NULL;
}

/* What the shares are parts of: under --last, all that grew. */
static int64_t shared_bytes(const struct selection *shown)
{
    int64_t sum = 0;

    FOR_EACH_POINTER (const struct sample, sample, shown->samples)
        sum += MAX(sample->counters.value[shown->profile->run.metric], 0);
    return sum;
}

/* A row may have most of what is ranked, and yet next to none of the process. */
static char *small_part_note(const struct selection *shown)
{
    const struct profile *profile = shown->profile;
    enum counter metric = profile->run.metric;
    struct resident_sum resident = resident_sum(profile);
    int64_t whole = resident.memory.anon_end, part = shared_bytes(shown);

    if (profile->run.is_snapshot || !counter_is(metric, IN_BYTES) || metric == BYTES ||
        whole < NOTABLE_BYTES || part <= 0 || part > whole / SMALL_PART)
        return NULL;
    double percent = 100 * (double)part / (double)whole;
    g_autofree char *amount = amount_label(metric, part, profile->quality.method);
    g_autofree char *anonymous = format_bytes(whole);
    g_autofree char *share =
        percent < 0.1 ? g_strdup("under 0.1") : g_strdup_printf("%.1f", percent);

    return g_strdup_printf("Shares are of %s, which is %s%% of the %s of anonymous memory", amount,
                           share, anonymous);
}

static char *totals_note(const struct selection *shown)
{
    const struct profile *profile = shown->profile;
    struct counters totals = selection_totals(shown);
    g_autofree char *duration = format_time(profile->run.duration_ns);
    GString *line = g_string_new(NULL);
    char separator = ':';

    g_string_printf(line, profile->run.is_snapshot ? "Total" : "Total in %s", duration);
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        g_autofree char *value = counter_label(&totals, counter, profile->quality.method);
        g_autofree char *name = name_in_totals(shown, counter);

        if (totals.measured & HAS(counter) && counter != AT_PEAK_BYTES &&
            counter != RETAINED_BYTES && counter != COPIED_BYTES &&
            (counter != TASKS || totals.value[TASKS])) {
            g_string_append_printf(line, "%c %s %s", separator, value, name);
            separator = ',';
        }
    }
    return g_string_free(line, FALSE);
}

char *estimate_note(const struct selection *shown)
{
    const struct quality *quality = &shown->profile->quality;
    const char *separator = "; 95% intervals of the totals: ";

    if (!quality->method)
        return quality->estimated ? g_strdup("Some figures are estimates") : NULL;
    GString *line = g_string_new(NULL);

    g_string_printf(line, "Every figure is estimated from %s", quality_method_name(quality));
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        g_autofree char *low = amount_label(counter, quality->interval[counter].low, false);
        g_autofree char *high = amount_label(counter, quality->interval[counter].high, false);

        if (shown->has_interval & HAS(counter)) {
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

static void add_probe_notes(GArray *notes, const struct selection *shown)
{
    const struct profile *profile = shown->profile;
    const struct quality *quality = &profile->quality;
    int64_t truncated = selection_truncated(shown);
    g_autofree char *lost = format_count(quality->lost), *cut = format_count(truncated);
    g_autofree char *hits = format_count(profile->run.probe_hits);
    g_autofree char *cost = format_time(profile->run.probe_cost_ns);
    g_autofree char *own = format_time(profile->run.own_cpu_ns);

    add_note(notes, quality->lost || truncated ? STYLE_WARNING : STYLE_FAINT,
             g_strdup_printf("%s event%s lost, %s with a cut stack", lost,
                             quality->lost == 1 ? "" : "s", cut));
    add_note(notes, STYLE_FAINT,
             g_strdup_printf("%s probe hits cost the target about %s of CPU (%.1f%% of a core)",
                             hits, cost, probe_load(profile)));
    if (quality->method && profile->run.own_cpu_ns)
        add_note(notes, STYLE_FAINT,
                 g_strdup_printf("allocprof itself took %s of CPU (%.1f%% of a core)", own,
                                 100.0 * (double)profile->run.own_cpu_ns /
                                     (double)MAX(profile->run.duration_ns, 1)));
    add_note(notes, STYLE_FAINT, cheaper_mode(profile));
}

GArray *selection_summary(const struct selection *shown)
{
    const struct profile *profile = shown->profile;
    const struct quality *quality = &profile->quality;
    GArray *notes = ARRAY_OF(struct note);

    g_array_set_clear_func(notes, release_note);
    add_note(notes, STYLE_HEADING, totals_note(shown));
    add_note(notes, STYLE_HEADING, window_note(shown));
    add_note(notes, STYLE_HEADING, ended_note(shown));
    add_note(notes, STYLE_HEADING, excused_note(shown));
    add_note(notes, STYLE_HEADING,
             (profile->run.is_snapshot ? areas_note : resident_note)(profile));
    add_note(notes, STYLE_HEADING,
             (profile->run.is_snapshot ? coverage_note : small_part_note)(shown));
    add_note(notes, STYLE_HEADING, copies_note(profile));
    add_note(notes, STYLE_FAINT, sharing_note(profile));
    add_note(notes, STYLE_FAINT, nameless_note(shown));
    add_note(notes, STYLE_WARNING, estimate_note(shown));
    add_note(notes, STYLE_FAINT, scan_note(profile));
    if (!profile->run.is_snapshot)
        add_probe_notes(notes, shown);
    FOR_EACH_POINTER (const struct diagnostic, diagnostic, quality->diagnostics)
        add_note(notes, STYLE_WARNING, g_strconcat("Warning: ", diagnostic->message, NULL));
    return notes;
}

bool survey_needs_warning(const struct profile *profile, const struct diagnostic *warning)
{
    static const enum diagnostic_kind judged[] = {DIAG_LEAKED, DIAG_FRAGMENTATION, DIAG_LAZY_FREE,
                                                  DIAG_COLLECTED_HEAP, DIAG_EXISTING_CHILDREN};

    for (size_t i = 0; i < G_N_ELEMENTS(judged); i++) {
        const struct diagnostic *first = quality_first(&profile->quality, judged[i]);

        if (first && g_strcmp0(first->kind, warning->kind) == 0)
            return false;
    }
    return true;
}

GArray *survey_summary(const struct selection *shown)
{
    GArray *notes = ARRAY_OF(struct note);

    g_array_set_clear_func(notes, release_note);
    FOR_EACH_POINTER (const struct diagnostic, warning, shown->profile->quality.diagnostics)
        if (survey_needs_warning(shown->profile, warning))
            add_note(notes, STYLE_WARNING, g_strconcat("Note: ", warning->message, NULL));
    return notes;
}
