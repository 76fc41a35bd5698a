/* Numbers that follow from content alone, so that they are the same in every scrape and run. */
#pragma once

#include "profile/profile.h"

/* Frames have no one address: processes load a file anywhere, and Python's have none at all. */
#define FRAME_ADDRESS_LIMIT (UINT64_C(1) << 62)

/* `text` may be NULL. */
uint64_t text_digest(const char *text);
uint64_t digest_add(uint64_t digest, uint64_t more);
/* Above 0 and under FRAME_ADDRESS_LIMIT. */
uint64_t frame_address(const struct frame *frame);
