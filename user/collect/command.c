#include <unistd.h>

#include "collect/session.h"
#include "runtime/sampler.h"

#define LET_GO_US 500000
#define EXIT_GRACE_US 300000

bool command_is_held(const struct session *session)
{
    return session->request->command && !session->tracer.letting_go;
}

static void on_held(void *data)
{
    struct session *session = data;

    if (session->tracer.letting_go) {
        images_read_events(session);
        return;
    }
    /* The first round may read events that make the held process stale again. */
    images_catch_up(session);
    images_catch_up(session);
    if (session->saw_allocator && !session->failure)
        announce_start(session);
    if (!session->request->follow && session->command_is_loaded) {
        session->kernel->control->hold = false;
        tracer_let_go(&session->tracer);
    }
}

static void on_exiting(void *data, pid_t tid, bool alone)
{
    struct session *session = data;

    images_read_events(session);

    pid_t pid = (pid_t)proc_status(tid, "Tgid");
    struct image *image = g_hash_table_lookup(session->running, GINT_TO_POINTER(pid));

    if (!image || session->tracer.letting_go)
        return;
    if (alone && proc_live_thread(pid, tid)) {
        planting_lose_anchor(session, image, tid);
        images_catch_up(session);
    } else if (!image->saw_last_poll) {
        image->saw_last_poll = true;
        image->thread = tid;
        FOR_EACH_RUNTIME (runtime, session, poll)
            runtime->is->poll(runtime->state, image, true);
    }
}

bool command_start(struct session *session, GError **error)
{
    const struct request *request = session->request;
    struct tracer_client client = {session, on_held, on_exiting};

    if (request->sample_bytes && !(session->launch.preload = sampler_library(error)))
        return false;
    if (!launch_prepare(&session->launch, request->command, request->as_root, &session->inheritance,
                        error) ||
        !tracer_start(&session->tracer, session->launch.pid, request->follow, client, error))
        return false;
    struct image *image = image_adopt(session, session->launch.pid);

    if (!image)
        return fail(error, "cannot follow %s; raise --max-processes", request->command[0]);
    /* Until its exec, it is a copy of us. */
    image->borrows_memory = image->named_by_user = true;
    session->targets_running++;
    session->kernel->control->hold = session->kernel->control->enabled = true;
    launch_release(&session->launch);
    return true;
}

void command_let_go(struct session *session, bool may_be_exiting)
{
    struct tracer *tracer = &session->tracer;
    gint64 start = g_get_monotonic_time();

    session->kernel->control->hold = false;
    tracer_let_go(tracer);
    /* A thread that does not stop in time is let go by the kernel when we exit. */
    for (gint64 waited = 0; waited < LET_GO_US; waited = g_get_monotonic_time() - start) {
        tracer_poll(tracer);
        if (g_hash_table_size(tracer->threads) == 0 &&
            (tracer->command_ended || !may_be_exiting || waited > EXIT_GRACE_US))
            break;
        usleep(1000);
    }
}
