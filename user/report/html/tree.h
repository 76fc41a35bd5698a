/* All stacks as one tree of calls, for the flame graph. */
#pragma once

#include <jansson.h>

#include "profile/profile.h"

/*
 * {"labels": [[name, region, place], ...], "parents": [...], "names": [...], "own": {counter: ...}}
 * Node 0 is the root. A node has a parent that comes before it, a position in "labels", and for
 * each counter in `weights` what ended in it. Those three lists have a number for each node.
 * In a very large tree, the smallest stacks have "[omitted]" above their region.
 */
void write_tree(FILE *out, const struct profile *profile, unsigned weights);

/* JSON that is safe inside a script element. Takes over `value`. */
void write_embedded(FILE *out, json_t *value);
