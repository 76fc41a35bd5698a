/* Per-process Python state: notices to user space, and shutdown. */
#pragma once

#include "core/events.h"
#include "python/thread.h"

enum shutdown {
    SHUTDOWN_NOT_BEGUN,
    SHUTDOWN_RUNNING,
    SHUTDOWN_DONE
};

/* Not inlined, to keep the event off the stack of every probe. */
static __noinline void notify(const struct hit *hit, enum python_notice notice)
{
    struct python_event event = {.notice = notice};

    describe_thread(&event.event, hit->thread, EVENT_SOURCE);
    event.event.origin = ORIGIN_PYTHON;
    send_event_and_hold(hit->control, &event.event, sizeof(event));
}

static __always_inline void notify_once(const struct hit *hit, enum python_notice notice)
{
    __u64 *findings = &hit->process->inherited.python.findings;

    if (*findings >> notice & 1)
        return;
    *findings |= 1 << notice;
    notify(hit, notice);
}

/*
 * Shutdown frees everything, leaks included, so no probe counts during it. CPython sets this flag
 * once its threads have been joined and its atexit functions have run.
 */
static __always_inline bool begins_shutdown(const struct hit *hit, const struct python_thread *py)
{
    struct python_settings *settings = &hit->process->inherited.python;

    if (!read_word(py->bias + py->build.runtime + py->build.layout.runtime_finalizing)) {
        if (settings->shutdown)
            settings->shutdown = SHUTDOWN_NOT_BEGUN;
        return false;
    }
    if (settings->shutdown == SHUTDOWN_NOT_BEGUN && py->build.stops_at_shutdown) {
        settings->shutdown = SHUTDOWN_RUNNING;
        hit->process->setting[SETTING_IGNORED] = true;
        notify(hit, NOTICE_SHUTDOWN);
    }
    return true;
}
