#include "why/yielding.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "clock.h"
#include "containers.h"

/* Also the longest that a starved worker may hold a lock of the target's. */
#define TRIAL_US 20000
#define LEAST_WORK_NS 5000000 /* in a trial; with less, the machine has no core to spare */
#define SHORTEST_TURN_US 5000
#define LONGEST_TURN_US 640000

struct yielding {
    pid_t worker;
    clockid_t worker_clock;
    GAsyncQueue *ending;
    GThread *guard;
};

static void set_policy(const struct yielding *yielding, int policy)
{
    sched_setscheduler(yielding->worker, policy, &(struct sched_param){0});
}

static bool goes_on_for(const struct yielding *yielding, guint64 us)
{
    return !g_async_queue_timeout_pop(yielding->ending, us);
}

/* A starved thread cannot help itself. The longer the worker starves, the longer are its turns. */
static void *guard(void *data)
{
    const struct yielding *yielding = data;
    guint64 turn = 0;

    /* Leaving SCHED_IDLE takes the same right as this. */
    if (setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) - 1) ||
        sched_getscheduler(0) != SCHED_OTHER)
        return NULL;
    while (goes_on_for(yielding, turn)) {
        int64_t before = clock_ns(yielding->worker_clock);

        set_policy(yielding, SCHED_IDLE);
        if (!goes_on_for(yielding, TRIAL_US))
            break;
        if (clock_ns(yielding->worker_clock) - before >= LEAST_WORK_NS) {
            turn = 0;
            continue;
        }
        turn = CLAMP(2 * turn, SHORTEST_TURN_US, LONGEST_TURN_US);
        set_policy(yielding, SCHED_OTHER);
    }
    set_policy(yielding, SCHED_OTHER);
    return NULL;
}

struct yielding *yielding_begin(void)
{
    struct yielding *yielding =
        NEW(struct yielding, .worker = gettid(), .ending = g_async_queue_new());

    pthread_getcpuclockid(pthread_self(), &yielding->worker_clock);
    yielding->guard = g_thread_new("guard", guard, yielding);
    return yielding;
}

void yielding_end(struct yielding *yielding)
{
    g_async_queue_push(yielding->ending, yielding);
    g_thread_join(yielding->guard);
    g_async_queue_unref(yielding->ending);
    g_free(yielding);
}
