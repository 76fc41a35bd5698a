#include "profile/limit.h"

#include <inttypes.h>
#include <math.h>

#include "error.h"
#include "profile/advice.h"
#include "profile/amounts.h"
#include "profile/blind_spots.h"
#include "profile/culprit.h"

#define WHOLE_TEXT (G_REGEX_RAW | G_REGEX_DOTALL | G_REGEX_DOLLAR_ENDONLY)

static bool fail_to_parse(const char *text, GError **error)
{
    return fail_usage(error,
                      "--limit '%s' is not valid; write it like live-bytes=10M, "
                      "'*parse*:allocs=500' or parse:allocs:p99=3, or for diff, bytes=+10%%",
                      text);
}

static bool parse_bound(const char *text, struct limit *limit)
{
    limit->is_growth = *text == '+';
    limit->is_relative = g_regex_match_simple("^\\+[0-9]{1,9}(\\.[0-9]+)?%$", text, WHOLE_TEXT, 0);
    if (limit->is_relative)
        limit->most = llround(1000 * g_ascii_strtod(text, NULL));
    return limit->is_relative || parse_amount(text + limit->is_growth,
                                              counter_is(limit->counter, IN_BYTES), &limit->most);
}

bool limit_parse(const char *text, struct limit *limit, GError **error)
{
    g_auto(GStrv) parts = g_regex_split_simple(
        "^(?:(.+):)?([A-Za-z_-]+)(?::p([0-9]{1,3}(?:\\.[0-9]{1,3})?))?=([^=]+)$", text, WHOLE_TEXT,
        0);

    if (g_strv_length(parts) < 5 || g_ascii_strtod(parts[3], NULL) > 100 ||
        (*parts[3] && !*parts[1]))
        return fail_to_parse(text, error);
    if (!counter_parse(parts[2], &limit->counter))
        return fail_usage(error, "--limit '%s': '%s' is no counter; --help lists them", text,
                          parts[2]);
    if (!parse_bound(parts[4], limit) || (*parts[3] && limit->is_growth))
        return fail_to_parse(text, error);
    limit->millipercent =
        *parts[3] ? (int)lround(g_ascii_strtod(parts[3], NULL) * 1000) : NO_PERCENTILE;
    limit->region = *parts[1] ? printable(parts[1]) : NULL;
    return true;
}

bool limits_fit(const GArray *limits, bool for_diff, GError **error)
{
    FOR_EACH (const struct limit, limit, limits)
        if (limit->is_growth != for_diff)
            return fail_usage(error, for_diff ? "diff limits growth, as in --limit bytes=+10%%; "
                                                "check one profile with report"
                                              : "a --limit with + is on growth; use it with diff");
    return true;
}

void limit_release(void *limit)
{
    g_free(((struct limit *)limit)->region);
}

static bool applies(const struct limit *limit, const struct calls *calls, bool as_glob)
{
    const char *colon = calls->marked ? NULL : strchr(calls->region, ':');

    if (calls->samples == 0)
        return false;
    if (as_glob)
        return name_matches(limit->region, calls->region) ||
               (colon && name_matches(limit->region, colon + 1));
    return calls->marked ? g_str_equal(limit->region, calls->region)
                         : calls_name_matches(limit->region, calls->region);
}

static void warn_of_other_threads(const struct calls *calls)
{
    double own = 0;

    FOR_EACH (const struct bucket, bucket, calls->histogram[ALLOCS])
        own += (double)bucket->value * (double)bucket->count;
    if ((double)calls->allocs_elsewhere > own)
        say("warning: the limit on %s covers only the thread that calls it, and other threads made "
            "%.0f%% of the allocations meanwhile; limit the total too, as in --limit "
            "live-bytes=MAX",
            calls->region,
            100 * (double)calls->allocs_elsewhere / ((double)calls->allocs_elsewhere + own));
}

static int check_percentile(const struct limit *limit, const struct calls *calls)
{
    const char *counter = counter_name(limit->counter);

    if (!(calls->measured & HAS(limit->counter))) {
        say("cannot check the limit on %s: %s was not measured for its calls", calls->region,
            counter);
        return STATUS_FAILURE;
    }
    if (calls->lost) {
        say("cannot check the limit on %s: %" PRId64 " of its calls found no room", calls->region,
            calls->lost);
        return STATUS_FAILURE;
    }
    int64_t value = calls_percentile(calls, limit->counter, limit->millipercent);

    warn_of_other_threads(calls);
    if (value <= limit->most)
        return STATUS_OK;
    say("limit exceeded: %s has %s p%g = %" PRId64 ", over %" PRId64, calls->region, counter,
        limit->millipercent / 1000.0, value, limit->most);
    return STATUS_LIMIT;
}

static int worse(int a, int b)
{
    return a == STATUS_FAILURE || b == STATUS_OK ? a : b;
}

/* Takes over `culprit`, which may be NULL. */
static void say_culprit(char *culprit)
{
    if (culprit)
        say("  %s", culprit);
    g_free(culprit);
}

