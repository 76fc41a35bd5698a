#include "report/http/routes.h"

#include "report/report.h"

#define MAX_WINDOWS 4
#define MAX_WINDOW_SECONDS 600

static const char index_text[] =
    "/debug/pprof/allocs    what was allocated, for pprof; ?seconds=N for the next N seconds\n"
    "/debug/pprof/heap      what is live; ?seconds=N for its change\n"
    "/debug/pprof/resident  the pages of --pages; ?seconds=N for their change\n"
    "/metrics               totals and the top rows, for Prometheus";

struct body {
    FILE *out;
    char *data;
    size_t size;
};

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
    /* An idle scraper should not keep one of the few places. */
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    return (struct answer){status, response};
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
    *window = (struct window){checkpoint_take(profile), (gint64)length * G_USEC_PER_SEC};
    return (struct answer){0};
}

static struct answer answer_pprof(struct site *site, enum counter metric, const char *seconds,
                                  struct window *window)
{
    const struct profile *profile = site->feed.current(site->feed.data);
    struct body body;

    unsigned measured = profile_totals(profile).measured;

    if (metric == RESIDENT_BYTES && !(measured & HAS(RESIDENT_BYTES)))
        return answer_text(MHD_HTTP_CONFLICT, "this run does not follow pages; add --pages");
    if (!(measured & HAS(metric)) && measured & HAS(RESIDENT_BYTES))
        return answer_text(MHD_HTTP_CONFLICT, "this run does not measure that; use "
                                              "/debug/pprof/resident, or add --sample to --pages");
    if (metric == LIVE_BYTES && !(measured & HAS(LIVE_BYTES)))
        return answer_text(MHD_HTTP_CONFLICT,
                           "this run does not see frees (as with --max-overhead, --no-frees or "
                           "--gc-only), so it cannot tell what is live; use /debug/pprof/allocs");
    if (seconds && !window->start)
        return open_window(site, profile, seconds, window);

    struct profile *change = change_since(window->start, profile);

    pprof_format.write(body_open(&body), change, &(struct view){.metric = metric});
    change_free(change);
    window_close(site, window);
    return answer_with(&body, MHD_HTTP_OK, "application/octet-stream");
}

struct answer route(struct site *site, struct MHD_Connection *connection, const char *method,
                    const char *path, struct window *window)
{
    const char *seconds = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "seconds");

    if (!g_str_equal(method, MHD_HTTP_METHOD_GET) && !g_str_equal(method, MHD_HTTP_METHOD_HEAD))
        return answer_text(MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are served");
    if (g_str_equal(path, "/metrics"))
        return answer_metrics(site);
    if (g_str_equal(path, "/debug/pprof/allocs"))
        return answer_pprof(site, BYTES, seconds, window);
    if (g_str_equal(path, "/debug/pprof/heap"))
        return answer_pprof(site, LIVE_BYTES, seconds, window);
    if (g_str_equal(path, "/debug/pprof/resident"))
        return answer_pprof(site, RESIDENT_BYTES, seconds, window);
    return answer_text(g_str_equal(path, "/") ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, index_text);
}
