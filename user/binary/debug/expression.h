/* Evaluates the DWARF expressions that say where a frame's variables and registers are. */
#pragma once

#include <elfutils/libdw.h>

#include "containers.h"
#include "processor.h"

#define MAX_PIECES 32

/* By DWARF's numbers. */
struct registers {
    uint64_t values[DWARF_REGISTER_COUNT];
    uint64_t known; /* a bit for each */
};

struct copied_memory {
    uint64_t start;
    size_t size;
    uint8_t *bytes;
};

struct frame_state {
    const struct copied_memory *stack;
    struct registers registers;
    uint64_t cfa, frame_base; /* 0 if not known */
};

enum piece_place {
    PIECE_UNKNOWN,
    PIECE_IN_MEMORY,
    PIECE_AS_VALUE
};

struct piece {
    enum piece_place place;
    uint64_t word; /* the address, or the value */
    uint64_t size; /* 0 for the whole variable */
};

static inline bool register_is_known(const struct registers *registers, uint64_t number)
{
    return number < DWARF_REGISTER_COUNT && registers->known >> number & 1;
}

static inline void register_set(struct registers *registers, int number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= 1ULL << number;
}

/* Whether a function keeps the register for its caller. */
bool register_is_preserved(int number);
/* NULL unless all of those bytes were copied. */
const uint8_t *copied_at(const struct copied_memory *memory, uint64_t address, uint64_t size);

/* For an expression of one piece. */
struct piece expression_place(const Dwarf_Op *ops, size_t count, const struct frame_state *frame);
/* Returns how many pieces there are. Each follows the one before it in the variable. */
int expression_pieces(const Dwarf_Op *ops, size_t count, const struct frame_state *frame,
                      struct piece pieces[MAX_PIECES]);
/* The word that is at such a place. */
bool piece_read(struct piece piece, const struct frame_state *frame, uint64_t *word);
