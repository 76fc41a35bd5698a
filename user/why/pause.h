/* The time between two looks: it ends early at a signal, or when the targets have ended. */
#pragma once

#include "why/why.h"

struct pause {
    const struct why_request *request;
    GArray *start_times; /* gint64, of each target: a PID may be used again */
    int signals;
    gint64 began, next_check;
    bool was_interrupted, was_terminated, have_ended;
};

/* Takes over the signals. */
struct pause pause_new(const struct why_request *request);
void pause_release(struct pause *pause);

/* A new array of the targets that still run, perhaps with their descendants. */
GArray *pause_list_targets(const struct pause *pause, bool with_descendants);
/* Returns whether the watch goes on. Ctrl-Z takes effect here, so no probe may be in. */
bool pause_sleep(struct pause *pause, gint64 us);
/* For a window, which must close before a signal is acted on. False if one has come. */
bool pause_sleep_probed(struct pause *pause, gint64 us);
void pause_show(const struct pause *pause, const char *activity);
