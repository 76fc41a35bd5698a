/* Which sites cost too much to stay attached between bursts. */
#pragma once

#include "probe/switching.h"

/* Makes the dearest cold sites hot, until the rest cost at most `allowed_ns`. False if none. */
bool hot_sites_promote(struct hot_sites *sites, const __u64 cost_ns[SITE_SLOTS], double allowed_ns);
