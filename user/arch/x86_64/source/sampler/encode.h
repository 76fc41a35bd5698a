/* The few instructions that stubs are made of. */
#pragma once

#include "arch/x86_64/binary/decode.h"

struct encoder {
    GByteArray *code;
    uint64_t base; /* the address of its first byte */
};

/* What a ModRM byte names. */
struct place {
    enum {
        IN_REGISTER,
        AT_REGISTER, /* plus `offset` */
        AT_ADDRESS,  /* `offset`, which must be in reach */
        AT_THREAD_POINTER,
    } kind;
    enum reg reg;
    int64_t offset;
};

#define REGISTER(reg) ((struct place){IN_REGISTER, reg, 0})
#define MEMORY(reg, offset) ((struct place){AT_REGISTER, reg, offset})
#define ADDRESS(address) ((struct place){AT_ADDRESS, RAX, (int64_t)(address)})
#define THREAD_POINTER ((struct place){AT_THREAD_POINTER, RAX, 0})

/* An opcode, with the bytes of its immediate, the digit that extends it, and its width. */
#define IMMEDIATE(bytes) ((bytes) << 16)
#define DIGIT(digit) ((digit) << 20)
#define WIDE (1 << 24)

enum opcode {
    ADD_TO_PLACE = WIDE | 0x01,
    ADD = WIDE | 0x03,
    COMPARE = WIDE | 0x3b,
    LOAD = WIDE | 0x8b,
    LOAD_ADDRESS = WIDE | 0x8d,
    MULTIPLY = WIDE | 0x0faf,
    MULTIPLY_32_BY = IMMEDIATE(4) | 0x69,

    /* These take no register. */
    ADD_CONSTANT = WIDE | IMMEDIATE(1) | 0x83,
    COMPARE_BYTE = DIGIT(7) | IMMEDIATE(1) | 0x80,
    COMPARE_CONSTANT = WIDE | DIGIT(7) | IMMEDIATE(1) | 0x83,
    SHIFT_32_LEFT = DIGIT(4) | IMMEDIATE(1) | 0xc1,
    SHIFT_32_RIGHT = DIGIT(5) | IMMEDIATE(1) | 0xc1,
    INVERT = WIDE | DIGIT(2) | 0xf7,
    CALL = DIGIT(2) | 0xff,
    JUMP = DIGIT(4) | 0xff,
    PUSH = DIGIT(6) | 0xff,
    POP = 0x8f,
};

enum condition {
    IF_NOT_BELOW = 3,
    IF_EQUAL,
    IF_NOT_EQUAL,
    ALWAYS = 16
};

uint64_t next_address(const struct encoder *encoder);
void emit_bytes(struct encoder *encoder, const void *bytes, size_t length);
/* Fills with traps. */
void emit_alignment(struct encoder *encoder, size_t alignment);
/* `reg` is REG_NONE for an opcode that takes none. */
void emit(struct encoder *encoder, enum opcode opcode, enum reg reg, struct place place,
          int32_t immediate);
void emit_push_constant(struct encoder *encoder, int32_t constant);
void emit_return(struct encoder *encoder);
/* Returns what land_jump() takes, for a target that is not known yet. */
guint emit_jump(struct encoder *encoder, enum condition condition, uint64_t target);
/* Makes the jump lead to the next instruction. 0 is no jump. */
void land_jump(struct encoder *encoder, guint jump);
/* Writes the 32-bit distance to `target` from `next`, the end of an instruction. */
void write_displacement(uint8_t *to, uint64_t next, uint64_t target);
