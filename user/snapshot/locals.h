/* The variables in the frames of each thread's stack. */
#pragma once

#include "snapshot/variables.h"

/* Appends a struct variable for each that points to a block, the outermost of a stack first. */
void locals_list(struct scan *scan, GArray *variables);
