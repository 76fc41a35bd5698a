/* Warnings about what a scan could not see. */
#pragma once

#include "snapshot/scan.h"

void gaps_report(const struct scan *scan, struct quality *quality);
