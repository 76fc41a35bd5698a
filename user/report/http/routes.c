#include "report/http/routes.h"

#include "report/pprof.h"

#define MAX_WINDOWS 4
#define MAX_WINDOW_SECONDS 600

static const char index_text[] =
    "/debug/pprof/allocs    what was allocated, for pprof; ?seconds=N for the next N seconds\n"
    "/debug/pprof/heap      what is live; ?seconds=N for its change\n"
    "/debug/pprof/resident  the pages of --pages; ?seconds=N for their change\n"
    "/metrics               totals and the top rows, for Prometheus\n"
    "For Grafana Alloy, add ?types=go to a profile's path.";

struct body {
    FILE *out;
    char *data;
    size_t size;
};

void site_init(struct site *site, const struct view *view, Checkpoints *checkpoints)
{
    *site = (struct site){.checkpoints = checkpoints,
                          .metrics = metrics_new(view, checkpoints),
                          .allocations = stack_series_new(GO_COUNTERS, checkpoints),
                          .pages = stack_series_new(HAS(RESIDENT_BYTES), checkpoints)};
}

void site_release(struct site *site)
{
    metrics_free(site->metrics);
    stack_series_free(site->allocations);
    stack_series_free(site->pages);
}

static FILE *body_open(struct body *body)
{
    body->out = open_memstream(&body->data, &body->size);
    if (!body->out)
        g_error("out of memory");
    return body->out;
}

static struct answer answer_with(struct body *body, unsigned status, const char *type)
{
    fclose(body->out);

    struct MHD_Response *response =
        MHD_create_response_from_buffer(body->size, body->data, MHD_RESPMEM_MUST_FREE);

    if (!response)
        g_error("out of memory");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    /* An idle scraper should not keep a place. */
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    return (struct answer){status, response, body->size};
}

static struct answer answer_text(unsigned status, const char *text)
{
    struct body body;

    fprintf(body_open(&body), "%s\n", text);

    struct answer answer = answer_with(&body, status, "text/plain; charset=utf-8");

    /* With this, pprof shows the text of an error. */
    MHD_add_response_header(answer.response, "X-Go-Pprof", "1");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(answer.response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    return answer;
}

static struct answer answer_metrics(struct site *site)
{
    struct body body;

    metrics_write(body_open(&body), site->metrics, site->feed.current(site->feed.data));
    return answer_with(&body, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8");
}

void window_close(struct site *site, struct window *window)
{
    site->windows -= window->start != NULL;
    checkpoint_free(g_steal_pointer(&window->start));
}

static struct answer open_window(struct site *site, const struct profile *profile,
                                 const char *seconds, struct window *window)
{
    guint64 length;

    if (!g_ascii_string_to_unsigned(seconds, 10, 1, MAX_WINDOW_SECONDS, &length, NULL))
        return answer_text(MHD_HTTP_BAD_REQUEST, "seconds must be a whole number from 1 "
                                                 "to " G_STRINGIFY(MAX_WINDOW_SECONDS));
    if (site->windows == MAX_WINDOWS)
        return answer_text(MHD_HTTP_SERVICE_UNAVAILABLE,
                           G_STRINGIFY(MAX_WINDOWS) " requests with seconds are waiting already; "
                                                    "try again later");
    site->windows++;
    *window = (struct window){checkpoint_take(profile, site->checkpoints),
                              (gint64)length * G_USEC_PER_SEC};
    return (struct answer){0};
}

/* Why a run cannot serve the profile that opens on `metric`, or NULL. */
static const char *why_unmeasured(enum counter metric, unsigned measured)
{
    if (measured & HAS(metric))
        return NULL;
    if (metric == RESIDENT_BYTES)
        return "this run does not follow pages; add --pages";
    if (metric == LIVE_BYTES && (measured & HAS(BYTES) || !(measured & HAS(RESIDENT_BYTES))))
        return "this run does not see frees (as with --max-overhead, --no-frees or --gc-only, or "
               "-a without --exact on a busy machine), so it cannot tell what is live; use "
               "/debug/pprof/allocs";
    if (measured & HAS(RESIDENT_BYTES))
        return "this run does not measure that; use /debug/pprof/resident, or add --sample to "
               "--pages";
    return NULL;
}

static struct answer answer_pprof(struct site *site, struct MHD_Connection *connection,
                                  enum counter metric, struct window *window)
{
    const char *seconds = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "seconds");
    const char *types = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "types");

    if (types && !g_str_equal(types, "go"))
        return answer_text(MHD_HTTP_BAD_REQUEST, "types must be go; leave it out for all of them");

    const struct profile *profile = site->feed.current(site->feed.data);
    const char *why = why_unmeasured(metric, profile_totals(profile).measured);

    if (why)
        return answer_text(MHD_HTTP_CONFLICT, why);
    if (seconds && !window->start)
        return open_window(site, profile, seconds, window);

    /* Alloy gives all of a target's paths the same parameters, so the pages take this one too. */
    bool is_pages = metric == RESIDENT_BYTES;
    struct pprof_options options = {
        .metric = metric, .counters = ~0U, .labels_series = types && !seconds};
    g_auto(Selection) shown =
        options.labels_series
            ? stack_series_scrape(is_pages ? site->pages : site->allocations, profile)
            : change_since(window->start, profile);
    struct body body;

    if (types)
        options.counters = is_pages ? HAS(RESIDENT_BYTES) : GO_COUNTERS;
    /* Parca takes a profile with a duration for a change, and Pyroscope refuses an old one. */
    options.duration_ns = seconds ? profile->run.duration_ns - window->start->time_ns : 0;
    options.time_ns = 1000 * g_get_real_time() - options.duration_ns;
    pprof_write(body_open(&body), &shown, &options);
    window_close(site, window);
    return answer_with(&body, MHD_HTTP_OK, "application/octet-stream");
}

struct answer route(struct site *site, struct MHD_Connection *connection, const char *method,
                    const char *path, struct window *window)
{
    if (!g_str_equal(method, MHD_HTTP_METHOD_GET) && !g_str_equal(method, MHD_HTTP_METHOD_HEAD))
        return answer_text(MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are served");
    if (g_str_equal(path, "/metrics"))
        return answer_metrics(site);
    if (g_str_equal(path, "/debug/pprof/allocs"))
        return answer_pprof(site, connection, BYTES, window);
    if (g_str_equal(path, "/debug/pprof/heap"))
        return answer_pprof(site, connection, LIVE_BYTES, window);
    if (g_str_equal(path, "/debug/pprof/resident"))
        return answer_pprof(site, connection, RESIDENT_BYTES, window);
    return answer_text(g_str_equal(path, "/") ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, index_text);
}
