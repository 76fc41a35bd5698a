/* Downloads debug files from the servers in DEBUGINFOD_URLS, in threads of its own. */
#pragma once

#include "binary/elf/binary.h"
#include "error.h"
#include "profile/quality.h"

struct download {
    char *build_id;
    struct binary *debug; /* with its supplement; NULL if it could not be had */
    int cause;            /* then the errno */
};

bool debuginfod_is_wanted(void);
/* NULL, with a warning, if the library cannot be loaded. */
struct downloads *downloads_new(struct quality *quality);
/* Gives up those that are under way; if there are any, no others can be made. */
void downloads_free(struct downloads *downloads);

void downloads_begin(struct downloads *downloads, const char *build_id);
/* One that has ended, or NULL if none does in so long. */
struct download *downloads_take(struct downloads *downloads, gint64 wait_us);
void download_free(struct download *download);

/* These warn of a download that failed, and of those that had not ended in time. */
void download_report(const struct download *download, struct quality *quality);
void downloads_report_awaited(guint count, struct quality *quality);
