#include "arch/x86_64/source/sampler/encode.h"

#include "processor.h"

#define DISPLACEMENT_BYTES 4

uint64_t next_address(const struct encoder *encoder)
{
    return encoder->base + encoder->code->len;
}

void emit_bytes(struct encoder *encoder, const void *bytes, size_t length)
{
    g_byte_array_append(encoder->code, bytes, length);
}

static void emit_number(struct encoder *encoder, int64_t number, size_t bytes)
{
    emit_bytes(encoder, &number, bytes);
}

void emit_alignment(struct encoder *encoder, size_t alignment)
{
    while (encoder->code->len % alignment)
        emit_bytes(encoder, TRAP_INSTRUCTION, 1);
}

void write_displacement(uint8_t *to, uint64_t next, uint64_t target)
{
    uint32_t distance = (uint32_t)(target - next);

    memcpy(to, &distance, sizeof(distance));
}

/* `after` more bytes end the instruction. */
static void emit_displacement(struct encoder *encoder, uint64_t target, size_t after)
{
    uint8_t bytes[DISPLACEMENT_BYTES];

    write_displacement(bytes, next_address(encoder) + sizeof(bytes) + after, target);
    emit_bytes(encoder, bytes, sizeof(bytes));
}

static void emit_modrm(struct encoder *encoder, int field, struct place place, size_t after)
{
    bool is_near = place.offset == (int8_t)place.offset;
    int base = place.reg & 7, reg = (field & 7) << 3;

    if (place.kind == IN_REGISTER) {
        emit_number(encoder, 0xc0 | reg | base, 1);
    } else if (place.kind == AT_ADDRESS) {
        emit_number(encoder, 0x05 | reg, 1);
        emit_displacement(encoder, place.offset, after);
    } else if (place.kind == AT_THREAD_POINTER) {
        emit_number(encoder, 0x2504 | reg, 2 + DISPLACEMENT_BYTES);
    } else {
        emit_number(encoder, (is_near ? 0x40 : 0x80) | reg | base, 1);
        if (base == RSP)
            emit_number(encoder, 0x24, 1);
        emit_number(encoder, place.offset, is_near ? 1 : DISPLACEMENT_BYTES);
    }
}

void emit(struct encoder *encoder, enum opcode opcode, enum reg reg, struct place place,
          int32_t immediate)
{
    int field = reg == REG_NONE ? (int)(opcode >> 20 & 7) : reg;
    int rex = (opcode & WIDE ? 8 : 0) | (field >> 3) << 2 | place.reg >> 3;
    size_t immediate_bytes = opcode >> 16 & 15;

    if (place.kind == AT_THREAD_POINTER)
        emit_number(encoder, 0x64, 1);
    if (rex)
        emit_number(encoder, 0x40 | rex, 1);
    if ((opcode == PUSH || opcode == POP) && place.kind == IN_REGISTER) {
        emit_number(encoder, (opcode == PUSH ? 0x50 : 0x58) | (place.reg & 7), 1);
        return;
    }
    if (opcode & 0xff00)
        emit_number(encoder, opcode >> 8, 1);
    emit_number(encoder, opcode, 1);
    emit_modrm(encoder, field, place, immediate_bytes);
    emit_number(encoder, immediate, immediate_bytes);
}

void emit_push_constant(struct encoder *encoder, int32_t constant)
{
    emit_number(encoder, 0x68, 1);
    emit_number(encoder, constant, sizeof(constant));
}

void emit_return(struct encoder *encoder)
{
    emit_number(encoder, 0xc3, 1);
}

guint emit_jump(struct encoder *encoder, enum condition condition, uint64_t target)
{
    if (condition != ALWAYS)
        emit_number(encoder, 0x0f, 1);
    emit_number(encoder, condition == ALWAYS ? 0xe9 : 0x80 | condition, 1);
    emit_displacement(encoder, target, 0);
    return encoder->code->len;
}

void land_jump(struct encoder *encoder, guint jump)
{
    if (jump)
        write_displacement(encoder->code->data + jump - DISPLACEMENT_BYTES, jump,
                           encoder->code->len);
}
