/* Which registers the code from some point on may still need. */
#pragma once

#include "arch/x86_64/binary/decode.h"

#define LIVE_FLAGS (1U << REG_COUNT)

/* One bit for each register whose value the instruction uses. */
unsigned read_registers(const struct instruction *instruction);
/* Likewise for those that it replaces entirely. */
unsigned replaced_registers(const struct instruction *instruction);
/* A bit for each register that is not known to be dead, and LIVE_FLAGS. */
unsigned live_registers(struct binary *binary, uint64_t address);
