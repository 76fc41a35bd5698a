#include "clock.h"
#include "collect/accuracy.h"
#include "collect/endings.h"
#include "collect/fallback.h"
#include "collect/hazards.h"
#include "collect/holders.h"
#include "collect/injection.h"
#include "collect/loop/state.h"
#include "collect/release.h"
#include "collect/resident.h"
#include "collect/samples.h"
#include "collect/scan.h"
#include "profile/findings.h"
#include "profile/history.h"

gint64 own_cpu_ns(void)
{
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

gint64 read_rows(struct run *run, bool only_touched)
{
    samples_read(run->parts.samples, only_touched);

    gint64 start = g_get_monotonic_time();

    /* The files and names that new rows refer to were announced before the rows were made. */
    events_drain(run->events);
    samples_add_new(run->parts.samples);
    return g_get_monotonic_time() - start;
}

void step_throttle(struct run *run, enum occasion occasion)
{
    enum rows_to_read rows = throttle_step(run->parts.throttle, occasion);

    if (fallback_is_due(&run->parts)) {
        events_drain(run->events);
        fallback_begin(&run->parts);
    }
    if (rows != READ_NO_ROWS) {
        read_rows(run, rows == READ_TOUCHED_ROWS);
        throttle_rows_were_read(run->parts.throttle);
    }
}

static void poll_images(const struct run *run, bool last)
{
    const struct parts *parts = &run->parts;
    g_autoptr(GPtrArray) images = processes_list(parts->processes);

    FOR_EACH_POINTER (struct image, image, images) {
        if (image_has_ended(image))
            processes_advance(image, IMAGE_FINAL);
        if (image_has_ended(image) || last)
            throttle_conclude_image(parts->throttle, image->id);
        injection_poll(parts->injection, image, last);
        if (!image->is_ignored)
            sources_poll(parts->sources, image, last);
        /* Under -a, looking would cost more than the rest of a poll. A traced command has no
         * debugger. */
        if (image->state == IMAGE_RUNNING && !parts->request->all &&
            !tracer_is_holding(parts->tracer))
            hazards_watch_for_debugger(parts, image);
        samples_learn_jit_names(parts->samples, image);
        scan_again_if_partial(parts, image);
        resident_poll(parts->resident, image, last);
    }
}

gint64 poll_counters(struct run *run, bool last)
{
    const struct parts *parts = &run->parts;
    gint64 start = g_get_monotonic_time(), once_us = 0;

    step_throttle(run, last ? ON_STOP : ON_POLL);
    events_drain(run->events);
    quality_begin_poll(&parts->profile->quality);
    poll_images(run, last);
    once_us += read_rows(run, false);

    /* Read once: the targets run on, and a report's counts of what was lost must agree. */
    struct ledger_totals totals = ledger_totals(parts->ledger);

    run->pace.live_bytes = totals.live_bytes;
    samples_set_totals(parts->samples, &totals, last);
    sources_after_poll(parts->sources, last);
    holders_release_final(parts->holders);
    once_us += release_final_images(parts, last);
    if (!last)
        once_us += release_unused(parts, &run->used_names);

    gint64 naming_start = g_get_monotonic_time();

    late_names_take(parts->late_names, 0);
    once_us += g_get_monotonic_time() - naming_start;
    accuracy_assess(parts, &totals);
    if (!parts->plan->is_steered)
        quality_say(&parts->profile->quality, SAY_URGENT);
    parts->profile->run.duration_ns = 1000 * (g_get_monotonic_time() - run->started_at);
    parts->profile->run.own_cpu_ns = own_cpu_ns() - run->own_cpu_at_start;
    findings_on_memory(parts->profile);
    if (parts->request->view)
        findings_on_view(parts->profile, parts->request->view);
    /* The clock is set back when a command gets its probes. */
    if (run->started) {
        profile_add_moment(parts->profile, totals.live_bytes,
                           totals.peak_time_ns - 1000 * run->started_at, last);
        history_record(parts->profile);
    }
    endings_save_victims(parts->endings);
    return g_get_monotonic_time() - start - once_us;
}

const struct profile *collect_refresh(struct run *run)
{
    poll_counters(run, false);
    return run->parts.profile;
}

void poll_as_due(struct run *run, gint64 now, bool will_be_shown)
{
    enum poll_work work = will_be_shown ? POLL_ALL : pace_choose(&run->pace, &run->parts, now);

    if (work == POLL_ALL) {
        pace_plan(&run->pace, &run->parts, work, now, poll_counters(run, false));
    } else if (work == POLL_IMAGES) {
        step_throttle(run, ON_POLL);
        poll_images(run, false);
        pace_plan(&run->pace, &run->parts, work, now, g_get_monotonic_time() - now);
    }
}
