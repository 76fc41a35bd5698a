#include "collect/holders.h"
#include "collect/injection.h"
#include "collect/loop/state.h"
#include "collect/resident.h"
#include "collect/scan.h"
#include "target/procfs.h"

void catch_up(struct run *run)
{
    const struct parts *parts = &run->parts;

    events_drain(run->events);
    for (guint left = processes_queue_length(parts->processes); left > 0; left--) {
        struct image *image = processes_dequeue(parts->processes);

        if (!image)
            continue;
        scan_image(parts, image);
        if (image->coverage == COVERAGE_SOME && !image->is_ignored) {
            run->covers_something = true;
            run->command_is_loaded |=
                image->is_requested && (image->last_load != LOAD_NONE || !image_is_dynamic(image));
        }
        events_drain(run->events);
    }
    injection_answer_rings(parts->injection);
    if (!parts->request->only_inspect && !parts->plan->is_steered)
        quality_say(&parts->profile->quality, SAY_URGENT);
}

void start_profiling(struct run *run)
{
    const struct parts *parts = &run->parts;
    const struct observer *observer = &parts->request->observer;

    if (run->started || attachments_failure(parts->attachments))
        return;
    throttle_start(parts->throttle);
    if (attachments_failure(parts->attachments))
        return;
    attachments_start(parts->attachments);
    run->started = true;
    run->started_at = g_get_monotonic_time();
    run->own_cpu_at_start = own_cpu_ns();
    /* A command has been counted from its beginning, and may be between bursts by now. */
    if (!parts->request->command) {
        resident_restart(parts->resident);
        kernel_set_counting(parts->kernel, true);
    }
    if (!parts->plan->is_steered)
        targets_announce(parts->request, &run->launch);
    if (observer->on_start)
        run->observer_fd = observer->on_start(observer->data);
}

void stop_holding(const struct parts *parts)
{
    kernel_set_holding(parts->kernel, false);
    tracer_let_go(parts->tracer);
}

static struct image *image_of_thread(const struct parts *parts, pid_t tid)
{
    struct image *image = processes_find_running(parts->processes, tid);

    return image ? image
                 : processes_find_running(parts->processes, (pid_t)proc_status(tid, "Tgid"));
}

static void on_new_code(struct run *run, const struct stop *stop)
{
    /* The first round may drain events that queue the held process again. */
    catch_up(run);
    catch_up(run);

    struct image *image = image_of_thread(&run->parts, stop->tid);
    const struct request *request = run->parts.request;

    if (image && holders_await_shutdown(run->parts.holders, image)) {
        read_rows(run, false);
        image->thread = stop->tid;
        holders_scan_shutdown(run->parts.holders, image);
    }
    /* A scan at the exit needs the registers of every thread, so each must be held there. */
    tracer_follow_threads(run->parts.tracer, stop,
                          !image || !image_announces_spawns(image) || request->finds_holders);
    if (run->covers_something)
        start_profiling(run);
    if (!request->follow && !request->finds_holders && run->command_is_loaded)
        stop_holding(&run->parts);
}

static void on_exiting(struct run *run, const struct stop *stop)
{
    const struct parts *parts = &run->parts;
    struct image *image = image_of_thread(parts, stop->tid);

    if (image && stop->cause == STOP_THREAD_EXIT && proc_live_thread(image->pid, stop->tid)) {
        attachments_thread_exited(parts->attachments, image, stop->tid);
        catch_up(run);
    } else if (image && image->state < IMAGE_EXITING) {
        processes_advance(image, IMAGE_EXITING);
        image->thread = stop->tid;
        resident_read(parts->resident, image);
        sources_poll(parts->sources, image, true);
        if (parts->holders) {
            read_rows(run, false);
            holders_scan_ending(parts->holders, image);
        }
    }
}

void serve_held_threads(struct run *run)
{
    struct tracer *tracer = run->parts.tracer;

    for (struct stop stop; tracer_next_stop(tracer, &stop); tracer_resume(tracer, &stop)) {
        if (stop.cause == STOP_OTHER)
            continue;
        events_drain(run->events);
        if (tracer_is_holding(tracer) && stop.cause == STOP_NEW_CODE)
            on_new_code(run, &stop);
        else if (tracer_is_holding(tracer))
            on_exiting(run, &stop);
    }
}
