/*
 * Apache Arrow doubles a buffer as it fills and then shrinks it in place, so its block may be much
 * larger than what Arrow, and so pandas, has asked for and counts. The buffer's record has that.
 */
#pragma once

#include "snapshot/scan.h"

/* Once blocks have their classes: gives buffers a type, and counts the rest of each block as free.
 */
void arrow_shorten_buffers(struct scan *scan);
