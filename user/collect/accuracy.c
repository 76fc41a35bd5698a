#include "collect/accuracy.h"

#include <inttypes.h>

#include "budget/cpu_split.h"
#include "collect/targets.h"
#include "probe/meters.h"

static void assess_losses(struct quality *quality, const struct ledger_totals *totals)
{
    static const struct {
        enum diagnostic_kind kind;
        const char *text;
    } losses[LOSS_COUNT] = {
        [LOSS_ROWS] = {DIAG_LOST_STACKS, "events found no room for their stack and are in [lost]"},
        [LOSS_BLOCKS] = {DIAG_LOST_BLOCKS, "blocks could not be followed and are in [lost], whose "
                                           "frees and live figures are estimates"},
        [LOSS_PROCESSES] = {DIAG_LOST_PROCESSES, "processes were not profiled"},
        [LOSS_THREADS] = {DIAG_LOST_EVENTS,
                          "events were missed because the kernel had no memory for their thread"},
        [LOSS_EVENTS] =
            {DIAG_LOST_EVENTS,
             "notices of processes, files or names were dropped, so some rows may lack a name"},
        [LOSS_IMPOSSIBLE_SIZES] = {DIAG_IMPOSSIBLE_SIZES,
                                   "requests too large to succeed were left out"},
        [LOSS_DETAIL] = {DIAG_SHORT_STACKS, "events have only their innermost frames, or are in "
                                            "[import], as the table of stacks filled up"},
        [LOSS_CALLS] = {DIAG_LOST_CALLS, "allocations may be missing, as too many allocator calls "
                                         "were open at once in one thread"},
    };

    for (int i = 0; i < LOSS_COUNT; i++)
        if (totals->losses[i])
            diagnose(quality, losses[i].kind, 0, "%llu %s", totals->losses[i], losses[i].text);
}

static void assess_processes(const struct parts *parts)
{
    struct process_counts counts = processes_counts(parts->processes);
    struct quality *quality = &parts->profile->quality;
    g_autoptr(GString) late = g_string_new(NULL);
    const char *if_late = parts->request->command ? NULL : "start the program with -- COMMAND";
    int named_late = 0, uncovered = 0;

    FOR_EACH_POINTER (const struct profile_process, process, parts->profile->data.processes) {
        if (process->late && named_late++ < NAMED_PROCESSES)
            g_string_append_printf(late, "%s%s (%d)", late->len ? ", " : "", process->comm,
                                   process->pid);
        if (!process->not_covered || uncovered++ >= NAMED_PROCESSES)
            continue;
        g_autofree char *advice = targets_advise(parts->request, process);

        diagnose(quality, DIAG_NOT_COVERED, process->pid, "not covered: %s (%d) is %s%s",
                 process->comm, process->pid, process->not_covered, advice);
    }
    if (uncovered > NAMED_PROCESSES)
        diagnose(quality, DIAG_NOT_COVERED, 0,
                 "not covered: %d more, listed under \"processes\" in JSON",
                 uncovered - NAMED_PROCESSES);
    /* Without -a such an image was held, or counts as late. */
    if (counts.unscanned && parts->request->all)
        diagnose_with(quality, DIAG_LATE_PROBES, 0, if_late,
                      "%" PRId64 " process(es) ended too soon to be looked at, with no event; "
                      "any whose allocator was in a file without probes is missing",
                      counts.unscanned);
    if (counts.late)
        diagnose_with(quality, DIAG_LATE_PROBES, 0, if_late,
                      "%" PRId64 " process image(s) ran for a moment before their probes were in, "
                      "so early events may be missing: %s%s",
                      counts.late, late->str, counts.late > NAMED_PROCESSES ? ", ..." : "");
}

void accuracy_assess(const struct parts *parts, const struct ledger_totals *totals)
{
    struct profile *profile = parts->profile;
    struct cost cost = meters_total_cost(parts->kernel);

    profile->run.probe_hits = (int64_t)cost.hits;
    profile->run.probe_cost_ns = (int64_t)probe_cost_ns(&cost, &parts->trial);
    sources_add_cost(parts->sources, &profile->run.probe_hits, &profile->run.probe_cost_ns);
    assess_losses(&profile->quality, totals);
    assess_processes(parts);
    if (parts->plan->counts_requests)
        diagnose(&profile->quality, DIAG_NO_FREES, 0,
                 "without frees, allocs and bytes count requests, failed ones too");
    if (throttle_has_paused(parts->throttle))
        profile->quality.method = METHOD_BURSTS;
    throttle_assess(parts->throttle, profile);
    if (profile->run.is_trimmed)
        diagnose(&profile->quality, DIAG_FOLDED_ROWS, 0,
                 "small rows of ended processes are merged by program name%s",
                 profile->data.other ? ", and the smallest are in [other]" : "");
}
