/*
 * Windows of exact probes, on one process at a time, within a budget. Where probes cost little, a
 * window stays open. Where they cost much, it is short and falls at a random moment of the work.
 */
#pragma once

#include "why/pause.h"
#include "why/witnesses.h"

struct prober *prober_new(struct run *run, struct witnesses *witnesses, struct pause *pause);
void prober_free(struct prober *prober);
bool prober_sees_busy_targets(const struct prober *prober);

/* How much of the growth is in a runtime's own pools, from 0 to 1. Those need dearer probes. */
void prober_set_object_share(struct prober *prober, double share);
/* Until then, or until the pause says that the watch is over. */
void prober_run(struct prober *prober, gint64 until);

/* Adds their number and cost to the profile, and says why any were left out. */
void prober_report(const struct prober *prober, struct profile *profile);
