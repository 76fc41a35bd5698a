/* The static and thread-local variables that point to blocks. */
#pragma once

#include "snapshot/variables.h"

/* Appends a struct variable for each thread-local one, and for each static one that has a type. */
void globals_list(struct scan *scan, GArray *variables);
