/* Says in the profile whatever keeps its numbers from being exact. */
#include <inttypes.h>

#include "collect/session.h"

#define NAMED_PROCESSES 5

void note_cost(struct session *session)
{
    struct cost cost = kernel_cost(session->kernel);

    session->profile->probe_hits = (int64_t)cost.hits;
    session->profile->probe_cost_ns = (int64_t)probe_cost_ns(&cost, &session->trial);
}

void note_estimates(struct session *session)
{
    struct quality *quality = &session->profile->quality;

    if (session->extrapolation && session->kernel->control->burst) {
        quality->estimated = true;
        quality->method = "bursts";
        extrapolation_intervals(session->extrapolation, profile_totals(session->profile), quality);
    }
}

static void note_losses(struct session *session)
{
    static const char *const texts[LOSS_COUNT] = {
        [LOSS_ROWS] = "events found no room for their stack and are in [lost]; raise --max-stacks",
        [LOSS_BLOCKS] = "blocks could not be followed and are in [lost], whose frees and live "
                        "figures are estimates; raise --max-blocks",
        [LOSS_PROCESSES] = "processes were not profiled; raise --max-processes",
        [LOSS_THREADS] = "events were missed because the kernel had no memory for their thread",
        [LOSS_EVENTS] = "notices of processes, files or names were dropped, so some rows may "
                        "lack a name",
        [LOSS_IMPOSSIBLE_SIZES] = "requests too large to succeed were left out",
    };
    const __u64 *losses = session->kernel->control->losses;

    for (int i = 0; i < LOSS_COUNT; i++)
        if (losses[i])
            profile_warn(session->profile, "%llu %s", losses[i], texts[i]);
    session->profile->quality.estimated |= losses[LOSS_BLOCKS] > 0;
}

static void note_processes(struct session *session)
{
    struct profile *profile = session->profile;
    g_autoptr(GString) late = g_string_new(NULL);
    int named_late = 0, uncovered = 0;

    for (guint i = 0; i < profile->processes->len; i++) {
        const struct profile_process *process = profile->processes->pdata[i];

        if (process->late && named_late++ < NAMED_PROCESSES)
            g_string_append_printf(late, "%s%s (%d)", late->len ? ", " : "", process->comm,
                                   process->pid);
        if (process->not_covered && uncovered++ < NAMED_PROCESSES)
            profile_warn(profile, "not covered: %s (%d) is %s", process->comm, process->pid,
                         process->not_covered);
    }
    if (uncovered > NAMED_PROCESSES)
        profile_warn(profile, "not covered: %d more, listed under \"processes\" in JSON",
                     uncovered - NAMED_PROCESSES);
    if (session->unseen_images)
        profile_warn(profile,
                     "%" PRId64 " process(es) ended too soon to be looked at, with no event; "
                     "any whose allocator was in a file without probes is missing",
                     session->unseen_images);
    if (session->late_images)
        profile_warn(profile,
                     "%" PRId64 " process image(s) ran for a moment before their probes were in, "
                     "so early events may be missing: %s%s",
                     session->late_images, late->str,
                     session->late_images > NAMED_PROCESSES ? ", ..." : "");
}

static void note_bursts(struct session *session)
{
    if (!session->profile->quality.has_interval)
        profile_warn(session->profile, "too few bursts to say how good the estimates are; profile "
                                       "for longer, or raise --max-overhead");
    else if (extrapolation_is_too_dense(session->extrapolation))
        profile_warn(session->profile,
                     "events come too fast for bursts to time, so the densest code may get too "
                     "small a share; check with a short exact profile (--no-frees -d 1)");
}

void note_quality(struct session *session)
{
    struct profile *profile = session->profile;

    note_losses(session);
    note_processes(session);
    if (!session->host.frees && !session->host.gc_only && !session->host.sample_bytes)
        profile_warn(profile, "without frees, allocs and bytes count requests, failed ones too");
    if (session->extrapolation && profile->quality.method)
        note_bursts(session);
    if (session->dropped_rows && session->host.frees)
        profile_warn(profile, "the total peak_bytes may include the first moments of processes "
                              "that --comm or --cgroup left out");
    if (profile->other)
        profile_warn(profile,
                     "the smallest rows of ended processes are in [other]; raise --max-rows");
}
