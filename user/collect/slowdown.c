#include "collect/slowdown.h"

#include "budget/cpu_split.h"
#include "clock.h"
#include "error.h"
#include "probe/meters.h"
#include "profile/advice.h"
#include "target/image_table.h"

#define LEAST_WINDOW_NS 200000000
#define NOTABLE_SHARE 0.5 /* of a process's CPU time */
#define LEAST_LOAD 0.1    /* of a core; a process that pays less mostly waits, or had a spike */

struct meter_mark {
    uint64_t hits;
    int64_t cpu_ns;
};

struct slowdown {
    const struct parts *parts;
    GHashTable *marks; /* image table of struct meter_mark, as the window began */
    int64_t began_ns;
    bool is_done;
};

/* Rough estimates send the user to such a run, and advice must not go in a circle. */
static bool checks_estimates(const struct request *request)
{
    return !request->plan.follows_frees && request->duration_us &&
           request->duration_us <= G_USEC_PER_SEC;
}

struct slowdown *slowdown_new(const struct parts *parts)
{
    return NEW(struct slowdown, .parts = parts, .marks = image_table_new(g_free),
               .is_done = !parts->request->warns_of_slowdown || checks_estimates(parts->request));
}

void slowdown_free(struct slowdown *slowdown)
{
    g_hash_table_unref(slowdown->marks);
    g_free(slowdown);
}

static struct meter_mark mark_of(const struct parts *parts, const struct image *image)
{
    clockid_t clock;

    return (struct meter_mark){meters_hits_of(parts->kernel, image->pid, image->id),
                               clock_getcpuclockid(image->pid, &clock) ? 0 : clock_ns(clock)};
}

/* Each hit is taken to be like the run's average one. */
static struct split split_between(const struct parts *parts, const struct cost *all,
                                  struct meter_mark from, struct meter_mark to)
{
    if (to.hits <= from.hits || to.cpu_ns <= from.cpu_ns)
        return (struct split){0};
    struct cpu_usage usage = {.cpu_ns = to.cpu_ns - from.cpu_ns, .cost = *all};

    usage.cost.hits = to.hits - from.hits;
    usage.cost.stepped_hits =
        (uint64_t)((double)usage.cost.hits * (double)all->stepped_hits / (double)MAX(all->hits, 1));
    return split_usage(&usage, &parts->trial);
}

static void warn_of_slowdown(const struct parts *parts, const struct image *image, double share)
{
    g_autofree char *modes = advice_on_cost_for(parts->profile, image->record);

    say("warning: %s (%d) is slowed by about %.0f%%, the share of its CPU time that the probes "
        "take; %s%s",
        image->comm, image->pid, MIN(100 * share, 99),
        modes ? "estimates cost far less: try " : "only a shorter run would cost it less",
        modes ? modes : "");
}

void slowdown_watch(struct slowdown *slowdown)
{
    const struct parts *parts = slowdown->parts;
    int64_t now = clock_ns(CLOCK_MONOTONIC), window = now - slowdown->began_ns;

    if (slowdown->is_done || window < LEAST_WINDOW_NS)
        return;
    g_autoptr(GPtrArray) images = processes_list(parts->processes);
    g_autoptr(GHashTable) before = slowdown->marks;
    struct cost all = meters_total_cost(parts->kernel);

    slowdown->marks = image_table_new(g_free);
    slowdown->began_ns = now;
    FOR_EACH_POINTER (const struct image, image, images) {
        if (image->state != IMAGE_RUNNING || slowdown->is_done)
            continue;
        struct meter_mark mark = mark_of(parts, image);
        const struct meter_mark *old = image_table_find(before, image);
        struct split split = split_between(parts, &all, old ? *old : mark, mark);

        image_table_put(slowdown->marks, image, g_memdup2(&mark, sizeof(mark)));
        slowdown->is_done =
            split.cost_ns > MAX(NOTABLE_SHARE * split.cpu_ns, LEAST_LOAD * (double)window);
        if (slowdown->is_done)
            warn_of_slowdown(parts, image, split.cost_ns / split.cpu_ns);
    }
}
