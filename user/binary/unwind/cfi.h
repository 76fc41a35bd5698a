/*
 * Runs the call frame programs of .eh_frame. libdw answers for one address at a time, by running
 * a function's program from its start, which is too slow for a whole file.
 */
#pragma once

#include "binary/elf/binary.h"
#include "core/abi.h"

struct cfi_rule {
    uint64_t address;
    uint32_t rule;
};

/* Appends struct cfi_rule to `rules` and struct range to `functions`, in no order. */
void cfi_read(const struct binary *binary, GArray *rules, GArray *functions);
