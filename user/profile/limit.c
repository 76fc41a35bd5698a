#include "profile/limit.h"

#include <inttypes.h>

#include "error.h"

bool limit_parse(const char *text, struct limit *limit, GError **error)
{
    g_auto(GStrv) parts =
        g_regex_split_simple("^(.+):([a-z_-]+):p([0-9]{1,3}(?:\\.[0-9]{1,3})?)=(-?[0-9]+)$", text,
                             G_REGEX_RAW | G_REGEX_DOTALL | G_REGEX_DOLLAR_ENDONLY, 0);

    if (g_strv_length(parts) < 5 || g_ascii_strtod(parts[3], NULL) > 100 ||
        !g_ascii_string_to_signed(parts[4], 10, INT64_MIN, INT64_MAX, &limit->most, NULL))
        return fail_usage(error, "--limit '%s' is not valid; write it like parse:allocs:p99=3",
                          text);
    if (!counter_parse(parts[2], &limit->counter))
        return fail_usage(error, "--limit '%s': '%s' is no counter; --help lists them", text,
                          parts[2]);
    limit->millipercent = (int)(g_ascii_strtod(parts[3], NULL) * 1000 + 0.5);
    limit->region = printable(parts[1]);
    return true;
}

void limit_release(void *limit)
{
    g_free(((struct limit *)limit)->region);
}

static bool applies(const struct limit *limit, const struct calls *calls)
{
    return calls->samples > 0 && (calls->marked ? g_str_equal(limit->region, calls->region)
                                                : calls_name_matches(limit->region, calls->region));
}

static int check(const struct limit *limit, const struct calls *calls)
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

    if (value <= limit->most)
        return STATUS_OK;
    say("limit exceeded: %s has %s p%g = %" PRId64 ", over %" PRId64, calls->region, counter,
        limit->millipercent / 1000.0, value, limit->most);
    return STATUS_LIMIT;
}

int limits_check(const GArray *limits, const struct profile *profile)
{
    bool failed = false, exceeded = false;

    FOR_EACH (const struct limit, limit, limits) {
        bool entered = false;

        for (guint c = 0; c < profile->calls->len; c++) {
            if (!applies(limit, profile->calls->pdata[c]))
                continue;
            int status = check(limit, profile->calls->pdata[c]);

            entered = true;
            failed |= status == STATUS_FAILURE;
            exceeded |= status == STATUS_LIMIT;
        }
        if (!entered)
            say("cannot check the limit on %s: that region was never entered and left; mark it, "
                "or name it with --region",
                limit->region);
        failed |= !entered;
    }
    return failed ? STATUS_FAILURE : exceeded ? STATUS_LIMIT : STATUS_OK;
}
