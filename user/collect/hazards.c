#include "collect/hazards.h"

#include <unistd.h>

#include "processor.h"
#include "target/procfs.h"
#include "target/thread_state.h"

#define NOTABLE_DELAY_US 100000

static const char *why_no_returns(const struct parts *parts, const struct image *image)
{
    if (image->has_shadow_stack)
        return "some kernels break a shadow stack with one; turn that off, or add --no-frees";
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (mapping->module->forbids_returns && !parts->request->force_frees)
            return "that would cut the backtraces that the process takes; add --no-frees, or "
                   "add --force-frees";
    return NULL;
}

void hazards_assess(const struct parts *parts, struct image *image)
{
    const char *why = NULL;

    if (parts->request->all)
        return;
    if (image->state == IMAGE_NEW)
        image->has_shadow_stack = thread_may_have_shadow_stack(image->thread);
    FOR_EACH (const struct mapping, mapping, image->mappings) {
        FOR_EACH (const struct probe, probe, mapping->module->probes) {
            if (probe->on_call && image->has_shadow_stack)
                diagnose(&parts->profile->quality, DIAG_UNSAFE_RETURN_PROBES, image->pid,
                         "some events of %s in %s may be missing: they need a probe on a call, and "
                         "some kernels break a shadow stack with one; turn that off",
                         mapping->module->name, image->comm);
            if (!probe->on_return || !(why = why ? why : why_no_returns(parts, image)))
                continue;
            image->without_returns = true;
            diagnose(&parts->profile->quality, DIAG_UNSAFE_RETURN_PROBES, image->pid,
                     "some calls of %s:%s in %s may be missing: they need a return probe, and %s",
                     mapping->module->name, probe->on_return, image->comm, why);
        }
    }
}

/* Before our probes are attached, a trap at one of their sites is another's. */
static char *taken_site(const struct image *image)
{
    FOR_EACH (const struct mapping, mapping, image->mappings) {
        FOR_EACH (const struct probe, probe, mapping->module->probes) {
            uint64_t address = mapping->range.start + probe->offset - mapping->offset;
            char code[sizeof(TRAP_INSTRUCTION) - 1];

            if (address >= mapping->range.start && address < mapping->range.end &&
                image_read(image, address, code, sizeof(code)) &&
                memcmp(code, TRAP_INSTRUCTION, sizeof(code)) == 0)
                return g_strdup_printf("%s+0x%x", mapping->module->name,
                                       (unsigned)(address - mapping->bias));
        }
    }
    return NULL;
}

void hazards_watch_for_debugger(const struct parts *parts, struct image *image)
{
    pid_t tracer = (pid_t)proc_status(image->thread, "TracerPid");

    if (tracer <= 0 || tracer == getpid() || tracer == image->debugger)
        return;
    g_autofree char *name = proc_comm(tracer);
    g_autofree char *taken = image->state == IMAGE_NEW ? taken_site(image) : NULL;

    image->debugger = tracer;
    if (taken)
        diagnose(&parts->profile->quality, DIAG_DEBUGGER, image->pid,
                 "%s (%d) seems to have a breakpoint at %s in %s (%d), where a probe goes, so "
                 "events there may be missing",
                 name ? name : "a debugger", tracer, taken, image->comm, image->pid);
    else
        diagnose(&parts->profile->quality, DIAG_DEBUGGER, image->pid,
                 "%s (%d) traces %s (%d); a breakpoint on a probed instruction would hide its "
                 "events, and could kill the process once allocprof has left",
                 name ? name : "a debugger", tracer, image->comm, image->pid);
}

void hazards_after_suspension(const struct parts *parts, gint64 late_us)
{
    const char *overrun = parts->request->plan.is_exact_at_first
                              ? "the probes stayed attached, whatever they cost"
                              : "the probes stayed attached, beyond --max-overhead";
    const char *effect = throttle_needs_steps(parts->throttle) ? overrun
                         : tracer_is_holding(parts->tracer)
                             ? "the command had to wait at any fork, exec, dlopen or signal"
                             : NULL;

    if (effect && late_us > NOTABLE_DELAY_US)
        diagnose(&parts->profile->quality, DIAG_STOPPED, 0,
                 "allocprof was stopped for about %.1f s, in which %s", (double)late_us / 1e6,
                 effect);
}
