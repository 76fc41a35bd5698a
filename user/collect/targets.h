/* The processes that a request names: checking them, and entering them in the table. */
#pragma once

#include "collect/parts.h"
#include "target/launch.h"

/* Adopts the PIDs or every process, or starts the command. They still need their scans. */
bool targets_adopt(const struct parts *parts, struct launch *launch,
                   const struct inheritance *inheritance, GError **error);
void targets_announce(const struct request *request, const struct launch *launch);
/* Sets the error for a run that found nothing to measure, and returns false. */
bool targets_fail_uncovered(const struct parts *parts, const struct launch *launch, GError **error);
/* The command has ended: names its descendants that have not. */
void targets_report_survivors(const struct parts *parts);
/* A new string: "; " and what to run on a process that the run does not cover, or "". */
char *targets_advise(const struct request *request, const struct profile_process *process);
