/* liballocprof: the header's functions under exported names. */
#define ALLOCPROF_FUNCTION_ extern
#include "allocprof.h"
