/* For native blocks: the nearest handle, a claimed native block, that each points back to. */
#pragma once

#include "graph/paths.h"

/* Keeps the answer where an unclaimed block will have its path, so it takes no memory. */
void back_links_find(const struct paths *paths);
/* That handle's path, for an unclaimed native block; NO_PATH if there is none within a few steps.
 */
uint32_t back_link_of(const struct node *node);
