#include "collect/targets.h"

#include <unistd.h>

#include "collect/injection.h"
#include "plan/coverage.h"
#include "probe/capabilities.h"
#include "source/sampler/sampler.h"
#include "target/family.h"
#include "target/procfs.h"

static struct image *adopt(const struct parts *parts, pid_t pid, enum image_start start)
{
    uint32_t id = kernel_command(parts->kernel, COMMAND_ADOPT, pid, 0);
    g_autofree char *comm = proc_comm(pid);

    if (id && comm && proc_live_thread(pid, 0))
        return processes_begin(parts->processes, id, pid, comm, start, NULL);
    /* If it had exited before it was adopted, no event would ever end it. */
    kernel_command(parts->kernel, COMMAND_FORGET, pid, id);
    return NULL;
}

static bool prepare_sampler(const struct parts *parts, struct launch *launch, GError **error)
{
    if (!parts->plan->injects_sampler)
        return true;
    if (injection_takes_command(parts->injection))
        return sampler_injected_library(error);
    return (launch->preload = sampler_library(error));
}

static bool start_command(const struct parts *parts, struct launch *launch,
                          const struct inheritance *inheritance, GError **error)
{
    const struct request *request = parts->request;

    if (!prepare_sampler(parts, launch, error) ||
        !launch_prepare(launch, request->command, request->as_root, inheritance, error) ||
        !tracer_start(parts->tracer, launch->pid, request->follow, request->finds_holders, error))
        return false;
    struct image *image = adopt(parts, launch->pid, START_VFORK);

    if (!image)
        return fail(error, "cannot follow %s; raise --max-processes", request->command[0]);
    processes_mark_requested(parts->processes, image);
    /* Until it execs, the pages that it touches are ours. */
    kernel_set(parts->kernel, image->pid, image->id, SETTING_IGNORED,
               parts->plan->page_counters != 0);
    kernel_set_holding(parts->kernel, true);
    kernel_set_counting(parts->kernel, true);
    launch_release(launch);
    return true;
}

/* Those of one that is adopted are followed from then on, so a second look misses none. */
static void adopt_descendants(const struct parts *parts, pid_t pid)
{
    g_autofree char *how = g_strdup_printf("that %d started earlier will be left out", pid);

    for (int look = 0; look < 1 + parts->request->children; look++) {
        g_autoptr(GArray) descendants = proc_descendants(pid);
        g_autoptr(GArray) left_out = ARRAY_OF(pid_t);

        FOR_EACH (const pid_t, child, descendants)
            if (parts->request->children)
                adopt(parts, *child, START_ADOPTED);
            else if (!kernel_follows(parts->kernel, *child) && !is_our_ancestor(*child))
                g_array_append_val(left_out, *child);
        report_left_out(&parts->profile->quality, pid, left_out, how);
    }
}

void targets_report_survivors(const struct parts *parts)
{
    g_autoptr(GPtrArray) images = processes_list(parts->processes);
    g_autoptr(GArray) pids = ARRAY_OF(pid_t);

    FOR_EACH_POINTER (const struct image, image, images)
        if (image->state < IMAGE_EXITING && !image->is_requested && proc_live_thread(image->pid, 0))
            g_array_append_val(pids, image->pid);
    if (pids->len)
        report_left_out(&parts->profile->quality, g_array_index(pids, pid_t, 0), pids,
                        "outlived the command, and will be left out from here on");
}

bool targets_adopt(const struct parts *parts, struct launch *launch,
                   const struct inheritance *inheritance, GError **error)
{
    const struct request *request = parts->request;
    g_autoptr(GArray) pids = request->all ? proc_list() : g_array_ref(request->pids);
    g_autoptr(GError) lack = NULL;

    if (request->all && !check_access(0, &lack))
        diagnose(&parts->profile->quality, DIAG_PROBES_REFUSED, 0, "%s", lack->message);
    FOR_EACH (const pid_t, listed, pids) {
        pid_t pid = *listed;
        struct image *image = pid == getpid() ? NULL : adopt(parts, pid, START_ADOPTED);

        if (request->all)
            continue;
        if (!image)
            return check_pid(pid, error) && fail(error, "too many PIDs; raise --max-processes");
        if (!check_access(pid, error))
            return false;
        processes_mark_requested(parts->processes, image);
    }
    FOR_EACH (const pid_t, listed, request->pids)
        if (request->follow)
            adopt_descendants(parts, *listed);
    return !request->command || start_command(parts, launch, inheritance, error);
}

void targets_announce(const struct request *request, const struct launch *launch)
{
    g_autoptr(GString) text = g_string_new(NULL);

    if (request->all)
        g_string_assign(text, request->plan.terms->everyone);
    if (request->command)
        g_string_printf(text, "%s (%d)", request->command[0], launch->pid);
    for (guint i = 0; i < request->pids->len; i++) {
        pid_t pid = g_array_index(request->pids, pid_t, i);
        g_autofree char *comm = proc_comm(pid);

        g_string_append_printf(text, "%s%s (%d)", i ? ", " : "", comm ? comm : "?", pid);
    }
    say("profiling %s%s%s", text->str,
        request->children && !request->all ? " with its children" : "",
        request->duration_us || request->command ? "" : "; Ctrl-C stops");
}

char *targets_advise(const struct request *request, const struct profile_process *process)
{
    return coverage_advice(request->plan.terms,
                           &(struct uncovered){process, request->view, request->command != NULL});
}

bool targets_fail_uncovered(const struct parts *parts, const struct launch *launch, GError **error)
{
    const struct request *request = parts->request;
    const GPtrArray *processes = parts->profile->data.processes;
    struct profile_process blamed = {
        .pid = launch->pid, .ended = true, .comm = request->command ? request->command[0] : NULL};

    /* The first PID; or the first of the command's processes with a known gap, else the command. */
    FOR_EACH_POINTER (const struct profile_process, process, processes)
        if (process->pid == launch->pid)
            blamed = *process;
    for (guint i = processes->len; i-- > 0;)
        if (!request->command || ((struct profile_process *)processes->pdata[i])->not_covered)
            blamed = *(struct profile_process *)processes->pdata[i];

    g_autofree char *advice = targets_advise(request, &blamed);

    return fail(error, "%s %s (%d)%s%s%s", parts->plan->terms->failure, blamed.comm, blamed.pid,
                blamed.not_covered ? ": it is " : "",
                blamed.not_covered ? blamed.not_covered : parts->plan->terms->failure_ending,
                advice);
}
