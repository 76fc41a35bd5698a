#include <unistd.h>

#include "collect/injection.h"
#include "collect/loop/state.h"
#include "target/family.h"

bool run_begin(struct run *run, const struct request *request, GError **error)
{
    *run = (struct run){
        .parts = {.request = request, .plan = &request->plan, .profile = profile_new()},
        .observer_fd = -1};
    if (request->view)
        run->parts.profile->run.metric = request->view->metric;
    run->signals = take_over_signals(&run->inheritance);
    if (!check_pids(request->pids, error) || !parts_create(&run->parts, error) ||
        !(run->events = events_new(&run->parts, error)))
        return false;
    run->started_at = g_get_monotonic_time();
    return targets_adopt(&run->parts, &run->launch, &run->inheritance, error);
}

void run_end(struct run *run)
{
    g_clear_pointer(&run->events, events_free);
    parts_release(&run->parts);
    close(run->signals);
}

static bool profile_targets(struct run *run, struct outcome *outcome, GError **error)
{
    const struct request *request = run->parts.request;

    if (!request->command) {
        catch_up(run);
        if (!injection_start(run->parts.injection, error) || !check_probes(run, error))
            return false;
    }
    if (request->only_inspect) {
        g_autoptr(GList) modules = cache_list(run->parts.cache);

        for (GList *node = modules; node; node = node->next)
            request->only_inspect(node->data);
        return true;
    }
    if (!request->command)
        start_profiling(run);
    return finish(run, loop(run), outcome, error);
}

bool collect(const struct request *request, struct outcome *outcome, GError **error)
{
    struct run run;
    bool done = run_begin(&run, request, error) && profile_targets(&run, outcome, error);

    run_end(&run);
    if (!request->only_inspect || !done)
        quality_say(&run.parts.profile->quality, SAY_ALL_URGENT);
    if (done)
        outcome->profile = run.parts.profile;
    else
        profile_free(run.parts.profile);
    return done;
}

bool collect_start(struct run *run, unsigned origins, GError **error)
{
    bool was_probing = sources_probing(run->parts.sources) != 0;
    bool done = sources_start(run->parts.sources, origins, error);

    if (!was_probing && sources_probing(run->parts.sources))
        step_throttle(run, ON_START);
    return done;
}

void collect_stop(struct run *run, unsigned origins)
{
    unsigned probing = sources_probing(run->parts.sources);

    /* Or the time without probes would count in the estimates as time without allocations. */
    if (probing && !(probing & ~origins))
        step_throttle(run, ON_STOP);
    sources_stop(run->parts.sources, origins);
}
