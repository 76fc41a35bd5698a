/* MiniDebugInfo: a packed ELF file of symbols inside a stripped one, as Fedora and RHEL ship. */
#pragma once

#include "binary/elf/binary.h"

/* NULL if it has none. */
struct binary *binary_open_mini_debug(const struct binary *binary);
