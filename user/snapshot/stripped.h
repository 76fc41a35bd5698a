/* Names for the holders in stripped files, from debug files that are not on the target's machine.
 */
#pragma once

#include "profile/profile.h"
#include "snapshot/scan.h"

/*
 * As scan_process(). But if DEBUGINFOD_URLS has the debug data that the program lacks, or a library
 * that holds much, it waits for that and scans again.
 */
struct scan *scan_with_downloads(const struct scan_request *request, struct quality *quality,
                                 GError **error);
/* Records the files whose holders have only addresses, so that a report can name them. */
void stripped_files_record(const struct scan *scan, struct profile *profile,
                           struct profile_process *process);
