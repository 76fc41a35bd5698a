/* Code that touches memory for its caller, which is then the one that a page is charged to. */
#pragma once

#include "profile/profile.h"

bool only_touches(const struct function *function);