static int check_calls(const struct limit *limit, const struct selection *shown,
                       const struct view *view)
{
    int status = STATUS_OK;
    bool entered = false;

    for (int as_glob = 0; as_glob < 2 && !entered; as_glob++) {
        FOR_EACH_POINTER (const struct calls, calls, shown->profile->data.calls) {
            if (applies(limit, calls, as_glob)) {
                int verdict = check_percentile(limit, calls);

                if (verdict == STATUS_LIMIT)
                    say_culprit(culprit_of_calls(shown, calls, view, limit->counter));
                status = worse(status, verdict);
                entered = true;
            }
        }
    }
    if (!entered)
        say("cannot check the limit on %s: that region was never entered and left; mark it, "
            "or name it with --region",
            limit->region);
    return entered ? status : STATUS_FAILURE;
}

struct sum {
    const char *glob;
    struct counters counters;
    const struct sample *last_added; /* NULL if nothing matched */
    GPtrArray *samples;              /* gets those that match, unless it is NULL */
};

static void add_if_matching(void *data, const struct group_key *key, const struct sample *sample,
                            guint frame)
{
    const struct function *function = sample->stack->frames[frame]->function;
    struct sum *sum = data;

    if (sum->last_added != sample &&
        (function_matches(sum->glob, function) ||
         (key->holder && name_matches(sum->glob, key->holder)) ||
         (sample->holder && key->type && name_matches(sum->glob, key->type)))) {
        counters_add(&sum->counters, &sample->counters);
        sum->last_added = sample;
        if (sum->samples)
            g_ptr_array_add(sum->samples, (void *)sample);
    }
}

/* Returns why it cannot be told, or NULL. */
static const char *measure(const struct limit *limit, const struct selection *shown,
                           const struct view *view, int64_t *value, bool *matches)
{
    const struct profile *profile = shown->profile;
    struct counters totals = selection_totals(shown);
    struct sum sum = {.glob = limit->region};
    enum counter counter = limit->counter;

    if (limit->region) {
        selection_visit(shown, view, add_if_matching, &sum);
        /* As with -m. */
        if (counter == PEAK_BYTES && totals.measured & HAS(AT_PEAK_BYTES))
            counter = AT_PEAK_BYTES;
    }
    *value = limit->region ? sum.counters.value[counter] : totals.value[counter];
    *matches |= !limit->region || sum.last_added;
    if (!((sum.last_added ? sum.counters : totals).measured & HAS(counter)))
        return "it was not measured";
    if (profile->quality.method || quality_count(&profile->quality, DIAG_SAMPLED_PAGES))
        return "the figures are estimates; make an exact profile, which " EXACT_COST;
    return (limit->region || counter_is(counter, NEEDS_SCAN)) && profile->quality.lost
               ? "some events are in [lost]"
               : NULL;
}

/* A new string, or NULL. What may be too low can still exceed a limit. */
static char *why_blind(const struct limit *limit, const struct selection *shown, bool would_pass)
{
    const struct profile *profile = shown->profile;
    bool is_scanned = counter_is(limit->counter, NEEDS_SCAN);
    char *cause = is_scanned || profile->run.is_snapshot ? why_not_scanned_whole(profile) : NULL;

    return cause || !would_pass || (limit->region && !is_scanned)
               ? cause
               : why_too_low(shown, limit->counter);
}

static char *culprit_of_sum(const struct limit *limit, const struct selection *shown,
                            const struct view *view)
{
    g_autoptr(GPtrArray) matching = g_ptr_array_new();

    if (limit->region)
        selection_visit(shown, view, add_if_matching,
                        &(struct sum){.glob = limit->region, .samples = matching});
    return culprit_among(shown, limit->region ? matching : shown->samples, view, limit->counter);
}

static int check_sum(const struct limit *limit, const struct selection *old,
                     const struct selection *shown, const struct view *view)
{
    const char *subject = limit->region ? limit->region : "the total";
    const char *counter = counter_name(limit->counter);
    int64_t before = 0, value = 0;
    bool matches = false;
    const char *obstacle = measure(limit, shown, view, &value, &matches);

    if (old && !obstacle)
        obstacle = measure(limit, old, view, &before, &matches);

    int64_t allowed = limit->is_relative
                          ? (int64_t)MIN((__int128)ABS(before) * limit->most / 100000, INT64_MAX)
                          : limit->most;
    bool would_pass = obstacle || value - before <= allowed;
    g_autofree char *blind = why_blind(limit, shown, would_pass);

    if (old && !blind)
        blind = why_blind(limit, old, would_pass);
    if (blind || obstacle || !matches) {
        say("cannot check the limit on %s of %s: %s", counter, subject,
            blind      ? blind
            : obstacle ? obstacle
                       : "no row's region matches that; see the rows with -n 0");
        return STATUS_FAILURE;
    }
    if (value - before <= allowed)
        return STATUS_OK;
    g_autofree char *found = format_count(value - before), *most = format_count(allowed);

    say(old ? "limit exceeded: %s grew in %s by %s, over %s"
            : "limit exceeded: %s has %s = %s, over %s",
        subject, counter, found, most);
    if (!old)
        say_culprit(culprit_of_sum(limit, shown, view));
    return STATUS_LIMIT;
}

int limits_check(const GArray *limits, const struct selection *old, const struct selection *shown,
                 const struct view *view)
{
    int status = STATUS_OK;

    FOR_EACH (const struct limit, limit, limits)
        status =
            worse(status, limit->millipercent == NO_PERCENTILE ? check_sum(limit, old, shown, view)
                                                               : check_calls(limit, shown, view));
    return status;
}
