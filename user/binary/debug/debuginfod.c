#include "binary/debug/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

#include "binary/debug/debug_file.h"

#define THREADS 4
#define PARKING_MS 2000 /* the library reports progress once a second */

/* The library is optional, also for the build: it brings curl and some thirty more with it. */
#define LIBRARY "libdebuginfod.so.1"
typedef struct debuginfod_client debuginfod_client;
debuginfod_client *debuginfod_begin(void);
void debuginfod_set_progressfn(debuginfod_client *client,
                               int (*on_progress)(debuginfod_client *, long, long));
int debuginfod_find_debuginfo(debuginfod_client *client, const uint8_t *id, int length,
                              char **path);
void debuginfod_end(debuginfod_client *client);
#define CALL(downloads, name) ((__typeof__(name) *)dlsym((downloads)->library, #name))

struct downloads {
    void *library;
    GThreadPool *threads;
    GAsyncQueue *ended;
    guint begun, taken;
};

static int must_give_up, parked;

void download_free(struct download *download)
{
    binary_free(download->debug);
    g_free(download->build_id);
    g_free(download);
}

/*
 * A download that is cancelled would go into the library's cache as a file that no server has. So
 * its thread rests here, outside curl, until we exit.
 */
static int on_progress(debuginfod_client *client G_GNUC_UNUSED, long done G_GNUC_UNUSED,
                       long size G_GNUC_UNUSED)
{
    if (!g_atomic_int_get(&must_give_up))
        return 0;
    g_atomic_int_inc(&parked);
    for (;;)
        pause();
}

static struct binary *fetch(const struct downloads *downloads, const char *build_id, int *cause)
{
    debuginfod_client *client =
        g_atomic_int_get(&must_give_up) ? NULL : CALL(downloads, debuginfod_begin)();
    int fd = -ENOMEM;

    if (client) {
        CALL(downloads, debuginfod_set_progressfn)(client, on_progress);
        fd = CALL(downloads, debuginfod_find_debuginfo)(client, (const uint8_t *)build_id, 0, NULL);
        CALL(downloads, debuginfod_end)(client);
    }
    *cause = fd < 0 ? -fd : ENOEXEC;
    return binary_open_with_id(fd, build_id);
}

static void download(void *task, void *data)
{
    struct download *download = task;
    struct downloads *downloads = data;
    struct binary *debug = download->debug = fetch(downloads, download->build_id, &download->cause);
    g_autofree char *supplement = debug ? binary_supplement_id(debug) : NULL;

    if (supplement)
        debug->supplement = fetch(downloads, supplement, &download->cause);
    g_async_queue_push(downloads->ended, download);
}

bool debuginfod_is_wanted(void)
{
    const char *urls = getenv("DEBUGINFOD_URLS");

    return urls && urls[strspn(urls, " ")];
}

struct downloads *downloads_new(struct quality *quality)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);

    if (!library) {
        diagnose(quality, DIAG_NOT_DOWNLOADED, 0,
                 "DEBUGINFOD_URLS is set, but %s; install libdebuginfod", dlerror());
        return NULL;
    }
    struct downloads *downloads =
        NEW(struct downloads, .library = library,
            .ended = g_async_queue_new_full((GDestroyNotify)download_free));

    downloads->threads = g_thread_pool_new(download, downloads, THREADS, FALSE, NULL);
    return downloads;
}

static bool is_any_running(const struct downloads *downloads)
{
    int left = (int)(downloads->begun - downloads->taken) - g_async_queue_length(downloads->ended);

    return g_atomic_int_get(&parked) < MIN(left, THREADS);
}

void downloads_free(struct downloads *downloads)
{
    if (!downloads)
        return;
    if (downloads->taken < downloads->begun) {
        g_atomic_int_set(&must_give_up, true);
        for (int i = 0; i < PARKING_MS && is_any_running(downloads); i++)
            g_usleep(1000);
    }
    if (g_atomic_int_get(&parked) || is_any_running(downloads))
        return;
    g_thread_pool_free(downloads->threads, FALSE, TRUE);
    g_async_queue_unref(downloads->ended);
    g_free(downloads);
}

void downloads_begin(struct downloads *downloads, const char *build_id)
{
    downloads->begun++;
    g_thread_pool_push(downloads->threads, NEW(struct download, .build_id = g_strdup(build_id)),
                       NULL);
}

struct download *downloads_take(struct downloads *downloads, gint64 wait_us)
{
    struct download *download = g_async_queue_timeout_pop(downloads->ended, wait_us);

    downloads->taken += download != NULL;
    return download;
}

void download_report(const struct download *download, struct quality *quality)
{
    if (!download->debug && download->cause != ENOENT)
        diagnose(quality, DIAG_NOT_DOWNLOADED, 0,
                 "cannot download debug files: %s; check DEBUGINFOD_URLS",
                 g_strerror(download->cause));
}

void downloads_report_awaited(guint count, struct quality *quality)
{
    if (count)
        diagnose(quality, DIAG_NOT_DOWNLOADED, 0,
                 "%u debug file(s) had not come from DEBUGINFOD_URLS yet, so names or lines may be "
                 "missing; 'allocprof report' on a saved profile waits for them",
                 count);
}
