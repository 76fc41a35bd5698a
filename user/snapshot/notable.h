/* Warnings about memory that a snapshot's rows do not show, or show only in a column. */
#pragma once

#include "snapshot/scan.h"

void notable_report(const struct scan *scan, const struct profile_process *process,
                    struct quality *quality);
