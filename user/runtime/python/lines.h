/* A code object's table of locations, co_linetable. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The line of the instruction at that index, in code units; 0 if it has none. */
int line_of_instruction(const uint8_t *table, size_t size, int first_line, uint32_t instruction);
