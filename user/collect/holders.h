/* What holds the live blocks of each sample, from a scan of its process. */
#pragma once

#include "collect/parts.h"

/* NULL unless the request asks for holders; then the others do nothing. */
struct holders *holders_new(const struct parts *parts);
void holders_free(struct holders *holders);

void holders_on_shutdown(struct holders *holders, const struct image *image);
/* Whether a runtime of the image has begun to shut down, and has not been scanned for that. */
bool holders_await_shutdown(const struct holders *holders, const struct image *image);
/* For an image that is held there or at its end, and whose rows have been read since. */
void holders_scan_shutdown(struct holders *holders, struct image *image);
void holders_scan_ending(struct holders *holders, struct image *image);
/* Before final images are released: says which of them were not scanned. */
void holders_release_final(struct holders *holders);
/* Just before counting stops. From then on, blocks that are freed still leave the ledger. */
void holders_prepare(struct holders *holders);
/* After the last poll, with the probes still attached: scans the images that run on. */
void holders_finish(struct holders *holders);
