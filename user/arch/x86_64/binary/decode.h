/* One instruction at a time. Registers are numbered as instructions encode them. */
#pragma once

#include <Zydis/Zydis.h>

#include "binary/code/body.h"

enum reg {
    REG_NONE = -1,
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    REG_COUNT
};

/* Those that a call leaves as they were. The frame pointer is first. */
static const enum reg preserved_registers[] = {RBP, RBX, R12, R13, R14, R15};

struct instruction {
    uint64_t address;
    uint64_t next;
    uint64_t target; /* of a direct branch, jump or call; else 0 */
    enum flow flow;
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

bool decode(struct binary *binary, uint64_t address, struct instruction *instruction);
bool decode_bytes(const uint8_t *code, size_t length, uint64_t address,
                  struct instruction *instruction);

/* Whether the kernel takes a probe on it. */
bool can_probe(const struct instruction *instruction);
/* Whether a probe on it is cheap: the kernel single-steps every instruction it cannot emulate. */
bool is_emulated(const struct instruction *instruction);
/* The 64-bit register that `reg` is part of. */
enum reg register_of(ZydisRegister reg);
/* The operand, if it is a whole 64-bit register. */
enum reg whole_register(const ZydisDecodedOperand *operand);
/* One bit for each register that it may write. */
unsigned written_registers(const struct instruction *instruction);
/* The address that a RIP-relative or absolute memory operand names, or 0. */
uint64_t fixed_address(const struct instruction *instruction, const ZydisDecodedOperand *operand);
/* By how much it moves the stack pointer. False if that is no constant. Calls count as 0. */
bool stack_change(const struct instruction *instruction, int64_t *change);

/* The name of the symbol that a call or jump reaches through the PLT or the GOT, or NULL. */
const char *imported_target(struct binary *binary, const struct instruction *instruction);
/* Where a call or jump leads, looking through the PLT and the GOT. 0 if not into this file. */
uint64_t resolved_target(struct binary *binary, const struct instruction *instruction);

/* Which value each register holds. Values are the caller's own numbers, or VALUE_UNKNOWN. */
struct values {
    int in[REG_COUNT];
};

#define VALUE_UNKNOWN (-1)
#define VALUE_ZERO (-2)

/* Each register holds its own number. */
struct values values_at_start(void);
/* Follows whole-register moves; any other write loses the value. */
void values_step(struct values *values, const struct instruction *instruction);
enum reg values_find(const struct values *values, int value);
