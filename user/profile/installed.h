/* Which code came with the system, a language or a package, and is not the user's to change. */
#pragma once

#include "profile/profile.h"

bool is_installed(const struct function *function);
